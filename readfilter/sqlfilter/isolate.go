package sqlfilter

import (
	"slices"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// rowAlias names the table in a subquery that rewriting adds.
const rowAlias = reserved + "row"

// isolateChildren isolates the tables whose guards look at a parent, and returns
// the other guards. A row that is all NULL could match a parent with a NULL key.
func (s *statement) isolateChildren(guards []guard) []guard {
	return slices.DeleteFunc(guards, func(g guard) bool {
		child := slices.ContainsFunc(g.table.Parents, func(p Parent) bool { return p.Cascade && s.Expires(p.Table) })
		if child {
			s.isolate([]guard{g})
		}
		return child
	})
}

// isolate puts a subquery of the live rows in place of each table.
func (s *statement) isolate(guards []guard) {
	for _, g := range guards {
		from := g.ref.Path.Of(s.sql)
		if !g.ref.Hints.IsEmpty() {
			from += " " + g.ref.Hints.Of(s.sql)
		}
		s.substitute(g.ref, "SELECT *"+s.hiddenColumns(g.table)+" FROM "+from+" AS "+rowAlias+" WHERE "+s.live(g.table, rowAlias))
	}
}

// hiddenColumns lists the hidden columns that the statement names, for a subquery
// to pass on. It lists none where a star would then show them.
func (s *statement) hiddenColumns(t *table) string {
	var list string
	for _, c := range t.Columns {
		if c.Hidden && s.mentions()[fold(c.Name)] && !s.mentions()["*"] {
			list += ", " + rowAlias + "." + s.dialect.Quote(c.Name)
		}
	}
	return list
}

// mentions returns the statement's folded names, and "*" if a select list has a star.
func (s *statement) mentions() map[string]bool {
	if s.mentioned == nil {
		s.mentioned = make(map[string]bool)
		for i, t := range s.tokens {
			before := s.tokens.At(i - 1)
			if t.IsName() || t.Is("*") && slices.ContainsFunc([]string{"SELECT", "ALL", "DISTINCT", "STRUCT", ".", ",", "}"}, before.Is) {
				s.mentioned[fold(t.Value)] = true
			}
		}
	}
	return s.mentioned
}

func (s *statement) substitute(ref *syntax.Table, query string) {
	if ref.Irreplaceable {
		s.fail(refusal.Errorf("%w: this sample of %s would count expired rows; sample the table with BERNOULLI, outside any USING join, or use ORDER BY and LIMIT",
			expiry.ErrUnsupported, ref.Name))
	}
	s.edits.replace(ref.Span, "("+query+")"+aliasOf(ref))
	for _, prefix := range s.Schemas[ref.Name] { // a subquery is in no schema
		s.edits.replace(prefix, "")
	}
	delete(s.Schemas, ref.Name)
}

func aliasOf(ref *syntax.Table) string {
	if ref.Alias == "" {
		return ""
	}
	return " AS " + ref.Alias
}
