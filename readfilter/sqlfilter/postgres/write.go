package postgres

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// write starts the outline of a DML statement. It refuses forms that Spanner lacks.
func (r *reader) write(verb syntax.Verb, target *pg.RangeVar, with *pg.WithClause, others []*pg.Node) *syntax.Write {
	if with != nil || len(others) > 0 {
		r.fail("it is DML with WITH, FROM or USING, which Spanner lacks")
	}
	r.out.Write = &syntax.Write{Verb: verb, Table: r.table(target, nil)}
	return r.out.Write
}

func (r *reader) update(n *pg.UpdateStmt) {
	w := r.write(syntax.Update, n.Relation, n.WithClause, n.FromClause)
	w.Set = r.assignments(n.TargetList)
	r.targetScope(w, n.WhereClause)
	n.Relation = nil
	r.walk(n, nil)
}

func (r *reader) delete(n *pg.DeleteStmt) {
	r.targetScope(r.write(syntax.Delete, n.Relation, n.WithClause, n.UsingClause), n.WhereClause)
	n.Relation = nil
	r.walk(n, nil)
}

func (r *reader) targetScope(w *syntax.Write, where *pg.Node) {
	if where.GetCurrentOfExpr() != nil {
		r.fail("it names a cursor")
	}
	w.Where = r.where(r.Index(w.Table.Path.End))
	r.out.Scopes = append(r.out.Scopes, &syntax.Scope{Sources: []syntax.Source{w.Table}, Where: w.Where, Keyword: "WHERE"})
}

func (r *reader) insert(n *pg.InsertStmt) {
	w := r.write(syntax.Insert, n.Relation, n.WithClause, nil)
	if c := n.OnConflictClause; c != nil {
		r.onConflict(w, c)
	}
	i := r.Index(w.Table.Path.End)
	if n.Relation.Alias != nil {
		i = r.Index(r.identifier(i + 1).End)
	}
	w.ColumnsEnd = r.hint(i - 1).End
	if len(n.Cols) > 0 {
		for _, c := range n.Cols {
			w.Columns = append(w.Columns, r.column(c.GetResTarget()))
		}
		i = r.partners[i] + 1
		w.ColumnsEnd = r.At(i - 2).End
	}
	if r.Keyword(i, "OVERRIDING") {
		r.fail("it has OVERRIDING, which Spanner lacks")
	}
	end := r.until(i, func(i int) bool { return i == r.conflict || r.Keyword(i, "RETURNING") })
	switch query := n.SelectStmt.GetSelectStmt(); {
	case query == nil:
		r.fail("it has DEFAULT VALUES, which Spanner lacks")
	case len(query.ValuesLists) > 0:
		r.values(w, i, end)
	default:
		w.Query, w.Rows = r.span(i, end), r.selectList(query, i)
		w.QueryBody = w.Query
	}
	n.Relation = nil
	r.walk(n, nil)
}

func (r *reader) onConflict(w *syntax.Write, c *pg.OnConflictClause) {
	r.conflict, w.Verb = r.Index(int(c.Location)), syntax.InsertOrIgnore
	if c.Action == pg.OnConflictAction_ONCONFLICT_UPDATE {
		w.Verb, w.Set = syntax.InsertOnConflict, r.assignments(c.TargetList)
	}
	w.ConflictIndex = c.Infer.GetConname()
	for _, e := range c.Infer.GetIndexElems() {
		w.ConflictColumns = append(w.ConflictColumns, e.GetIndexElem().GetName())
	}
}

// values reads the rows of the VALUES at token i.
func (r *reader) values(w *syntax.Write, i, end int) {
	for r.At(i).Is("(") && r.partners[i] == end-1 {
		i, end = i+1, end-1
	}
	for ; (len(w.Rows) == 0 && r.At(i).Is("VALUES") || r.At(i).Is(",")) && r.At(i+1).Is("("); i++ {
		var row []syntax.Span
		row, i = r.list(i+2, never)
		w.Rows = append(w.Rows, row)
	}
	if i != end {
		r.fail("its VALUES have clauses of their own")
	}
}

// selectList returns the select list at token i as one row, or nil if it is not plain.
func (r *reader) selectList(query *pg.SelectStmt, i int) [][]syntax.Span {
	for r.At(i).Is("(") {
		i++
	}
	if query.Op != pg.SetOperation_SETOP_NONE || !r.At(i).Is("SELECT") || r.At(i+2).Is("ON") {
		return nil
	}
	if i++; r.Keyword(i, "ALL", "DISTINCT") {
		i++
	}
	row, _ := r.list(i, func(i int) bool { return r.isFrom(i) || r.startsClause(i) })
	if len(row) != len(query.TargetList) {
		return nil
	}
	for i, item := range row {
		tokens := r.In(item)
		last := len(tokens) - 1
		if tokens.At(last).Is("*") || tokens.At(last).Opaque && tokens[last].IsName() {
			return nil
		}
		if query.TargetList[i].GetResTarget().GetName() != "" {
			if last--; tokens.Keyword(last, "AS") {
				last--
			}
			row[i].End = tokens.At(last).End
		}
	}
	return [][]syntax.Span{row}
}

func (r *reader) column(t *pg.ResTarget) string {
	if len(t.Indirection) > 0 || t.Val.GetMultiAssignRef() != nil {
		r.fail("it sets part of a column, or a list of columns, which Spanner lacks")
	}
	return t.Name
}

func (r *reader) assignments(targets []*pg.Node) []syntax.Assignment {
	set := make([]syntax.Assignment, len(targets))
	for i, n := range targets {
		t := n.GetResTarget()
		first := r.Index(r.identifier(r.Index(int(t.Location))).End) + 1 // past "="
		end := r.until(first, func(i int) bool { return r.At(i).Is(",") || r.startsClause(i) })
		set[i] = syntax.Assignment{Path: []string{r.column(t)}, Value: r.span(first, end)}
	}
	return set
}
