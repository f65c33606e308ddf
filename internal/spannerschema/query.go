package spannerschema

import (
	"cmp"
	"slices"
	"strings"
)

// The kinds of fact. A fact is one row of the discovery query: its kind, the
// schema and name of its object, and then the fields that its section selects.
const (
	factTable       = "table"
	factColumn      = "column"
	factCommitTime  = "commit_timestamp"
	factIndex       = "index"
	factIndexColumn = "index_column"
	factForeignKey  = "foreign_key"
	factConstraint  = "constraint"
	factKeyColumn   = "key_column"
	factView        = "view"
	factSynonym     = "synonym"
	factGraph       = "graph"

	factWidth = 11
)

// probeQuery is valid in both dialects. It asks for the dialect, and for the
// columns that the emulator lacks or that Google's documents and service name
// differently.
const probeQuery = `SELECT option_name, option_value FROM information_schema.database_options WHERE option_name = 'database_dialect'
UNION ALL SELECT LOWER(table_name), LOWER(column_name) FROM information_schema.columns
WHERE table_schema IN ('INFORMATION_SCHEMA', 'information_schema')
AND LOWER(table_name) IN ('columns', 'indexes', 'table_synonyms', 'property_graphs')`

// features is the set of "view.column" that INFORMATION_SCHEMA has.
type features map[string]bool

// serviceFeatures stands in for a role that may not see INFORMATION_SCHEMA's own
// columns. Only the real service has roles.
var serviceFeatures = map[Dialect]features{
	GoogleSQL: {
		"columns.is_hidden": true, "columns.is_identity": true, "indexes.filter": true,
		"table_synonyms.synonym_name": true, "property_graphs.property_graph_metadata_json": true,
	},
	PostgreSQL: {"columns.is_identity": true, "indexes.filter": true, "table_synonyms.synonym_name": true},
}

func readProbe(rows [][]string) (Dialect, features) {
	d, has := GoogleSQL, features{}
	for _, r := range rows {
		has[strings.Join(r, ".")] = true
	}
	if has["database_dialect.POSTGRESQL"] {
		d = PostgreSQL
	}
	if !has["columns.column_name"] {
		has = serviceFeatures[d]
	}
	return d, has
}

// first returns the first of the columns that a view has, or "".
func (f features) first(view string, columns ...string) string {
	for _, c := range columns {
		if f[view+"."+c] {
			return "v." + c
		}
	}
	return ""
}

// A section is one branch of the discovery query.
type section struct {
	kind, view string
	fields     []string // the first is the schema's name; "" selects nothing
	where      string
}

// ruleSections read all that decides which rows a deletion policy removes.
var ruleSections = []section{
	{kind: factTable, view: "tables", fields: []string{
		"table_schema", "table_name", "table_type", "parent_table_name", "on_delete_action", "interleave_type", "row_deletion_policy_expression",
	}},
	{kind: factForeignKey, view: "referential_constraints", fields: []string{
		"constraint_schema", "constraint_name", "unique_constraint_schema", "unique_constraint_name", "delete_rule",
	}},
}

func allSections(d Dialect, has features) []section {
	sections := append(slices.Clone(ruleSections), []section{
		{kind: factColumn, view: "columns", fields: []string{
			"table_schema", "table_name", "column_name", "ordinal_position", "spanner_type", "is_nullable", "column_default",
			"generation_expression", has.first("columns", "is_identity"), has.first("columns", "is_hidden"),
		}},
		{kind: factCommitTime, view: "column_options", where: "option_name = 'allow_commit_timestamp'", fields: []string{
			"table_schema", "table_name", "column_name", "option_value",
		}},
		{kind: factIndex, view: "indexes", where: "index_type <> 'PRIMARY_KEY'", fields: []string{
			"table_schema", "table_name", "index_name", "index_type", "is_unique", "is_null_filtered", "index_state",
			"spanner_is_managed", has.first("indexes", "filter"),
		}},
		{kind: factIndexColumn, view: "index_columns", fields: []string{
			"table_schema", "table_name", "index_name", "ordinal_position", "column_name", "column_ordering", "is_nullable",
		}},
		{kind: factConstraint, view: "table_constraints", where: "constraint_type <> 'CHECK'", fields: []string{
			"constraint_schema", "constraint_name", "table_schema", "table_name", "enforced",
		}},
		{kind: factKeyColumn, view: "key_column_usage", fields: []string{
			"constraint_schema", "constraint_name", "table_schema", "table_name", "column_name", "ordinal_position", "position_in_unique_constraint",
		}},
		{kind: factView, view: "views", fields: []string{"table_schema", "table_name", "view_definition"}},
	}...)
	if name := has.first("table_synonyms", "synonym_name", "synonym_table_name"); name != "" {
		sections = append(sections, section{kind: factSynonym, view: "table_synonyms", fields: []string{
			"synonym_schema", name, cmp.Or(has.first("table_synonyms", "schema"), "table_schema"), "table_name",
		}})
	}
	if graph := has.first("property_graphs", "property_graph_metadata_json"); graph != "" {
		sections = append(sections, section{kind: factGraph, view: "property_graphs", fields: []string{
			"property_graph_schema", "property_graph_name", d.pick("TO_JSON_STRING("+graph+")", graph),
		}})
	}
	return sections
}

// unionQuery reads the sections in one statement, and so at one timestamp.
func unionQuery(d Dialect, sections []section) string {
	text := d.pick("STRING", "varchar")
	branches := make([]string, len(sections))
	for i, s := range sections {
		list := make([]string, factWidth)
		copy(list[1:], s.fields)
		list[0] = "'" + s.kind + "'"
		for j, field := range list {
			list[j] = "CAST(" + cmp.Or(field, "''") + " AS " + text + ")"
		}
		branches[i] = "SELECT " + strings.Join(list, ", ") + " FROM information_schema." + s.view + " AS v WHERE " +
			s.fields[0] + " NOT IN ('INFORMATION_SCHEMA', 'SPANNER_SYS', 'information_schema', 'spanner_sys', 'pg_catalog')"
		if s.where != "" {
			branches[i] += " AND " + s.where
		}
	}
	return strings.Join(branches, "\nUNION ALL ")
}
