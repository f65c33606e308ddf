package sqlfilter_test

import (
	"errors"
	"maps"
	"reflect"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	pgquery "github.com/wasilibs/go-pgquery"
)

func postgresWords(sql string) (words []string) {
	scanned, _ := pgquery.Scan(sql)
	for _, t := range scanned.GetTokens() {
		if t.Token == pg.Token_IDENT {
			word := sql[t.Start:min(int(t.End), len(sql))]
			if word[0] == '"' {
				word = word[1 : len(word)-1]
			}
			words = append(words, word)
		}
	}
	return words
}

func readPostgres(sql string) (*reading, error) {
	tree, err := pgquery.Parse(sql)
	if err != nil {
		return nil, err
	}
	if len(tree.Stmts) != 1 || strings.Contains(sql, "\x00") {
		return nil, errors.New("not one statement")
	}
	r := postgresReading{new(reading), map[*pg.RangeVar]bool{}}
	root := tree.Stmts[0].Stmt
	if root.GetSelectStmt() == nil && root.GetInsertStmt() == nil && root.GetUpdateStmt() == nil && root.GetDeleteStmt() == nil {
		return nil, errors.New("neither a query nor DML")
	}
	r.walk(reflect.ValueOf(root), map[string]bool{})
	return r.reading, nil
}

type postgresReading struct {
	*reading
	placed map[*pg.RangeVar]bool // the tables that are in a clause
}

func (r postgresReading) table(v *pg.RangeVar, ctes map[string]bool) *source {
	r.placed[v] = true
	s := &source{table: v.Relname, alias: v.Relname, opaque: len(v.Alias.GetColnames()) > 0}
	switch {
	case v.Schemaname == "" && ctes[v.Relname]:
		return nil
	case v.Schemaname != "" && v.Schemaname != "public":
		s.table = v.Schemaname + "." + v.Relname
	}
	if v.Alias != nil {
		s.alias = v.Alias.Aliasname
	}
	return s
}

func (r postgresReading) source(n *pg.Node, ctes map[string]bool) *source {
	if v := n.GetRangeVar(); v != nil {
		return r.table(v, ctes)
	}
	if sample := n.GetRangeTableSample(); sample != nil {
		return &source{sides: [2]*source{r.source(sample.Relation, ctes)}, opaque: !strings.HasSuffix(spellAll(sample.Method, "."), "bernoulli")}
	}
	j := n.GetJoinExpr()
	if j == nil {
		return nil
	}
	full := j.Jointype == pg.JoinType_JOIN_FULL
	return &source{
		sides: [2]*source{r.source(j.Larg, ctes), r.source(j.Rarg, ctes)},
		outer: [2]bool{full || j.Jointype == pg.JoinType_JOIN_LEFT, full || j.Jointype == pg.JoinType_JOIN_RIGHT},
		on:    postgresTerms(j.Quals), opaque: j.Alias != nil,
	}
}

func postgresTerms(n *pg.Node) (terms []string) {
	if n.GetBoolExpr().GetBoolop() != pg.BoolExprType_AND_EXPR {
		return []string{spell(n)}
	}
	for _, arg := range n.GetBoolExpr().Args {
		terms = append(terms, postgresTerms(arg)...)
	}
	return terms
}

