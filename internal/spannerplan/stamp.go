package spannerplan

import (
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// A Stamp is what one row writes to its table's policy and sidecar columns. A nil
// value leaves the column out, even if the caller's mutation names it.
type Stamp struct {
	Stamp, Sidecar *structpb.Value
	Kept           bool // it is the live row's
}

// A Stamper decides the Stamp of an entry that asked to LookUp. prior is the live
// row that it meets, if any.
type Stamper func(e *Entry, prior *Stored) (Stamp, error)

// A Commit is a Batch ready to send.
type Commit struct {
	Mutations []*spannerpb.Mutation // the deletes of expired rows first
	// Before are the expired rows that must go by DML first. Spanner refuses
	// mutations that both delete and write a row that a foreign key cascades from.
	Before []*Stored
	// UpdatesExpired is the table, if any, of an update whose row is expired.
	UpdatesExpired *table
}

// Stamp writes the mutations to commit, once every probe has its answer.
// Neighbouring rows of one shape share a mutation, which Spanner defines to mean
// the same.
func (b *Batch) Stamp(stamper Stamper) (Commit, error) {
	var l *ledger
	if b.SawExpired || b.LooksUp() {
		l = newLedger(b)
	}
	var c Commit
	var together []*Stored
	for _, row := range b.expired {
		if cascadesByForeignKey(row.Table) {
			c.Before = append(c.Before, row)
		} else {
			together = append(together, row)
		}
	}
	out := output{mutations: Deletes(together)}
	for i := range b.Entries {
		e := &b.Entries[i]
		if e.Whole != nil {
			if l != nil && e.Shape != nil {
				l.remove(e, i)
			}
			out.mutations, out.layout = append(out.mutations, e.Whole), layout{}
			continue
		}
		s, err := stampOne(l, i, e, stamper, &c)
		if err != nil {
			return Commit{}, err
		}
		out.add(e, s, len(b.Entries)-i)
	}
	c.Mutations = out.mutations
	return c, nil
}

func stampOne(l *ledger, at int, e *Entry, stamper Stamper, c *Commit) (Stamp, error) {
	var prior *Stored
	if l != nil {
		var changed bool
		prior, changed = l.before(e)
		if e.Op == Update && !changed && l.metExpired(e) {
			c.UpdatesExpired = e.Table
		}
	}
	s := e.Decided
	if e.LookUp {
		var err error
		if s, err = stamper(e, prior); err != nil {
			return s, err
		}
	} else if e.Table.ConfigName == "" {
		s.Stamp = e.Value(e.Stamp)
	}
	if l == nil {
		return s, nil
	}
	if s.Kept && l.cascadeUnknown(e.Table, false, nil) {
		return s, refusal.Errorf("%w: table %s: Keep follows a delete in the same commit that may cascade to the row through a foreign key; commit the delete first",
			expiry.ErrUnsupported, e.Table.Name)
	}
	if e.Op == Replace {
		l.remove(e, at)
	}
	l.write(e, at, prior, s)
	return s, nil
}

// A layout is the columns that a stamped row ends up with.
type layout struct {
	*Shape
	stamp, sidecar bool
}

// output builds mutations out of a few large allocations.
type output struct {
	mutations []*spannerpb.Mutation
	layout    layout
	write     *spannerpb.Mutation_Write // the last mutation's
	lists     []structpb.ListValue
	values    tuple
}

// slabRows bounds what one allocation can waste.
const slabRows = 1024

// columnNames returns the names of a layout's columns.
func (l layout) columnNames() []string {
	if l.latest != l {
		var stamp, sidecar string
		if l.stamp {
			stamp = l.Table.Policy.Column.Name
		}
		if l.sidecar {
			sidecar = l.Table.Sidecar.Name
		}
		l.latest, l.stamped = l, restamp(make([]string, 0, len(l.names)+2), l.Shape, l.names, stamp, sidecar)
	}
	return l.stamped
}

func (o *output) add(e *Entry, s Stamp, remaining int) {
	if l := (layout{e.Shape, s.Stamp != nil, s.Sidecar != nil}); l != o.layout {
		o.layout, o.write = l, &spannerpb.Mutation_Write{Table: e.name, Columns: l.columnNames()}
		o.mutations = append(o.mutations, e.Op.Mutation(o.write))
	}
	rows, width := min(remaining, slabRows), len(o.write.Columns)
	if len(o.lists) == 0 {
		o.lists = make([]structpb.ListValue, rows)
	}
	if len(o.values) < width {
		o.values = make(tuple, rows*width)
	}
	list := &o.lists[0]
	list.Values = restamp(o.values[:0:width], e.Shape, e.Values, s.Stamp, s.Sidecar)
	o.lists, o.values = o.lists[1:], o.values[width:]
	o.write.Values = append(o.write.Values, list)
}

// restamp appends a row's names or values, with those of the policy's and the
// sidecar's columns replaced, or dropped where the replacement is zero.
func restamp[T comparable](dst []T, s *Shape, row []T, stamp, sidecar T) []T {
	for i, v := range row {
		if i != s.Stamp && i != s.Sidecar {
			dst = append(dst, v)
		}
	}
	var zero T
	if stamp != zero {
		dst = append(dst, stamp)
	}
	if sidecar != zero {
		dst = append(dst, sidecar)
	}
	return dst
}
