package postgres

import (
	"cmp"
	"errors"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// A reader turns PostgreSQL's tree into a syntax.Statement.
type reader struct {
	clauses
	out syntax.Statement
	err error
}

func (r *reader) fail(reason string) { r.err = cmp.Or(r.err, errors.New(reason)) }

// walk reports every scope and CTE below m. It fails at a table that is in no
// FROM clause, so none can go unreported.
func (r *reader) walk(m proto.Message, ctes *syntax.CTEs) {
	switch n := m.(type) {
	case *pg.SelectStmt:
		ctes = r.with(n.WithClause, ctes)
		if sources := r.sources(n.FromClause, ctes); firstTable(sources...) != nil {
			start := r.before(r.Index(firstTable(sources...).Span.Start), func(i int) bool { return r.Keyword(i, "SELECT") })
			r.out.Scopes = append(r.out.Scopes, &syntax.Scope{Sources: sources, Where: r.where(start + 1), Keyword: "WHERE"})
		}
		n.WithClause, n.FromClause = nil, nil
	case *pg.ColumnRef:
		if len(n.Fields) == 3 {
			name, i := qualified(n.Fields[0].GetString_().GetSval(), n.Fields[1].GetString_().GetSval()), r.Index(int(n.Location))
			r.identifier(i)
			r.out.Schemas[name] = append(r.out.Schemas[name], r.span(i, i+2))
		}
		return
	case *pg.LockingClause:
		return // it names aliases
	case *pg.RangeVar:
		r.fail("it names a table outside FROM")
	}
	children(m, func(child proto.Message) { r.walk(child, ctes) })
}

// with walks a WITH clause and returns the CTEs in scope after it.
func (r *reader) with(w *pg.WithClause, outer *syntax.CTEs) *syntax.CTEs {
	if w == nil {
		return outer
	}
	ctes := &syntax.CTEs{Names: map[string]*syntax.CTE{}, Outer: outer}
	for _, n := range w.Ctes {
		c := n.GetCommonTableExpr()
		if !w.Recursive {
			r.walk(c.Ctequery, ctes)
		}
		cte := &syntax.CTE{Name: c.Ctename, Span: r.identifier(r.Index(int(c.Location)))}
		ctes.Names[cte.Name] = cte
		r.out.CTEs = append(r.out.CTEs, cte)
	}
	if w.Recursive {
		r.walk(w, ctes)
	}
	return ctes
}

func (r *reader) identifier(i int) syntax.Span {
	if t := r.At(i); !t.IsName() || t.Opaque {
		r.fail("it spells a name with Unicode escapes")
	}
	return r.At(i).Span
}

func (r *reader) sources(nodes []*pg.Node, ctes *syntax.CTEs) []syntax.Source {
	sources := make([]syntax.Source, len(nodes))
	for i, n := range nodes {
		sources[i] = r.source(n, ctes)
	}
	return sources
}

var joinKinds = map[pg.JoinType]syntax.JoinKind{
	pg.JoinType_JOIN_LEFT: syntax.Left, pg.JoinType_JOIN_RIGHT: syntax.Right, pg.JoinType_JOIN_FULL: syntax.Full,
}

func (r *reader) source(n *pg.Node, ctes *syntax.CTEs) syntax.Source {
	if v := n.GetRangeVar(); v != nil {
		return r.table(v, ctes)
	}
	if e := n.GetJoinExpr(); e != nil {
		j := &syntax.Join{Kind: joinKinds[e.Jointype], Left: r.source(e.Larg, ctes), Right: r.source(e.Rarg, ctes), Isolated: e.Alias != nil}
		if e.Quals != nil {
			if at := location(e.Quals); at >= 0 {
				j.On = r.on(r.Index(at + 1))
			}
			r.walk(e.Quals, ctes)
		}
		return j
	}
	if s := n.GetRangeTableSample(); s != nil {
		source := r.source(s.Relation, ctes)
		if t, ok := source.(*syntax.Table); ok {
			t.Irreplaceable = true
			t.Isolated = t.Isolated || s.Method[len(s.Method)-1].GetString_().GetSval() != "bernoulli"
		}
		s.Relation = nil
		r.walk(s, ctes)
		return source
	}
	r.walk(n, ctes)
	return nil
}

func firstTable(sources ...syntax.Source) *syntax.Table {
	for _, s := range sources {
		switch s := s.(type) {
		case *syntax.Table:
			return s
		case *syntax.Join:
			if t := firstTable(s.Left, s.Right); t != nil {
				return t
			}
		}
	}
	return nil
}

func qualified(schema, name string) string {
	if schema == "" || schema == "public" {
		return name
	}
	return schema + "." + name
}

func (r *reader) table(v *pg.RangeVar, ctes *syntax.CTEs) *syntax.Table {
	first := r.Index(int(v.Location))
	last := first
	for r.identifier(last); r.At(last + 1).Is("."); r.identifier(last) {
		last += 2
	}
	if !v.Inh || r.At(last+1).Is("*") || r.Keyword(first-1, "TABLE") {
		r.fail("it names a table with ONLY, TABLE or *, which Spanner lacks")
	}
	t := &syntax.Table{Name: qualified(v.Schemaname, v.Relname), Span: r.span(first, last+1), Hints: r.hint(last)}
	if t.Path = (syntax.Span{Start: t.Span.Start, End: r.At(last).End}); v.Schemaname == "" {
		t.CTE = ctes.Find(v.Relname)
	}
	if v.Alias != nil {
		t.Qualifier, t.Isolated = Dialect.Quote(v.Alias.Aliasname), len(v.Alias.Colnames) > 0
		return t
	}
	t.Qualifier = Dialect.Quote(v.Relname)
	t.Alias = t.Qualifier
	return t
}
