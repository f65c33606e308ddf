package spannerschema

import (
	"maps"
	"slices"
)

func (b *builder) addInterleaving() {
	byBareName := map[string][]*Table{}
	for _, t := range b.tables {
		_, bare := SplitName(t.Name)
		byBareName[bare] = append(byBareName[bare], t)
	}
	for _, f := range b.facts[factTable] {
		if f[4] == "" || f[3] == "SYNONYM" {
			continue
		}
		child, parent := b.table(b.object(f)), b.table(b.qualify(f[1], f[4]))
		// The parent's name comes without its schema, which need not be the child's.
		encloses := func(p *Table) bool { return p != child && isKeyPrefix(p, child) }
		if i := slices.IndexFunc(byBareName[f[4]], encloses); i >= 0 && !encloses(parent) {
			parent = byBareName[f[4]][i]
		}
		l := &Link{Parent: parent, Interleaved: true, Enforced: f[6] != "IN"}
		l.Cascade = l.Enforced && f[5] == "CASCADE"
		if encloses(parent) {
			l.Columns, l.ParentColumns = KeyColumns(child.Key[:len(parent.Key)]), KeyColumns(parent.Key)
		}
		child.References = append(child.References, l)
	}
}

func isKeyPrefix(parent, child *Table) bool {
	return !parent.Unseen && len(parent.Key) <= len(child.Key) &&
		slices.EqualFunc(parent.Key, child.Key[:len(parent.Key)], func(p, c KeyPart) bool { return sameName(p.Name, c.Name) })
}

// A constraint is a primary key, a unique index or the child's side of a foreign key.
type constraint struct {
	table         *Table
	informational bool
	columns       []*Column
	inUnique      []int // for each column, the position of the one that it references
	partial       bool  // the role cannot see one of its columns
	hasRule       bool  // it is a foreign key whose delete rule the role can see
}

func (b *builder) constraints() map[string]*constraint {
	all := map[string]*constraint{}
	of := func(f fact) *constraint {
		if all[b.object(f)] == nil {
			all[b.object(f)] = &constraint{table: b.table(b.qualify(f[3], f[4]))}
		}
		return all[b.object(f)]
	}
	for _, f := range b.facts[factConstraint] {
		of(f).informational = f[5] == "NO"
	}
	for _, f := range b.ordered(factKeyColumn, 6) {
		c := of(f)
		c.columns, c.inUnique = append(c.columns, b.column(c.table, f[5])), append(c.inUnique, number(f[7]))
		c.partial = c.partial || number(f[6]) != len(c.columns)
	}
	return all
}

func (b *builder) addForeignKeys() {
	constraints := b.constraints()
	for _, f := range b.facts[factForeignKey] {
		from, to := constraints[b.object(f)], constraints[b.qualify(f[3], f[4])]
		if from == nil {
			continue // of a table that the role cannot see
		}
		from.hasRule = true
		if to == nil && f[5] != "CASCADE" {
			to = onlyNamed(constraints, f[4]) // the emulator gives it the child's schema
		}
		if to == nil {
			to = &constraint{table: b.table("of foreign key " + f[2])}
		}
		l := &Link{Name: f[2], Parent: to.table, Enforced: !from.informational}
		l.Cascade = l.Enforced && f[5] == "CASCADE"
		outside := func(position int) bool { return position < 1 || position > len(to.columns) }
		if !from.partial && !to.partial && len(from.columns) == len(to.columns) && !slices.ContainsFunc(from.inUnique, outside) {
			l.Columns = from.columns
			for _, position := range from.inUnique {
				l.ParentColumns = append(l.ParentColumns, to.columns[position-1])
			}
		}
		from.table.References = append(from.table.References, l)
	}
	// Where the role sees a foreign key's columns but not its rule, it may cascade.
	for _, name := range slices.Sorted(maps.Keys(constraints)) {
		if c := constraints[name]; !c.hasRule && !c.informational && len(c.inUnique) > 0 && c.inUnique[0] > 0 {
			c.table.References = append(c.table.References, &Link{Name: name, Parent: b.table("of foreign key " + name), Enforced: true, Cascade: true})
		}
	}
}

// onlyNamed returns the constraint of that name in any schema, if there is just one.
func onlyNamed(constraints map[string]*constraint, name string) (found *constraint) {
	for qualified, c := range constraints {
		if _, bare := SplitName(qualified); bare == name {
			if found != nil {
				return nil
			}
			found = c
		}
	}
	return found
}
