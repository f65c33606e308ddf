package sqlfilter

import (
	"slices"
	"strings"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// A Write is what a DML statement needs beyond its guards: run Reclaims, then
// the statement that [Write.Stamp] returns.
type Write struct {
	// Table is the table that is written.
	Table string
	// Reclaims delete the expired rows that are in the statement's way. They take
	// the statement's own parameters, and the time under NowKey.
	Reclaims []Reclaim
	// Now is how statements spell the parameter for the time, and NowKey is its key.
	Now, NowKey string
	// Deletes is set for a DELETE, and CommitTimestamp for an insert whose VALUES
	// call PENDING_COMMIT_TIMESTAMP, after which the transaction cannot read the table.
	Deletes, CommitTimestamp bool
	// Returns is set where the statement may return rows.
	Returns bool

	filter    *Filter
	dialect   Dialect
	table     *table
	verb      syntax.Verb
	sql       string
	lastParam int // the number of Now
	params    int // how many the statement has of its own
	qualifier string

	position map[string]int // in a row, by folded column
	rows     []row          // one where the values come from a query or from SET
	// from is the FROM clause, if any, that gives the values a meaning: an
	// insert's query, or the rows that are updated or deleted.
	from       string
	columnsEnd int
	newColumns string // to add at columnsEnd, where the statement lists none

	conflict []string         // the columns by which an upsert finds its row
	set      map[string]value // of ON CONFLICT DO UPDATE, by folded column
	setEnd   int
}

func (w *Write) size() int {
	if w == nil {
		return 0
	}
	const valueSize = 56
	size := len(w.sql) + len(w.from) + len(w.rows)*len(w.position)*valueSize
	for _, r := range w.Reclaims {
		size += 2 * len(r.Delete)
	}
	return size
}

func (t *table) isStamped() bool { return t.Stamped && t.Expiry != "" }

// planWrite plans a guarded statement that writes to t. It returns nil if there
// is nothing to do.
func (f *Filter) planWrite(t *table, s *statement, guarded string, nowParam int) (*Write, error) {
	if t.Err != nil {
		return nil, t.Err
	}
	if !t.expires && len(t.Parents)+len(t.children) == 0 {
		return nil, nil
	}
	tokens, parsed := s.tokens, s.Statement
	if len(s.edits) > 0 { // so that each part that is copied has its guards
		var err error
		tokens = f.dialect.Scan(guarded)
		if parsed, err = f.dialect.Parse(guarded, tokens); err != nil {
			return nil, refusal.Errorf("%w: the write to %s cannot be rewritten, since once it is guarded %w; simplify it, or use a mutation", expiry.ErrUnsupported, t.Name, err)
		}
	}
	w := &Write{
		Table: t.Name, Deletes: parsed.Write.Verb == syntax.Delete,
		filter: f, dialect: f.dialect, table: t, verb: parsed.Write.Verb, sql: guarded, lastParam: nowParam,
		qualifier: parsed.Write.Table.Qualifier, position: make(map[string]int),
	}
	w.Now, w.NowKey = f.dialect.Param(nowParam)
	w.params = len(paramsOf(s.tokens))
	w.Returns = slices.ContainsFunc(tokens, func(t syntax.Token) bool { return t.Is("RETURN") || t.Is("RETURNING") })
	o := outline{parsed, guarded, tokens}
	if w.verb >= syntax.Update {
		w.readTarget(o)
	} else if err := w.readInsert(o); err != nil {
		return nil, err
	}
	w.CommitTimestamp = w.from == "" && calls(tokens, commitTimestamp)
	if err := w.planReclaims(); err != nil {
		return nil, err
	}
	if len(w.Reclaims) == 0 && !w.Stamps() {
		return nil, nil
	}
	return w, nil
}

func paramsOf(tokens syntax.Tokens) (keys []string) {
	for _, t := range tokens {
		if t.Kind == syntax.Param {
			keys = append(keys, t.Value)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// An outline is a parsed statement with its text.
type outline struct {
	*syntax.Statement
	sql    string
	tokens syntax.Tokens
}

func (o outline) value(s syntax.Span) value {
	v := classify(s.Of(o.sql), o.tokens.In(s))
	v.span = s
	return v
}

func (w *Write) columnOf(qualifier, column string) string {
	return qualifier + "." + w.dialect.Quote(column)
}

// readTarget reads an UPDATE or DELETE.
func (w *Write) readTarget(o outline) {
	w.from = o.Write.Table.Span.Of(o.sql) + " AS " + w.qualifier
	if !o.Write.Where.IsEmpty() {
		w.from += " WHERE " + o.Write.Where.Of(o.sql)
	}
	w.readSet(o)
	var values row
	for column, v := range w.set {
		w.position[column] = len(values)
		values = append(values, v)
	}
	w.rows, w.set = []row{values}, nil
}

func (w *Write) readSet(o outline) {
	w.set = make(map[string]value, len(o.Write.Set))
	for _, a := range o.Write.Set {
		w.setEnd = a.Value.End
		path := a.Path
		if len(path) > 1 && strings.EqualFold(w.dialect.Quote(path[0]), w.qualifier) {
			path = path[1:]
		}
		switch {
		case len(path) == 1:
			w.set[fold(path[0])] = o.value(a.Value)
		case len(path) > 1: // one field: the column's new value is not known
			w.set[fold(path[0])] = value{kind: volatile}
		}
	}
}

func (w *Write) readInsert(o outline) error {
	in := o.Write
	columns := in.Columns
	if len(columns) == 0 { // PostgreSQL then takes the table's first columns
		var quoted []string
		for i, c := range w.table.Columns {
			if len(in.Rows) == 0 || i < len(in.Rows[0]) {
				columns, quoted = append(columns, c.Name), append(quoted, w.dialect.Quote(c.Name))
			}
		}
		w.newColumns = " (" + strings.Join(quoted, ", ")
	}
	for i, name := range columns {
		w.position[fold(name)] = i
	}
	if len(w.position) != len(columns) || len(columns) == 0 ||
		slices.ContainsFunc(in.Rows, func(r []syntax.Span) bool { return len(r) != len(columns) }) {
		// Spanner might take it, if the table has columns that the schema lacks.
		return refusal.Errorf("%w: the values of the insert into %s do not match its columns; list each column once, with one value for each",
			expiry.ErrUnsupported, w.Table)
	}
	w.columnsEnd = in.ColumnsEnd
	w.readSet(o)
	w.conflict = w.table.Key
	if len(in.ConflictColumns) > 0 {
		w.conflict = in.ConflictColumns
	}
	for _, u := range w.table.Uniques {
		if in.ConflictIndex != "" && strings.EqualFold(u.Name[strings.LastIndex(u.Name, ".")+1:], in.ConflictIndex) {
			w.conflict = u.Columns
		}
	}
	if !in.Query.IsEmpty() {
		return w.readQuery(o, columns)
	}
	for _, spans := range in.Rows {
		values := make(row, len(spans))
		for i, s := range spans {
			values[i] = o.value(s)
		}
		w.rows = append(w.rows, values)
	}
	return nil
}
