// Package spannerschema describes a Spanner database as far as expiry needs it.
//
// [Load] reads a [Schema] from INFORMATION_SCHEMA. A Schema and all that it
// points to never change afterwards, so goroutines share it without locks.
//
// Start from [Schema.Table]. [Table.Expires] says whether the table needs any
// care, [Table.Err] whether its rows can be judged, and [Table.Policy] and
// [Table.Owners] how: a row is live when its own policy leaves it, and the row
// at the other end of each of its Owners is live.
package spannerschema

// A Schema is one consistent look at a database.
type Schema struct {
	Dialect Dialect
	Tables  []*Table // those that the role can see
	Views   []*View
	Graphs  []*Graph
	// Digest is the same for two looks between which nothing changed.
	Digest Digest

	rules   Digest // of what RulesChanged reads
	tables  names[*Table]
	views   names[*View]
	graphs  names[*Graph]
	indexes names[*Index]
}

// A View is a stored query.
type View struct {
	Name       string // qualified as [Table.Name] is
	Definition string // the query; empty where the role may not see it
	Columns    []string
}

// A Graph is a property graph.
type Graph struct {
	Name   string
	Tables []string // the tables and views of its nodes and edges; empty where not known
}

// New completes the fields that are marked as derived, and takes ownership of
// its arguments.
func New(d Dialect, tables []*Table, views []*View, graphs []*Graph) *Schema {
	s := &Schema{Dialect: d, Tables: tables, Views: views, Graphs: graphs}
	for _, t := range tables {
		s.tables.addQualified(d, t.Name, t)
		for _, synonym := range t.Synonyms {
			s.tables.addQualified(d, synonym, t)
		}
		for _, c := range t.Columns {
			t.columns.add(c.Name, c)
		}
		for _, ix := range t.Indexes {
			ix.Table = t
			s.indexes.addQualified(d, ix.Name, ix)
		}
		for _, l := range t.References {
			l.Child = t
			l.Parent.ReferencedBy = append(l.Parent.ReferencedBy, l)
		}
	}
	for _, v := range views {
		s.views.addQualified(d, v.Name, v)
	}
	for _, g := range graphs {
		s.graphs.addQualified(d, g.Name, g)
	}
	traceCascades(tables)
	return s
}

// Table returns the table with that name or synonym, or nil. Like the other
// look-ups it does not allocate, and it prefers the exact spelling but accepts
// any case and quotes: in either dialect Spanner keeps names unique regardless
// of case, so a looser match never finds the wrong object.
func (s *Schema) Table(name string) *Table { return s.tables.find(name) }

// View returns the named view, or nil.
func (s *Schema) View(name string) *View { return s.views.find(name) }

// Graph returns the named property graph, or nil.
func (s *Schema) Graph(name string) *Graph { return s.graphs.find(name) }

// Index returns the named secondary index, or nil.
func (s *Schema) Index(name string) *Index { return s.indexes.find(name) }
