package spannerschema

import (
	"slices"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// traceCascades derives Expires, Owners and Err, in time linear in the links.
func traceCascades(tables []*Table) {
	for _, t := range tables {
		if t.Policy != nil || t.Err != nil {
			markExpiring(t)
		}
		for _, l := range t.References {
			if l.Parent.Unseen && l.Cascade {
				markExpiring(l.Parent)
			}
		}
	}
	visits := make(map[*Table]visit, len(tables))
	for _, t := range tables {
		findOwners(t, visits)
	}
}

func markExpiring(t *Table) {
	if t.Expires {
		return
	}
	t.Expires = true
	for _, l := range t.ReferencedBy {
		if l.Cascade {
			markExpiring(l.Child)
		}
	}
}

type visit uint8

const (
	entered visit = iota + 1
	left
)

func findOwners(t *Table, visits map[*Table]visit) {
	if visits[t] != 0 {
		return
	}
	visits[t] = entered
	if t.Policy != nil && t.Policy.Column.Unseen {
		t.Err = errUnseen(t, "its deletion policy's column "+t.Policy.Column.Name)
	}
	for _, l := range t.References {
		if !l.Cascade || !l.Parent.Expires {
			continue
		}
		t.Owners = append(t.Owners, l)
		findOwners(l.Parent, visits)
		if t.Err == nil {
			t.Err = l.obstacle(visits[l.Parent] == entered)
		}
	}
	visits[t] = left
}

// obstacle returns why a child's rows cannot be judged by their parents, or nil.
func (l *Link) obstacle(closesCycle bool) error {
	switch {
	case closesCycle:
		return refusal.Errorf("%w: deletes cascade in a cycle through tables %s and %s, so no query can tell which of their rows are expired; drop ON DELETE CASCADE from a foreign key of the cycle",
			expiry.ErrUnsupported, l.Child.Name, l.Parent.Name)
	case l.Parent.Unseen:
		return errUnseen(l.Child, "its parent "+l.Parent.Name)
	case l.Parent.Err != nil:
		return l.Parent.Err
	case !l.known():
		return errUnseen(l.Child, "the columns that tie it to "+l.Parent.Name)
	}
	return nil
}

// known reports whether the role can see the columns of l.
func (l *Link) known() bool {
	unseen := func(c *Column) bool { return c.Unseen }
	return len(l.Columns) > 0 && !slices.ContainsFunc(l.Columns, unseen) && !slices.ContainsFunc(l.ParentColumns, unseen)
}

func errUnseen(t *Table, what string) error {
	return refusal.Errorf("%w: table %s may hold expired rows, but the database role cannot see %s; grant the role SELECT on that, and the role spanner_info_reader",
		expiry.ErrSchemaMismatch, t.Name, what)
}

// Descent returns the links that point at t, or at a table to which deletes
// cascade from t. Each comes once, nearest first.
func (t *Table) Descent() []*Link {
	links, seen := slices.Clone(t.ReferencedBy), map[*Table]bool{t: true}
	for i := 0; i < len(links); i++ {
		if l := links[i]; l.Cascade && !seen[l.Child] {
			seen[l.Child] = true
			links = append(links, l.Child.ReferencedBy...)
		}
	}
	return links
}

// Cascade returns t, and then each table to which deletes cascade from it.
func (t *Table) Cascade() []*Table {
	tables := []*Table{t}
	for _, l := range t.Descent() {
		if l.Cascade && !slices.Contains(tables, l.Child) {
			tables = append(tables, l.Child)
		}
	}
	return tables
}

// Blocks reports whether a child row keeps its parent from being deleted. Spanner
// refuses a deletion policy that would meet such a link.
func (l *Link) Blocks() bool { return l.Enforced && !l.Cascade }

// String names l for a message.
func (l *Link) String() string {
	if l.Interleaved {
		return "the interleaving of " + l.Child.Name + " in " + l.Parent.Name
	}
	return "foreign key " + l.Name + " from " + l.Child.Name + " to " + l.Parent.Name
}