// spell prints the kinds of expression that guards are made of, and ? for others.
func spell(n *pg.Node) string {
	switch n := n.GetNode().(type) {
	case *pg.Node_String_:
		return n.String_.Sval
	case *pg.Node_AConst:
		return "'" + n.AConst.GetSval().GetSval() + "'"
	case *pg.Node_ParamRef:
		return "$" + strconv.Itoa(int(n.ParamRef.Number))
	case *pg.Node_ColumnRef:
		return spellAll(n.ColumnRef.Fields, ".")
	case *pg.Node_FuncCall:
		return spellAll(n.FuncCall.Funcname, ".") + "(" + spellAll(n.FuncCall.Args, ", ") + ")"
	case *pg.Node_AExpr:
		return spell(n.AExpr.Lexpr) + " " + spellAll(n.AExpr.Name, ".") + " " + spell(n.AExpr.Rexpr)
	case *pg.Node_NullTest:
		return spell(n.NullTest.Arg) + " " + strings.ReplaceAll(n.NullTest.Nulltesttype.String(), "_", " ")
	case *pg.Node_BoolExpr:
		op := strings.TrimSuffix(n.BoolExpr.Boolop.String(), "_EXPR")
		if op == "NOT" {
			return "NOT " + spell(n.BoolExpr.Args[0])
		}
		return spellAll(n.BoolExpr.Args, " "+op+" ")
	case *pg.Node_SubLink:
		return strings.TrimSuffix(n.SubLink.SubLinkType.String(), "_SUBLINK") + " " + spell(n.SubLink.Subselect)
	case *pg.Node_RangeSubselect:
		return spell(n.RangeSubselect.Subquery)
	case *pg.Node_SelectStmt:
		return "(SELECT FROM " + spellAll(n.SelectStmt.FromClause, ", ") + " WHERE " + spell(n.SelectStmt.WhereClause) + ")"
	case *pg.Node_RangeVar:
		return n.RangeVar.Relname
	}
	return "?"
}

func spellAll(nodes []*pg.Node, separator string) string {
	parts := make([]string, len(nodes))
	for i, n := range nodes {
		parts[i] = spell(n)
	}
	return strings.Join(parts, separator)
}

func (r postgresReading) walk(v reflect.Value, ctes map[string]bool) {
	switch v.Kind() {
	case reflect.Interface:
		r.walk(v.Elem(), ctes)
	case reflect.Slice:
		for i := range v.Len() {
			r.walk(v.Index(i), ctes)
		}
	case reflect.Pointer:
		if v.IsNil() || v.Type() == reflect.TypeFor[*pg.WithClause]() || v.Type() == reflect.TypeFor[*pg.LockingClause]() {
			return
		}
		if n, ok := v.Interface().(interface{ GetWithClause() *pg.WithClause }); ok {
			ctes = r.with(n.GetWithClause(), ctes)
		}
		r.visit(v, ctes)
		for i := range v.Elem().NumField() {
			if field := v.Elem().Field(i); field.CanInterface() {
				r.walk(field, ctes)
			}
		}
	default:
	}
}

func (r postgresReading) with(w *pg.WithClause, ctes map[string]bool) map[string]bool {
	if w == nil {
		return ctes
	}
	ctes = maps.Clone(ctes)
	for _, c := range w.Ctes {
		if w.Recursive {
			ctes[c.GetCommonTableExpr().Ctename] = true
		}
	}
	for _, c := range w.Ctes {
		r.walk(reflect.ValueOf(c), ctes)
		ctes[c.GetCommonTableExpr().Ctename] = true
	}
	return ctes
}

func (r postgresReading) visit(v reflect.Value, ctes map[string]bool) {
	switch n := v.Interface().(type) {
	case *pg.SelectStmt:
		for _, item := range n.FromClause {
			r.clauses = append(r.clauses, clause{r.source(item, ctes), postgresTerms(n.WhereClause)})
		}
	case *pg.UpdateStmt:
		r.clauses = append(r.clauses, clause{r.table(n.Relation, nil), postgresTerms(n.WhereClause)})
	case *pg.DeleteStmt:
		r.clauses = append(r.clauses, clause{r.table(n.Relation, nil), postgresTerms(n.WhereClause)})
	case *pg.InsertStmt:
		r.into = r.table(n.Relation, nil).table
		for _, c := range n.Cols {
			r.columns = append(r.columns, c.GetResTarget().Name)
		}
	case *pg.RangeVar:
		if !r.placed[n] {
			r.clauses = append(r.clauses, clause{from: r.table(n, ctes)})
		}
	}
}
