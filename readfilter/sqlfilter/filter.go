package sqlfilter

import (
	"slices"
	"strings"
)

// A Filter rewrites statements for one schema. It is safe for concurrent use.
// When the schema changes, make a new one.
type Filter struct {
	dialect    Dialect
	tables     map[string]*table // by folded name and synonym
	views      map[string]*View
	graphs     map[string]*Graph
	arrayRoots map[string]bool // the folded names of the columns that could hold an array in a field
	expiring   bool            // some table is
	cache      *cache
}

// table is a Table with what follows from the rest of the schema.
type table struct {
	*Table
	columns map[string]*Column // by folded name
	text    string             // the dialect's type of that name
	// expires is set where the table has a policy, or cascades from one that has
	// or from one that is not in the schema.
	expires  bool
	children []link
}

// A link is a Parent seen from the parent's side.
type link struct {
	child *table
	*Parent
}

// fold makes a name a map key. In neither dialect can two objects of a schema
// have names that differ only in case.
func fold(name string) string { return strings.ToLower(name) }

// New returns a Filter for a schema, which must not change afterwards.
func New(d Dialect, s Schema) *Filter {
	f := &Filter{
		dialect:    d,
		cache:      newCache(),
		arrayRoots: make(map[string]bool),
		tables:     make(map[string]*table, len(s.Tables)),
		views:      make(map[string]*View, len(s.Views)),
		graphs:     make(map[string]*Graph, len(s.Graphs)),
	}
	tables := make([]table, len(s.Tables))
	for i := range tables {
		t := &tables[i]
		t.Table = &s.Tables[i]
		t.text, _ = d.Types()
		t.columns = make(map[string]*Column, len(t.Columns))
		for j := range t.Columns {
			t.columns[fold(t.Columns[j].Name)] = &t.Columns[j]
			if strings.HasPrefix(t.Columns[j].Type, "PROTO") {
				f.arrayRoots[fold(t.Columns[j].Name)] = true
			}
		}
		for _, name := range append(slices.Clip(t.Synonyms), t.Name) {
			f.tables[fold(name)] = t
		}
	}
	var roots []*table
	for i := range tables {
		t := &tables[i]
		if t.Expiry != "" || t.Err != nil {
			roots = append(roots, t)
		}
		for j := range t.Parents {
			p := &t.Parents[j]
			if parent := f.tables[fold(p.Table)]; parent != nil {
				parent.children = append(parent.children, link{t, p})
			} else if p.Cascade {
				roots = append(roots, t)
			}
		}
	}
	f.expiring = len(roots) > 0
	for _, t := range roots {
		t.markExpiring()
	}
	for i := range s.Views {
		f.views[fold(s.Views[i].Name)] = &s.Views[i]
	}
	for i := range s.Graphs {
		f.graphs[fold(s.Graphs[i].Name)] = &s.Graphs[i]
	}
	return f
}

func (t *table) markExpiring() {
	if t.expires {
		return
	}
	t.expires = true
	for _, l := range t.children {
		if l.Cascade {
			l.child.markExpiring()
		}
	}
}

// column returns the named column. One that the schema omits is taken to
// hold text or NULL.
func (t *table) column(name string) *Column {
	if c := t.columns[fold(name)]; c != nil {
		return c
	}
	return &Column{Name: name, Type: t.text}
}

// Dialect returns the dialect that f was made for.
func (f *Filter) Dialect() Dialect { return f.dialect }

// Expires reports whether rows of a table can expire, by its own policy or
// with a row that they would be cascade-deleted with.
func (f *Filter) Expires(table string) bool {
	t := f.tables[fold(table)]
	return t != nil && t.expires
}
