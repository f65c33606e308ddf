package sqlfilter

import (
	"strings"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// An Execution is one run of a statement, as stamping sees it. Values are text,
// as Spanner's API carries them, and NULL is the empty string.
type Execution interface {
	// Param returns the value of one of the statement's parameters, if it is bound.
	Param(key string) (value string, ok bool)
	// Query runs a query in the statement's transaction. It takes the statement's
	// parameters, and the time under [Write.NowKey].
	Query(sql string) ([][]string, error)
	// Restamps reports whether an UPDATE that gives no expiry sets one.
	Restamps() bool
	// Choose picks the lifetime of a customer's rows, as [expiry.Rule.Choose] does.
	Choose(customer string, own expiry.Lifetime) (expiry.Choice, error)
	// Stored returns the value of the policy's column for a choice.
	Stored(customer string, choice expiry.Choice) (string, error)
}

// A Binding is a parameter that stamping adds: an array of text where Customers
// is not nil, else a TIMESTAMP, which is NULL where Time is empty.
type Binding struct {
	Key       string
	Time      string
	Customers []string
}

// Stamps reports whether the statement may choose the expiry of rows.
func (w *Write) Stamps() bool { return w.table.isStamped() && w.verb != syntax.Delete }

// Stamp returns the statement to run, in which each row takes its expiry and
// write time, and the parameters that it needs beside the one under NowKey. Call
// it only if [Write.Stamps]. Errors of x come back as they are.
//
// It runs a query only for what the statement and its parameters do not tell: a
// customer that is computed or stored, or an expiry that an upsert keeps.
func (w *Write) Stamp(x Execution) (sql string, bindings []Binding, err error) {
	s := &stamping{Write: w, x: x, times: make(map[string]string)}
	switch {
	case w.verb == syntax.Update:
		err = s.update()
	case w.from != "":
		err = s.insertQuery()
	default:
		err = s.insertValues()
	}
	if err != nil {
		return "", nil, err
	}
	return s.edits.apply(w.sql, syntax.Span{End: len(w.sql)}), s.bindings, nil
}

// stamping is the work of one call of Stamp.
type stamping struct {
	*Write
	x        Execution
	edits    edits
	bindings []Binding
	times    map[string]string // the SQL for each time that is bound
	stored   map[int]storedRow // by row of VALUES; nil until they are read
}

// A stamp is the SQL for a row's expiry and for its write time.
type stamp struct{ expiry, written string }

// A keeper gives the stamp of a row that keeps its expiry. It calls fallback for
// the stamp of one that has none to keep.
type keeper func(fallback func() (stamp, error)) (stamp, error)

// keeping is the keeper for rows that are known to exist under a qualifier.
func (s *stamping) keeping(qualifier string) keeper {
	return func(func() (stamp, error)) (stamp, error) {
		return stamp{s.columnOf(qualifier, s.table.Expiry), s.columnOf(qualifier, s.table.Sidecar)}, nil
	}
}

// maxParams is Spanner's limit on the parameters of a statement.
const maxParams = 950

func (s *stamping) bind(b Binding) (text string) {
	text, b.Key = s.dialect.Param(s.lastParam + 1 + len(s.bindings))
	s.bindings = append(s.bindings, b)
	return text
}

// bindTime returns the SQL for a time, or for NULL. Rows with one time share a
// parameter. Where Spanner would take no more parameters, it is a literal.
func (s *stamping) bindTime(at string) string {
	text, ok := s.times[at]
	if ok {
		return text
	}
	_, timestamp := s.dialect.Types()
	switch t, err := time.Parse(time.RFC3339Nano, at); {
	case s.params+1+len(s.bindings) < maxParams:
		text = s.bind(Binding{Time: at})
	case err != nil:
		text = s.dialect.Cast("NULL", timestamp)
	default:
		text = s.dialect.Cast(t.Format("'"+time.RFC3339Nano+"'"), timestamp)
	}
	s.times[at] = text
	return text
}

// known returns what a value is, if that is known before the statement runs.
func (s *stamping) known(v value) (string, bool) {
	switch v.kind {
	case absent, null, literal:
		return v.data, true
	case parameter:
		return s.x.Param(v.data)
	default:
		return "", false
	}
}

// timeOf returns the time that a write gives, if that is known. It is zero where
// the write gives none, as with NULL.
func (s *stamping) timeOf(v value) (time.Time, bool) {
	text, ok := s.known(v)
	if !ok || text == "" {
		return time.Time{}, ok
	}
	return parseTime(text)
}

// parseTime reads the usual spellings of a time. For one with no zone, which is in
// the database's own, it returns the latest instant that it could mean.
func parseTime(text string) (time.Time, bool) {
	if len(text) > len(time.DateOnly) && text[len(time.DateOnly)] == ' ' {
		text = strings.Replace(text, " ", "T", 1)
	}
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05Z07"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	for _, layout := range [...]string{"2006-01-02T15:04:05", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			if !t.IsZero() {
				t = t.Add(12 * time.Hour)
			}
			return t, true
		}
	}
	return time.Time{}, false
}

// gives reports whether v may give a time. The literal NULL does: it means never.
func (s *stamping) gives(v value) bool {
	t, known := s.timeOf(v)
	return v.kind == null || !known || !t.IsZero()
}

// orElse returns a value that is not known yet, or fallback where it is NULL or the zero time.
func (s *stamping) orElse(v value, fallback string) string {
	return "COALESCE(NULLIF(" + v.text + ", " + s.bindTime(time.Time{}.Format(time.RFC3339)) + "), " + fallback + ")"
}

// decide returns the stamp of a customer's row for which the write gives a value,
// which may be absent. With keeps, a row that is given nothing keeps its expiry.
func (s *stamping) decide(customer string, given value, keep keeper, keeps bool) (stamp, error) {
	if !s.gives(given) {
		return s.choose(customer, keep, keeps)
	}
	own := expiry.Never()
	at, known := s.timeOf(given)
	if !at.IsZero() {
		own = expiry.At(at.Add(time.Duration(s.table.Shift)))
	}
	choice, err := s.x.Choose(customer, own)
	switch {
	case err != nil:
		return stamp{}, err
	case choice.Source == expiry.FromHold, given.kind == null:
		return s.store(customer, choice)
	case known:
		_, err := s.x.Stored(customer, choice) // refuses a time that has passed
		return stamp{given.text, s.Now}, err
	}
	fallback, err := s.choose(customer, keep, keeps)
	if fallback, err = s.orFailure(fallback, err, given.text); err != nil {
		return stamp{}, err
	}
	return stamp{s.orElse(given, fallback.expiry), s.Now}, nil
}

// choose returns the stamp of a row that is given no expiry.
func (s *stamping) choose(customer string, keep keeper, keeps bool) (stamp, error) {
	if keeps {
		return keep(nil)
	}
	choice, err := s.x.Choose(customer, expiry.Lifetime{})
	if err != nil {
		return stamp{}, err
	}
	fallback := func() (stamp, error) { return s.store(customer, choice) }
	if choice.Keep && keep != nil {
		return keep(fallback)
	}
	return fallback()
}

func (s *stamping) store(customer string, choice expiry.Choice) (stamp, error) {
	stored, err := s.x.Stored(customer, choice)
	return stamp{s.bindTime(stored), s.Now}, err
}

// sidecar returns the SQL for the write time, given what the write has for it.
func (s *stamping) sidecar(given value, st stamp) string {
	at, known := s.timeOf(given)
	switch {
	case known && at.IsZero():
		return st.written
	case given.kind == computed:
		return s.orElse(given, st.written)
	}
	return given.text
}
