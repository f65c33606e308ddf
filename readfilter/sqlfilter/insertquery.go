package sqlfilter

import (
	"slices"
	"strings"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

const sourceAlias = reserved + "source"

// readQuery turns an insert's query into a list of values over a subquery with
// named columns, in the statement too. That list is then one row like any other.
func (w *Write) readQuery(o outline, columns []string) error {
	query := o.Write.Query
	random := isRandom(o.tokens.In(query))
	values, names, types := make(row, len(columns)), make([]string, len(columns)), make([]string, len(columns))
	var es edits
	for i, column := range columns {
		names[i], types[i] = columnAlias(i), w.table.column(column).Type
		values[i] = value{kind: computed, text: sourceAlias + "." + names[i]}
		if random {
			values[i].kind = volatile
		}
		if len(o.Write.Rows) == 0 {
			continue
		}
		item := o.value(o.Write.Rows[0][i])
		switch tokens := o.tokens.In(item.span); {
		case calls(tokens, commitTimestamp): // which no subquery may hold
			values[i] = item
			es.replace(item.span, w.dialect.Cast("NULL", types[i]))
		case item.isConstant(), !slices.ContainsFunc(tokens, syntax.Token.IsName):
			// It moves out of the subquery, to take its column's type as it would have.
			values[i] = item
			es.replace(item.span, w.dialect.Cast(item.text, types[i]))
		default:
			values[i].kind = max(values[i].kind, item.kind)
		}
	}
	source, err := o.withoutCTEs(o.Write.QueryBody, es)
	if err != nil {
		return err
	}
	w.from, w.rows = w.dialect.NameColumns(source, sourceAlias, names, types), []row{values}
	if !w.Stamps() {
		return nil
	}
	text := []byte(strings.TrimRight(o.sql[:query.Start], " ") + " SELECT ")
	for i := range values {
		if i > 0 {
			text = append(text, ", "...)
		}
		values[i].span = syntax.Span{Start: len(text), End: len(text) + len(values[i].text)}
		text = append(text, values[i].text...)
	}
	if text = append(text, " FROM "+w.from...); query.End < len(o.sql) {
		text = append(text, ' ')
	}
	moved := len(text) - query.End
	w.sql, w.setEnd = string(text)+o.sql[query.End:], w.setEnd+moved
	for column, v := range w.set {
		if !v.span.IsEmpty() {
			v.span = syntax.Span{Start: v.span.Start + moved, End: v.span.End + moved}
			w.set[column] = v
		}
	}
	return nil
}

// withoutCTEs returns a span's text, with the edits, and with each CTE that is
// defined before it spelled out where it is used: Spanner has no WITH in a subquery.
func (o outline) withoutCTEs(span syntax.Span, es edits) (string, error) {
	var refs []*syntax.Table
	var collect func(syntax.Source)
	collect = func(s syntax.Source) {
		switch s := s.(type) {
		case *syntax.Table:
			if s.CTE != nil && s.CTE.Span.Start < span.Start && !s.CTE.Query.IsEmpty() {
				refs = append(refs, s)
			}
		case *syntax.Join:
			collect(s.Left)
			collect(s.Right)
		}
	}
	for _, scope := range o.Scopes {
		for _, s := range scope.Sources {
			collect(s)
		}
	}
	slices.SortFunc(refs, func(a, b *syntax.Table) int { return a.Span.Start - b.Span.Start })
	spelled, size := make(map[*syntax.CTE]string), 0
	// A CTE uses only those before it, so one pass in the order of the text is enough.
	spell := func(s syntax.Span, es edits) string {
		for ; len(refs) > 0 && refs[0].Span.Start < s.End; refs = refs[1:] {
			ref := refs[0]
			if size += len(spelled[ref.CTE]); size <= MaxLength && ref.Span.Start >= s.Start {
				es.replace(ref.Span, "("+spelled[ref.CTE]+")"+aliasOf(ref))
			}
		}
		return es.apply(o.sql, s)
	}
	for _, cte := range o.Write.CTEs {
		spelled[cte] = spell(cte.Query, nil)
	}
	text := spell(span, es)
	if size > MaxLength {
		return "", errLimit("bytes with its CTEs spelled out", MaxLength)
	}
	return text, nil
}
