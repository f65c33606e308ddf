package spannerjobs

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// A table is a table as one run of a job reads it.
type table struct {
	*spannerschema.Table
	db      *Database
	dialect spannerschema.Dialect
	rule    expiry.Rule

	// columns are those that a row keeps: the key, then what judging it takes.
	columns                  []*spannerschema.Column
	stamp, customer, sidecar int // places in columns, or -1

	parents  []relative // the Owners
	children []relative // those that cascade from it, and have or lead to a Policy

	// These are set on the job's own table.
	looked     atomic.Pointer[spannerschema.Schema] // the latest
	unseenHold error                                // why none of its rows is safe to delete
}

// A relative is the table at the other end of a link.
type relative struct {
	*table
	mine, theirs []int // the link's columns, by place in either table's columns
	interleaved  bool  // NULL then matches NULL
}

// schemas reads the schema, and returns it as it is and as configured. The tables
// of the second carry their mismatches in Err.
func (db *Database) schemas(ctx context.Context) (bare, configured *spannerschema.Schema, err error) {
	if bare, err = spannerschema.Load(ctx, spannerschema.ClientQuerier(db.client)); err != nil {
		return nil, nil, err
	}
	configured, _ = bare.Configure(db.setups) // another table's mismatch stops no job
	return bare, configured, nil
}

// open reads the schema, and refuses one that does not match the configuration.
func (j *Jobs) open(ctx context.Context) (*table, error) {
	_, s, err := j.db.schemas(ctx)
	if err != nil {
		return nil, err
	}
	switch t := s.Table(j.name); {
	case t == nil:
		_, err := s.Configure(map[string]spannerschema.Setup{j.name: j.db.setups[j.name]})
		return nil, err
	case t.Err != nil:
		return nil, t.Err
	default:
		return j.db.layOut(s, t)
	}
}

// layOut prepares to read t, and the tables above and below it.
func (db *Database) layOut(s *spannerschema.Schema, t *spannerschema.Table) (*table, error) {
	l := layout{db: db, dialect: s.Dialect, above: map[*spannerschema.Table]*table{}, below: map[*spannerschema.Table]*table{}}
	root := l.newTable(t)
	root.looked.Store(s)
	root.unseenHold = db.unseenHold(s)
	l.addParents(root)
	return root, l.addChildren(root)
}

type layout struct {
	db           *Database
	dialect      spannerschema.Dialect
	above, below map[*spannerschema.Table]*table // nil while being laid out
}

// rule returns how the configuration chooses the lifetimes of t's rows.
func (db *Database) rule(t *spannerschema.Table) expiry.Rule {
	cfg := db.cfg.Tables[t.ConfigName]
	rule := expiry.Rule{Policy: cfg.Policy, NeedsCustomer: cfg.CustomerColumn != ""}
	if t.Policy != nil {
		rule.Shift = t.Policy.Shift
	}
	return rule
}

func (l layout) newTable(t *spannerschema.Table) *table {
	out := &table{Table: t, db: l.db, dialect: l.dialect, rule: l.db.rule(t), columns: spannerschema.KeyColumns(t.Key), stamp: -1}
	if t.Policy != nil {
		out.stamp = out.keep(t.Policy.Column)
	}
	out.customer, out.sidecar = out.keep(t.Customer), out.keep(t.Sidecar)
	return out
}

// keep makes rows keep a column, and returns its place. It is -1 for nil.
func (t *table) keep(c *spannerschema.Column) int {
	if c != nil && !slices.Contains(t.columns, c) {
		t.columns = append(t.columns, c)
	}
	return slices.Index(t.columns, c)
}

func (t *table) relate(other *table, link *spannerschema.Link, mine, theirs []*spannerschema.Column) relative {
	r := relative{table: other, interleaved: link.Interleaved}
	for i := range mine {
		r.mine, r.theirs = append(r.mine, t.keep(mine[i])), append(r.theirs, other.keep(theirs[i]))
	}
	return r
}

func (l layout) addParents(t *table) {
	for _, link := range t.Owners {
		if l.above[link.Parent] == nil {
			l.above[link.Parent] = l.newTable(link.Parent)
			l.addParents(l.above[link.Parent])
		}
		t.parents = append(t.parents, t.relate(l.above[link.Parent], link, link.Columns, link.ParentColumns))
	}
}

func (l layout) addChildren(t *table) error {
	for _, link := range t.ReferencedBy {
		if !link.Cascade || !l.db.mayHold(link.Child) {
			continue
		}
		child, met := l.below[link.Child]
		if met && child == nil || len(link.Columns) == 0 {
			return refusal.Errorf("%w: %s is on a cycle or not visible, so held rows below table %s cannot be found", expiry.ErrUnsupported, link, t.Name)
		}
		if !met {
			child, l.below[link.Child] = l.newTable(link.Child), nil
			if err := l.addChildren(child); err != nil {
				return err
			}
			l.below[link.Child] = child
		}
		t.children = append(t.children, t.relate(child, link, link.ParentColumns, link.Columns))
	}
	return nil
}
