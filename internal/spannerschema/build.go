package spannerschema

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// A builder turns facts into tables. The positions of a fact's fields are those
// of its section in query.go.
type builder struct {
	dialect Dialect
	facts   map[string][]fact // by kind
	tables  []*Table
	byName  map[string]*Table // stand-ins included
	columns map[*Table]*names[*Column]
}

func build(d Dialect, facts []fact) *Schema {
	b := &builder{dialect: d, facts: map[string][]fact{}, byName: map[string]*Table{}, columns: map[*Table]*names[*Column]{}}
	for _, f := range facts {
		b.facts[f[0]] = append(b.facts[f[0]], f)
	}
	b.addTables()
	b.addColumns()
	b.addIndexes()
	b.addPolicies()
	b.addInterleaving()
	b.addForeignKeys()
	return New(d, b.tables, append(b.views(), b.addSynonyms()...), b.graphs())
}

func (b *builder) qualify(schema, name string) string {
	if schema == "" || b.dialect == PostgreSQL && schema == publicSchema || strings.Contains(name, ".") {
		return name
	}
	return schema + "." + name
}

// object returns the name of the object that f is about.
func (b *builder) object(f fact) string { return b.qualify(f[1], f[2]) }

// ordered returns the facts of a kind by the position that a field holds.
func (b *builder) ordered(kind string, field int) []fact {
	slices.SortStableFunc(b.facts[kind], func(x, y fact) int { return cmp.Compare(number(x[field]), number(y[field])) })
	return b.facts[kind]
}

// number returns 0 for a position that is NULL.
func number(s string) int {
	n, _ := strconv.Atoi(s)
	return n
}

func yes(s string) bool { return strings.EqualFold(s, "YES") || strings.EqualFold(s, "TRUE") }

// table returns the named table, or a stand-in.
func (b *builder) table(name string) *Table {
	t := b.byName[name]
	if t == nil {
		t = &Table{Name: name, Unseen: true}
		b.byName[name], b.columns[t] = t, &names[*Column]{}
	}
	return t
}

// column returns the named column, or a stand-in.
func (b *builder) column(t *Table, name string) *Column {
	c := b.columns[t].find(name)
	if c == nil {
		c = &Column{Name: name, Unseen: true}
		b.columns[t].add(name, c)
	}
	return c
}

func (b *builder) addTables() {
	for _, f := range b.facts[factTable] {
		if f[3] != "VIEW" && f[3] != "SYNONYM" {
			t := b.table(b.object(f))
			t.Unseen = false
			b.tables = append(b.tables, t)
		}
	}
}

func (b *builder) addColumns() {
	for _, f := range b.ordered(factColumn, 4) {
		t := b.table(b.object(f))
		c := &Column{
			Name: f[3], Type: f[5], Wire: wireType(b.dialect, f[5]), NotNull: !yes(f[6]), Default: f[7], Generated: f[8],
			Identity: yes(f[9]), Hidden: yes(f[10]), CommitTimestamp: f[5] == commitTimestampType,
		}
		c.Code = c.Wire.GetCode()
		t.Columns = append(t.Columns, c)
		b.columns[t].add(c.Name, c)
	}
	for _, f := range b.facts[factCommitTime] {
		b.column(b.table(b.object(f)), f[3]).CommitTimestamp = yes(f[4])
	}
}

func (b *builder) addIndexes() {
	indexes := map[[3]string]*Index{}
	for _, f := range b.facts[factIndex] {
		ix := &Index{
			Name: b.qualify(f[1], f[3]), Special: f[4] != "INDEX", Unique: yes(f[5]), NullFiltered: yes(f[6]),
			Backfilling: f[7] != "READ_WRITE", Managed: yes(f[8]), Filter: f[9],
		}
		t := b.table(b.object(f))
		t.Indexes = append(t.Indexes, ix)
		indexes[[3]string(f[1:])] = ix
	}
	for _, f := range b.ordered(factIndexColumn, 4) {
		t, ix := b.table(b.object(f)), indexes[[3]string(f[1:])]
		switch part := b.keyPart(b.column(t, f[5]), f[6]); {
		case f[3] == "PRIMARY_KEY":
			t.Key = append(t.Key, part)
		case ix == nil:
		case f[4] == "":
			ix.Stored = append(ix.Stored, part.Column)
		default:
			part.NullFiltered = !part.NotNull && (f[7] == "NO" || ix.NullFiltered && ix.Filter == "")
			ix.Key = append(ix.Key, part)
		}
	}
	// A partial index may filter some of its key's columns, or all.
	for _, ix := range indexes {
		filtered := slices.ContainsFunc(ix.Key, func(p KeyPart) bool { return p.NullFiltered })
		open := slices.ContainsFunc(ix.Key, func(p KeyPart) bool { return !p.NullFiltered && !p.NotNull })
		ix.NullFiltered = (ix.NullFiltered || filtered) && !open
	}
}

func (b *builder) keyPart(c *Column, ordering string) KeyPart {
	p := KeyPart{Column: c, Desc: strings.HasPrefix(ordering, "DESC")}
	// GoogleSQL sorts NULL as the least value, and PostgreSQL as the greatest.
	p.NullsLast = p.Desc != (b.dialect == PostgreSQL)
	if _, nulls, ok := strings.Cut(ordering, "NULLS "); ok {
		p.NullsLast = nulls == "LAST"
	}
	return p
}

func (b *builder) addPolicies() {
	for _, f := range b.facts[factTable] {
		if f[7] == "" {
			continue
		}
		t := b.table(b.object(f))
		column, shift, err := ParsePolicy(f[7])
		if err != nil {
			t.refused = true
			t.Err = refusal.Errorf("%w: table %s: %w", expiry.ErrUnsupported, t.Name, err)
			continue
		}
		t.Policy = &Policy{Column: b.column(t, column), Shift: shift}
	}
}

func (b *builder) views() []*View {
	definitions := map[string]string{}
	for _, f := range b.facts[factView] {
		definitions[b.object(f)] = f[3]
	}
	var views []*View
	for _, f := range b.facts[factTable] {
		if name := b.object(f); f[3] == "VIEW" {
			views = append(views, &View{Name: name, Definition: definitions[name], Columns: ColumnNames(b.table(name).Columns)})
		}
	}
	return views
}

// addSynonyms returns, as views without a definition, those whose table is not
// known. Statements that name them are then refused.
func (b *builder) addSynonyms() (unknown []*View) {
	known := map[string]bool{}
	for _, f := range b.facts[factSynonym] {
		if t := b.table(b.qualify(f[3], f[4])); !t.Unseen {
			t.Synonyms = append(t.Synonyms, b.object(f))
			known[b.object(f)] = true
		}
	}
	for _, f := range b.facts[factTable] {
		if f[3] == "SYNONYM" && !known[b.object(f)] {
			unknown = append(unknown, &View{Name: b.object(f)})
		}
	}
	return unknown
}

func (b *builder) graphs() []*Graph {
	var graphs []*Graph
	for _, f := range b.facts[factGraph] {
		type element struct{ BaseSchemaName, BaseTableName string }
		var metadata struct{ NodeTables, EdgeTables []element }
		g := &Graph{Name: b.object(f)}
		if json.Unmarshal([]byte(f[3]), &metadata) == nil { // else its tables are not known
			for _, e := range append(metadata.NodeTables, metadata.EdgeTables...) {
				g.Tables = append(g.Tables, b.qualify(e.BaseSchemaName, e.BaseTableName))
			}
		}
		graphs = append(graphs, g)
	}
	return graphs
}
