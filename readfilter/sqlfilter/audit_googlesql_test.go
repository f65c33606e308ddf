package sqlfilter_test

import (
	"errors"
	"maps"
	"reflect"
	"strings"

	"github.com/cloudspannerecosystem/memefish"
	"github.com/cloudspannerecosystem/memefish/ast"
	"github.com/cloudspannerecosystem/memefish/token"
)

func googleSQLWords(sql string) (words []string) {
	lexer := memefish.Lexer{File: &token.File{Buffer: sql}}
	for lexer.NextToken() == nil && lexer.Token.Kind != token.TokenEOF {
		if lexer.Token.Kind == token.TokenIdent {
			words = append(words, lexer.Token.AsString)
		}
	}
	return words
}

func readGoogleSQL(sql string) (*reading, error) {
	statements, err := memefish.ParseStatements("", sql)
	if err != nil {
		return nil, err
	}
	if len(statements) != 1 {
		return nil, errors.New("not one statement")
	}
	r := googleSQLReading{new(reading), map[ast.Node]bool{}}
	switch n := statements[0].(type) {
	case ast.DDL:
		return nil, errors.New("DDL")
	case *ast.Insert:
		r.into = pathOf(n.TableName.Idents...)
		for _, c := range n.Columns {
			r.columns = append(r.columns, c.Name)
		}
	case *ast.Update:
		r.target(n.TableName, n.As, n.Where)
	case *ast.Delete:
		r.target(n.TableName, n.As, n.Where)
	}
	r.walk(reflect.ValueOf(statements[0]), map[string]bool{})
	return r.reading, nil
}

type googleSQLReading struct {
	*reading
	placed map[ast.Node]bool // the tables that are in a clause
}

func pathOf(idents ...*ast.Ident) string {
	var parts []string
	for _, ident := range idents {
		parts = append(parts, ident.Name)
	}
	return strings.Join(parts, ".")
}

func googleSQLTable(path []*ast.Ident, as *ast.AsAlias, sample *ast.TableSample, ctes map[string]bool) *source {
	s := &source{table: pathOf(path...), alias: path[len(path)-1].Name, opaque: sample != nil && sample.Method == ast.ReservoirSampleMethod}
	if len(path) == 1 && ctes[strings.ToLower(s.table)] {
		return nil
	}
	if as != nil {
		s.alias = as.Alias.Name
	}
	s.alias = token.QuoteSQLIdent(s.alias)
	return s
}

func (r googleSQLReading) target(name *ast.Path, as *ast.AsAlias, where *ast.Where) {
	r.clauses = append(r.clauses, clause{googleSQLTable(name.Idents, as, nil, nil), googleSQLTerms(where.Expr)})
}

func googleSQLTerms(e ast.Expr) []string {
	switch e := e.(type) {
	case *ast.ParenExpr:
		return googleSQLTerms(e.Expr)
	case *ast.BinaryExpr:
		if e.Op == ast.OpAnd {
			return append(googleSQLTerms(e.Left), googleSQLTerms(e.Right)...)
		}
	}
	return []string{e.SQL()}
}

func (r googleSQLReading) source(n ast.Node, ctes map[string]bool) *source {
	r.placed[n] = true
	switch n := n.(type) {
	case *ast.TableName:
		return googleSQLTable([]*ast.Ident{n.Table}, n.As, n.Sample, ctes)
	case *ast.PathTableExpr:
		return googleSQLTable(n.Path.Idents, n.As, n.Sample, ctes)
	case *ast.TableArg:
		return googleSQLTable(n.Name.Idents, nil, nil, ctes)
	case *ast.ParenTableExpr:
		return &source{sides: [2]*source{r.source(n.Source, ctes)}, opaque: n.Sample != nil && n.Sample.Method == ast.ReservoirSampleMethod}
	case *ast.Join:
		full := n.Op == ast.FullOuterJoin
		s := &source{
			sides: [2]*source{r.source(n.Left, ctes), r.source(n.Right, ctes)},
			outer: [2]bool{full || n.Op == ast.LeftOuterJoin, full || n.Op == ast.RightOuterJoin},
		}
		if on, ok := n.Cond.(*ast.On); ok {
			s.on = googleSQLTerms(on.Expr)
		}
		return s
	}
	return nil
}

// walk goes by reflection, so it does not share a gap in memefish's own walk.
func (r googleSQLReading) walk(v reflect.Value, ctes map[string]bool) {
	switch v.Kind() {
	case reflect.Interface:
		r.walk(v.Elem(), ctes)
	case reflect.Slice:
		for i := range v.Len() {
			r.walk(v.Index(i), ctes)
		}
	case reflect.Pointer:
		if n, ok := v.Interface().(ast.Node); ok && !v.IsNil() {
			ctes = r.visit(n, ctes)
			for i := range v.Elem().NumField() {
				if field := v.Elem().Field(i); field.Type() != reflect.TypeFor[*ast.With]() {
					r.walk(field, ctes)
				}
			}
		}
	default:
	}
}

// visit returns the CTEs that are in scope below n.
func (r googleSQLReading) visit(n ast.Node, ctes map[string]bool) map[string]bool {
	switch n := n.(type) {
	case *ast.Query:
		if n.With != nil {
			ctes = maps.Clone(ctes)
			for _, c := range n.With.CTEs {
				r.walk(reflect.ValueOf(c), ctes)
				ctes[strings.ToLower(c.Name.Name)] = true
			}
		}
	case *ast.Select:
		if n.From != nil {
			c := clause{from: r.source(n.From.Source, ctes)}
			if n.Where != nil {
				c.where = googleSQLTerms(n.Where.Expr)
			}
			r.clauses = append(r.clauses, c)
		}
	case ast.TableExpr, *ast.TableArg:
		if g, ok := n.(*ast.GraphTableExpr); ok {
			r.graphs = append(r.graphs, pathOf(g.GraphName.Idents...))
		} else if !r.placed[n] {
			r.clauses = append(r.clauses, clause{from: r.source(n, ctes)})
		}
	case *ast.GQLGraphClause:
		r.graphs = append(r.graphs, pathOf(n.PropertyGraphName.Idents...))
	}
	return ctes
}
