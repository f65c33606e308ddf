package spannerschema

import "github.com/cloudttl/cloudttl/readfilter/sqlfilter"

// Filter describes s to package sqlfilter.
func (s *Schema) Filter() sqlfilter.Schema {
	var out sqlfilter.Schema
	for _, t := range s.Tables {
		out.Tables = append(out.Tables, t.filter())
	}
	for _, v := range s.Views {
		out.Views = append(out.Views, sqlfilter.View{Name: v.Name, SQL: v.Definition})
	}
	for _, g := range s.Graphs {
		out.Graphs = append(out.Graphs, sqlfilter.Graph{Name: g.Name, Tables: g.Tables})
	}
	return out
}

func (t *Table) filter() sqlfilter.Table {
	out := sqlfilter.Table{
		Name: t.Name, Synonyms: t.Synonyms, Key: ColumnNames(KeyColumns(t.Key)), Err: t.Err,
		Stamped: t.ConfigName != "", Customer: nameOf(t.Customer), Sidecar: nameOf(t.Sidecar), NoReclaim: t.NoReclaim,
	}
	if t.Policy != nil {
		out.Expiry, out.Shift = t.Policy.Column.Name, t.Policy.Shift
	}
	for _, c := range t.Columns {
		out.Columns = append(out.Columns, sqlfilter.Column{
			Name: c.Name, Type: c.Type, NotNull: c.NotNull, Hidden: c.Hidden, Identity: c.Identity, Default: c.Default, Generated: c.Generated,
		})
	}
	for _, ix := range t.Indexes {
		if ix.Unique {
			out.Uniques = append(out.Uniques, sqlfilter.Unique{Name: ix.Name, Columns: ColumnNames(KeyColumns(ix.Key)), NullFiltered: ix.NullFiltered})
		}
	}
	for _, l := range t.References {
		if l.Enforced && (l.known() || l.Cascade) {
			out.Parents = append(out.Parents, sqlfilter.Parent{
				Table: l.Parent.Name, Columns: ColumnNames(l.Columns), References: ColumnNames(l.ParentColumns),
				Cascade: l.Cascade, Interleaved: l.Interleaved,
			})
		}
	}
	return out
}

func nameOf(c *Column) string {
	if c == nil {
		return ""
	}
	return c.Name
}
