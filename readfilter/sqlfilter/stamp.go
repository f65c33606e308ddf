package sqlfilter

import (
	"slices"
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
	s := &stamping{Write: w, x: x}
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

// bind returns the parameter for a binding. Rows share those with one time.
func (s *stamping) bind(b Binding) string {
	i := slices.IndexFunc(s.bindings, func(old Binding) bool { return b.Customers == nil && old.Customers == nil && old.Time == b.Time })
	if i < 0 {
		i, s.bindings = len(s.bindings), append(s.bindings, b)
	}
	var text string
	text, s.bindings[i].Key = s.dialect.Param(s.lastParam + 1 + i)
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
	t, err := time.Parse(time.RFC3339Nano, text)
	return t, err == nil
}

// gives reports whether v may give a time. The literal NULL does: it means never.
func (s *stamping) gives(v value) bool {
	t, known := s.timeOf(v)
	return v.kind == null || !known || !t.IsZero()
}

// orElse returns a value that is not known yet, or fallback where it is NULL or the zero time.
func (s *stamping) orElse(v value, fallback string) string {
	return "COALESCE(NULLIF(" + v.text + ", " + s.bind(Binding{Time: time.Time{}.Format(time.RFC3339)}) + "), " + fallback + ")"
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
		return stamp{given.text, s.now}, err
	}
	fallback, err := s.choose(customer, keep, keeps)
	if fallback, err = s.orFailure(fallback, err, given.text); err != nil {
		return stamp{}, err
	}
	return stamp{s.orElse(given, fallback.expiry), s.now}, nil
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
	return stamp{s.bind(Binding{Time: stored}), s.now}, err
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

// put makes text the value of a column. added is what comes before it, at an
// offset, where the statement does not have the column.
func (s *stamping) put(given value, text string, at int, added string) {
	if given.span.IsEmpty() {
		s.edits.insert(at, added+text)
	} else if text != given.text {
		s.edits.replace(given.span, text)
	}
}

// assign makes text the value of a column in SET.
func (s *stamping) assign(column string, given value, text string) {
	s.put(given, text, s.setEnd, ", "+s.dialect.Quote(column)+" = ")
}

func (s *stamping) update() error {
	t, r := s.table, s.rows[0]
	given, sidecar := s.given(r, t.Expiry), s.given(r, t.Sidecar)
	keep := s.keeping(s.qualifier)
	st, _ := keep(nil)
	sets := s.gives(given) || s.x.Restamps()
	if sets {
		var err error
		st, _, err = s.forEachCustomer(s.customerOf(r), func(customer string) (stamp, error) {
			return s.decide(customer, given, keep, !s.x.Restamps())
		})
		if err != nil {
			return err
		}
	}
	if sets || !given.span.IsEmpty() {
		s.assign(t.Expiry, given, st.expiry)
	}
	if t.Sidecar != "" && (sets || !sidecar.span.IsEmpty()) {
		s.assign(t.Sidecar, sidecar, s.sidecar(sidecar, st))
	}
	return nil
}

func (s *stamping) insertValues() error {
	customers, err := s.customersOfValues()
	if err != nil {
		return err
	}
	for i, r := range s.rows {
		var keep keeper
		if s.updatesOnConflict() {
			keep = s.keepingStored(i)
		}
		st, err := s.decide(customers[i], s.given(r, s.table.Expiry), keep, false)
		if err != nil {
			return err
		}
		s.stampRow(r, st)
	}
	return s.finishInsert(customers)
}

func (s *stamping) insertQuery() error {
	r := s.rows[0]
	customer, err := s.customerOfQuery(r)
	if err != nil {
		return err
	}
	var keep keeper
	if s.updatesOnConflict() {
		keep = s.keepingInQuery(r)
	}
	st, customers, err := s.forEachCustomer(customer, func(customer string) (stamp, error) {
		return s.decide(customer, s.given(r, s.table.Expiry), keep, false)
	})
	if err != nil {
		return err
	}
	s.stampRow(r, st)
	return s.finishInsert(customers)
}

func (s *stamping) stampRow(r row, st stamp) {
	end := r[len(r)-1].span.End
	s.put(s.given(r, s.table.Expiry), st.expiry, end, ", ")
	if s.table.Sidecar != "" {
		given := s.given(r, s.table.Sidecar)
		s.put(given, s.sidecar(given, st), end, ", ")
	}
}

// finishInsert lists the columns that were added, and stamps the row that ON CONFLICT changes.
func (s *stamping) finishInsert(customers []string) error {
	var added strings.Builder
	added.WriteString(s.newColumns)
	for _, column := range [...]string{s.table.Expiry, s.table.Sidecar} {
		if column != "" && !s.lists(column) {
			added.WriteString(", " + s.dialect.Quote(column))
		}
	}
	if s.newColumns != "" {
		added.WriteString(")")
	}
	s.edits.insert(s.columnsEnd, added.String())
	if s.verb != syntax.InsertOnConflict {
		return nil
	}
	return s.stampOnConflict(customers)
}

func (w *Write) lists(column string) bool {
	_, ok := w.position[fold(column)]
	return ok
}

// stampOnConflict gives the stored row the stamp of the proposed one, unless the
// statement gives an expiry and leaves it out of SET, or sets another.
func (s *stamping) stampOnConflict(customers []string) error {
	t := s.table
	keep := s.keeping("excluded")
	st, _ := keep(nil)
	given, sets := s.set[fold(t.Expiry)]
	if !s.isExcluded(given, t.Expiry) && s.gives(given) {
		owner := s.qualifier
		if _, ok := s.set[fold(t.Customer)]; ok {
			owner = "excluded"
		}
		var err error
		st, err = s.byCustomer(s.asText(s.columnOf(owner, t.Customer)), customers, s.from == "" || t.Customer == "", func(customer string) (stamp, error) {
			return s.decide(customer, given, keep, true)
		})
		if err != nil {
			return err
		}
	}
	if sets = sets || slices.ContainsFunc(s.rows, func(r row) bool { return !s.gives(s.given(r, t.Expiry)) }); sets {
		s.assign(t.Expiry, given, st.expiry)
	}
	sidecar, ok := s.set[fold(t.Sidecar)]
	if t.Sidecar != "" && !s.isExcluded(sidecar, t.Sidecar) && (ok || sets || !s.lists(t.Sidecar)) {
		s.assign(t.Sidecar, sidecar, s.sidecar(sidecar, st))
	}
	return nil
}
