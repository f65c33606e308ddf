package googlesql

import (
	"strings"

	"github.com/cloudspannerecosystem/memefish/ast"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// A reader turns memefish's tree into a syntax.Statement.
type reader struct {
	ctes    map[*ast.CTE]*syntax.CTE
	aliases map[string]bool // every name that a source of rows goes by, in lower case
	paths   []*syntax.Table // the references with a dot in their name
	out     syntax.Statement
	err     error
}

func span(n ast.Node) syntax.Span {
	return syntax.Span{Start: int(n.Pos()), End: int(n.End())}
}

// walk reports every scope, CTE and graph below root.
func (r *reader) walk(root ast.Node, ctes *syntax.CTEs) {
	ast.Inspect(root, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.Query:
			if n.With != nil {
				r.with(n, ctes)
				return false
			}
		case *ast.Select:
			r.selectFrom(n, ctes)
		case *ast.FromQuery:
			r.scope(r.source(n.From.Source, ctes), syntax.Span{}, "")
		case *ast.TableArg:
			t := r.table(n.Name.Idents, nil, nil, ctes)
			t.Span.Start, t.Alias = int(n.Table), ""
			r.scope(t, syntax.Span{}, "")
		case *ast.GQLGraphClause:
			r.out.Graphs = append(r.out.Graphs, name(n.PropertyGraphName.Idents))
		case *ast.GraphTableExpr:
			r.out.Graphs = append(r.out.Graphs, name(n.GraphName.Idents))
		case *ast.AsAlias:
			r.aliases[strings.ToLower(n.Alias.Name)] = true
		}
		return r.err == nil
	})
}

// with walks a query that has CTEs. Each sees those before it, and not itself.
func (r *reader) with(q *ast.Query, outer *syntax.CTEs) {
	ctes := &syntax.CTEs{Names: map[string]*syntax.CTE{}, Outer: outer}
	for _, c := range q.With.CTEs {
		r.walk(c.QueryExpr, ctes)
		ctes.Names[strings.ToLower(c.Name.Name)] = r.cte(c)
	}
	body := *q
	body.With = nil
	r.walk(&body, ctes)
}

func (r *reader) cte(c *ast.CTE) *syntax.CTE {
	if r.ctes[c] == nil {
		r.ctes[c] = &syntax.CTE{Name: c.Name.Name, Span: span(c.Name)}
		r.out.CTEs = append(r.out.CTEs, r.ctes[c])
	}
	return r.ctes[c]
}

func (r *reader) selectFrom(s *ast.Select, ctes *syntax.CTEs) {
	switch {
	case s.From == nil:
	case s.Where != nil:
		r.scope(r.source(s.From.Source, ctes), span(s.Where.Expr), "WHERE")
	default:
		end := int(s.From.End())
		r.scope(r.source(s.From.Source, ctes), syntax.Span{Start: end, End: end}, "WHERE")
	}
}

func (r *reader) scope(source syntax.Source, where syntax.Span, keyword string) {
	r.out.Scopes = append(r.out.Scopes, &syntax.Scope{Sources: []syntax.Source{source}, Where: where, Keyword: keyword})
}

var joinKinds = map[ast.JoinOp]syntax.JoinKind{
	ast.LeftOuterJoin: syntax.Left, ast.RightOuterJoin: syntax.Right, ast.FullOuterJoin: syntax.Full,
}

func (r *reader) source(e ast.TableExpr, ctes *syntax.CTEs) syntax.Source {
	switch e := e.(type) {
	case *ast.TableName:
		t := r.table([]*ast.Ident{e.Table}, e.Hint, e.As, ctes)
		t.Isolated = isFixedSize(e.Sample)
		return t
	case *ast.PathTableExpr:
		t := r.table(e.Path.Idents, e.Hint, e.As, ctes)
		t.Isolated = isFixedSize(e.Sample)
		return t
	case *ast.ParenTableExpr:
		return &syntax.Join{Left: r.source(e.Source, ctes), Isolated: isFixedSize(e.Sample)}
	case *ast.Join:
		j := &syntax.Join{Kind: joinKinds[e.Op], Left: r.source(e.Left, ctes), Right: r.source(e.Right, ctes)}
		if on, ok := e.Cond.(*ast.On); ok {
			j.On = span(on.Expr)
		}
		return j
	}
	return nil
}

// isFixedSize reports whether expired rows would take the places of live ones in a sample.
func isFixedSize(s *ast.TableSample) bool { return s != nil && s.Method != ast.BernoulliSampleMethod }

func (r *reader) table(path []*ast.Ident, hint *ast.Hint, as *ast.AsAlias, ctes *syntax.CTEs) *syntax.Table {
	last := path[len(path)-1]
	t := &syntax.Table{Name: name(path), Path: syntax.Span{Start: int(path[0].Pos()), End: int(last.End())}}
	t.Span = t.Path
	if hint != nil {
		t.Hints = span(hint)
		t.Span.End = t.Hints.End
	}
	if len(path) == 1 {
		t.CTE = ctes.Find(strings.ToLower(t.Name))
	} else {
		r.paths = append(r.paths, t)
	}
	if as != nil {
		t.Qualifier = Dialect.Quote(as.Alias.Name)
	} else {
		t.Qualifier = Dialect.Quote(last.Name)
		t.Alias = t.Qualifier
		r.aliases[strings.ToLower(last.Name)] = true
	}
	return t
}

func names(idents []*ast.Ident) []string {
	out := make([]string, len(idents))
	for i, ident := range idents {
		out[i] = ident.Name
	}
	return out
}

func name(path []*ast.Ident) string { return strings.Join(names(path), ".") }
