// Package schematest answers the discovery queries as the real service does, for
// scripted servers and for the GoogleSQL schemas that the emulator cannot hold:
// synonyms, property graphs, INTERLEAVE IN, cascading foreign keys and roles.
package schematest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// viewColumns names the columns of the views of INFORMATION_SCHEMA, in the order
// in which this package fills them.
var viewColumns = map[string]string{
	"tables":                  "table_schema table_name table_type parent_table_name on_delete_action interleave_type row_deletion_policy_expression",
	"columns":                 "table_schema table_name column_name ordinal_position spanner_type is_nullable column_default generation_expression is_identity is_hidden",
	"column_options":          "table_schema table_name column_name option_value",
	"indexes":                 "table_schema table_name index_name index_type is_unique is_null_filtered index_state spanner_is_managed filter",
	"index_columns":           "table_schema table_name column_name index_name ordinal_position column_ordering is_nullable",
	"table_constraints":       "table_schema table_name constraint_schema constraint_name enforced",
	"key_column_usage":        "table_schema table_name column_name constraint_schema constraint_name ordinal_position position_in_unique_constraint",
	"referential_constraints": "constraint_schema constraint_name unique_constraint_schema unique_constraint_name delete_rule",
	"views":                   "table_schema table_name view_definition",
	"table_synonyms":          "table_schema table_name synonym_schema synonym_name",
	"property_graphs":         "property_graph_schema property_graph_name property_graph_metadata_json",
}

// A Catalog is the INFORMATION_SCHEMA of a GoogleSQL database. It never changes.
type Catalog struct {
	tb   testing.TB
	rows map[string][][]string // by view
}

// Without returns c as a role sees it that has no grant on the named table or,
// if any are given, on those columns of it.
func (c *Catalog) Without(table string, columns ...string) *Catalog {
	schema, name := spannerschema.SplitName(table)
	out := &Catalog{tb: c.tb, rows: map[string][][]string{}}
	for view, rows := range c.rows {
		byColumn := view == "columns" || view == "column_options" || view == "key_column_usage"
		filtered := byColumn || len(columns) == 0 && slices.Contains([]string{"tables", "indexes", "index_columns", "views"}, view)
		out.rows[view] = slices.DeleteFunc(slices.Clone(rows), func(r []string) bool {
			return filtered && r[0] == schema && r[1] == name && (len(columns) == 0 || slices.Contains(columns, r[2]))
		})
	}
	return out
}

// Schema returns what discovery makes of c.
func (c *Catalog) Schema() *spannerschema.Schema {
	c.tb.Helper()
	s, err := spannerschema.Load(context.Background(), c.Query)
	if err != nil {
		c.tb.Fatal(err)
	}
	return s
}

var (
	branchView  = regexp.MustCompile(`FROM information_schema\.(\w+)`)
	branchField = regexp.MustCompile(`CAST\((?:TO_JSON_STRING\()?(?:v\.)?('?\w*'?)\)? AS STRING\)`)
)

// Query is a [spannerschema.Querier]. It fails on a column that the service lacks.
func (c *Catalog) Query(_ context.Context, sql string) ([][]string, error) {
	var out [][]string
	if strings.Contains(sql, "database_dialect") {
		for view, columns := range viewColumns {
			for column := range strings.FieldsSeq(columns) {
				out = append(out, []string{view, column})
			}
		}
		return append(out, []string{"database_dialect", "GOOGLE_STANDARD_SQL"}), nil
	}
	for branch := range strings.SplitSeq(sql, "UNION ALL") {
		view := branchView.FindStringSubmatch(branch)[1]
		columns, fields := strings.Fields(viewColumns[view]), branchField.FindAllStringSubmatch(branch, -1)
		for _, stored := range c.rows[view] {
			row := make([]string, len(fields))
			for i, f := range fields {
				switch at := slices.Index(columns, f[1]); {
				case at >= 0:
					row[i] = stored[at]
				case strings.HasPrefix(f[1], "'"):
					row[i] = strings.Trim(f[1], "'")
				default:
					return nil, fmt.Errorf("information_schema.%s has no column %s", view, f[1])
				}
			}
			out = append(out, row)
		}
	}
	return out, nil
}

// Answer returns the result of a discovery query, and false for other statements.
func (c *Catalog) Answer(sql string) (*spannerpb.ResultSet, bool) {
	if !branchView.MatchString(sql) {
		return nil, false
	}
	rows, err := c.Query(context.Background(), sql)
	if err != nil {
		c.tb.Error(err)
	}
	columns := new(spannerpb.StructType)
	result := &spannerpb.ResultSet{Metadata: &spannerpb.ResultSetMetadata{RowType: columns}}
	for i, row := range rows {
		values := new(structpb.ListValue)
		for _, text := range row {
			if values.Values = append(values.Values, structpb.NewStringValue(text)); i == 0 {
				columns.Fields = append(columns.Fields, &spannerpb.StructType_Field{Type: &spannerpb.Type{Code: spannerpb.TypeCode_STRING}})
			}
		}
		result.Rows = append(result.Rows, values)
	}
	return result, true
}
