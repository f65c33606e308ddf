package schematest

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/cloudspannerecosystem/memefish"
	"github.com/cloudspannerecosystem/memefish/ast"
)

// FromDDL returns the catalog of a database made by CREATE statements.
func FromDDL(tb testing.TB, ddl ...string) *Catalog {
	tb.Helper()
	c := &Catalog{tb: tb, rows: map[string][][]string{}}
	for _, text := range ddl {
		stmt, err := memefish.ParseDDL("", text)
		switch s := stmt.(type) {
		case *ast.CreateSchema:
		case *ast.CreateTable:
			c.addTable(s)
		case *ast.CreateIndex:
			c.addIndex(s)
		case *ast.CreateView:
			c.add("tables", nameOf(s.Name), "VIEW", "", "", "", "")
			c.add("views", nameOf(s.Name), text[s.Query.Pos():s.Query.End()])
		case *ast.CreatePropertyGraph:
			c.addGraph(s)
		default:
			err = cmp.Or(err, fmt.Errorf("cannot describe a %T", s))
		}
		if err != nil {
			tb.Fatal(err)
		}
	}
	return c
}

type name struct{ schema, object string }

func nameOf(p *ast.Path) name {
	if len(p.Idents) == 1 {
		return name{"", p.Idents[0].Name}
	}
	return name{p.Idents[0].Name, p.Idents[1].Name}
}

func (c *Catalog) add(view string, n name, fields ...string) {
	c.rows[view] = append(c.rows[view], append([]string{n.schema, n.object}, fields...))
}

func yesNo(b bool) string {
	if b {
		return "YES"
	}
	return "NO"
}

func deleteRule(a ast.OnDeleteAction) string {
	return strings.TrimPrefix(string(cmp.Or(a, ast.OnDeleteNoAction)), "ON DELETE ")
}

func (c *Catalog) addTable(s *ast.CreateTable) {
	table, key := nameOf(s.Name), s.PrimaryKeys
	var parent, onDelete, interleave, policy string
	if p := s.Cluster; p != nil {
		if parent, interleave = nameOf(p.TableName).object, "IN"; p.Enforced {
			onDelete, interleave = deleteRule(p.OnDelete), "IN PARENT"
		}
	}
	if p := s.RowDeletionPolicy; p != nil {
		policy = fmt.Sprintf("OLDER_THAN(%s, INTERVAL %s DAY)", p.RowDeletionPolicy.ColumnName.Name, p.RowDeletionPolicy.NumDays.Value)
	}
	c.add("tables", table, "BASE TABLE", parent, onDelete, interleave, policy)
	for i, column := range s.Columns {
		if c.addColumn(table, i+1, column); column.PrimaryKey {
			key = append(key, &ast.IndexKey{Name: column.Name})
		}
	}
	c.addKey(table, "PRIMARY_KEY", key)
	for _, synonym := range s.Synonyms {
		c.add("tables", name{table.schema, synonym.Name.Name}, "SYNONYM", "", "", "", "")
		c.add("table_synonyms", table, table.schema, synonym.Name.Name)
	}
	for i, constraint := range s.TableConstraints {
		if fk, ok := constraint.Constraint.(*ast.ForeignKey); ok {
			c.addForeignKey(table, cmp.Or(constraint.Name, &ast.Ident{Name: fmt.Sprint("FK_", table.object, "_", i)}).Name, fk)
		}
	}
}

func (c *Catalog) addColumn(table name, position int, column *ast.ColumnDef) {
	var byDefault, generated string
	switch d := column.DefaultSemantics.(type) {
	case *ast.ColumnDefaultExpr:
		byDefault = d.Expr.SQL()
	case *ast.GeneratedColumnExpr:
		generated = d.Expr.SQL()
	}
	_, identity := column.DefaultSemantics.(*ast.IdentityColumn)
	c.add("columns", table, column.Name.Name, strconv.Itoa(position), column.Type.SQL(), yesNo(!column.NotNull),
		byDefault, generated, yesNo(identity), strconv.FormatBool(!column.Hidden.Invalid()))
	if column.Options != nil && strings.Contains(strings.ToLower(column.Options.SQL()), "allow_commit_timestamp = true") {
		c.add("column_options", table, column.Name.Name, "TRUE")
	}
}

func (c *Catalog) addKey(table name, index string, key []*ast.IndexKey) {
	for i, part := range key {
		c.add("index_columns", table, part.Name.Name, index, strconv.Itoa(i+1), string(cmp.Or(part.Dir, ast.DirectionAsc)), "")
	}
}

func (c *Catalog) addIndex(s *ast.CreateIndex) {
	table, index := nameOf(s.TableName), nameOf(s.Name).object
	var filter string
	if s.Where != nil {
		filter = s.Where.Expr.SQL()
	}
	c.add("indexes", table, index, "INDEX", strconv.FormatBool(s.Unique), strconv.FormatBool(s.NullFiltered), "READ_WRITE", "false", filter)
	c.addKey(table, index, s.Keys)
	for _, column := range cmp.Or(s.Storing, &ast.Storing{}).Columns {
		c.add("index_columns", table, column.Name, index, "", "", "")
	}
}

func (c *Catalog) addForeignKey(child name, constraint string, fk *ast.ForeignKey) {
	parent, unique := nameOf(fk.ReferenceTable), "UNIQUE_"+constraint
	c.add("referential_constraints", name{child.schema, constraint}, parent.schema, unique, deleteRule(fk.OnDelete))
	c.add("table_constraints", child, child.schema, constraint, yesNo(fk.Enforcement != ast.NotEnforced))
	c.add("table_constraints", parent, parent.schema, unique, "YES")
	for i, column := range fk.Columns {
		// The service orders the referenced columns as their key or index does, so
		// reverse them, lest anything rely on the foreign key's order.
		inUnique := strconv.Itoa(len(fk.Columns) - i)
		c.add("key_column_usage", child, column.Name, child.schema, constraint, strconv.Itoa(i+1), inUnique)
		c.add("key_column_usage", parent, fk.ReferenceColumns[i].Name, parent.schema, unique, inUnique, "")
	}
}

func (c *Catalog) addGraph(s *ast.CreatePropertyGraph) {
	list := func(l *ast.PropertyGraphElementList) string {
		var elements []string
		for _, e := range l.Elements {
			elements = append(elements, fmt.Sprintf(`{"baseSchemaName": "", "baseTableName": %q}`, e.Name.Name))
		}
		return "[" + strings.Join(elements, ", ") + "]"
	}
	edges := "[]"
	if s.Content.EdgeTables != nil {
		edges = list(s.Content.EdgeTables.Tables)
	}
	c.add("property_graphs", name{"", s.Name.Name}, `{"nodeTables": `+list(s.Content.NodeTables.Tables)+`, "edgeTables": `+edges+`}`)
}
