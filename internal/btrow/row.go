package btrow

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/btformat"
)

// A Version is one cell, with what its sidecar says.
type Version struct {
	Stored   bigtable.Timestamp
	Written  bigtable.Timestamp // Stored, unless Recorded
	Recorded bool               // it has a valid sidecar
	ByCaller bool               // the caller chose its lifetime
	Value    []byte

	sidecar []byte // as read, valid or not
	orphan  bool   // only the sidecar was read
}

// A Column is the live versions of one column, as read and as planned.
type Column struct {
	Family    *btformat.Family
	Qualifier string
	// Expired holds the versions that were read but are no longer live.
	Expired []Version

	row       *Row
	qualifier []byte
	firstLive bigtable.Timestamp
	read      map[bigtable.Timestamp]Version // never changes: guards speak of it
	planned   map[bigtable.Timestamp]Version
	byWritten map[bigtable.Timestamp][]bigtable.Timestamp // may name versions that have gone
	trimmed   bool                                        // the plan has a bounded delete
}

type columnID struct{ family, qualifier string }

func (c *Column) id() columnID { return columnID{c.Family.Name, c.Qualifier} }

// A Row is a row in memory. Its methods do no I/O: they record the operations
// that make a change, and the facts on which the change relies.
type Row struct {
	now     time.Time
	columns map[columnID]*Column
	batch   *Batch
	facts   []fact
	undo    []change
	// absencesOnly is set where the guard can say only that no rival cell has
	// appeared, as beside a predicate that must be false.
	absencesOnly bool
	// Crowded is set once the plan removes or steps around a stored version.
	Crowded bool
}

// Load returns the row that a read found, judged at now. family looks up a
// family by name; the cells of one for which it returns nil are left out.
func Load(read bigtable.Row, now time.Time, family func(string) *btformat.Family) *Row {
	r := &Row{now: now, columns: map[columnID]*Column{}, batch: new(Batch)}
	for name, items := range read {
		if f := family(name); f != nil {
			for i := range items {
				r.load(f, &items[i])
			}
		}
	}
	for _, c := range r.columns {
		c.settle()
	}
	return r
}

func (r *Row) load(f *btformat.Family, item *bigtable.ReadItem) {
	if f.IsMarker(item.Timestamp) {
		return
	}
	qualifier, isSidecar := item.Column[len(f.Name)+1:], false
	if f.Sidecar {
		qualifier, isSidecar = btformat.CutSidecar(qualifier)
	}
	c := r.Column(f, qualifier)
	v, seen := c.read[item.Timestamp]
	if !seen {
		v = Version{Stored: item.Timestamp, Written: item.Timestamp, orphan: true}
	}
	if isSidecar {
		v.sidecar = append([]byte{}, item.Value...)
		if written, byCaller, ok := btformat.ParseSidecar(item.Value); ok {
			v.Written, v.ByCaller, v.Recorded = written, byCaller, true
		}
	} else if v.orphan = false; len(item.Value) > 0 { // a read may bring a cell twice, once stripped
		v.Value = item.Value
	}
	c.read[item.Timestamp] = v
}

// settle sets the expired versions apart, and starts the plan from the rest.
func (c *Column) settle() {
	for stored, v := range c.read {
		if stored >= c.firstLive {
			c.store(v)
			continue
		}
		delete(c.read, stored)
		if !v.orphan {
			c.Expired = append(c.Expired, v)
		}
	}
	slices.SortFunc(c.Expired, byStored)
}

// Column returns a column, which is empty if the read did not find it.
func (r *Row) Column(f *btformat.Family, qualifier string) *Column {
	id := columnID{f.Name, qualifier}
	c := r.columns[id]
	if c == nil {
		c = &Column{
			Family: f, Qualifier: qualifier, row: r, qualifier: []byte(qualifier), firstLive: f.FirstLive(r.now),
			read: map[bigtable.Timestamp]Version{}, planned: map[bigtable.Timestamp]Version{},
		}
		r.columns[id] = c
	}
	return c
}

// Columns returns the row's columns in order.
func (r *Row) Columns() []*Column {
	return slices.SortedFunc(maps.Values(r.columns), func(a, b *Column) int {
		return cmp.Or(cmp.Compare(a.Family.Name, b.Family.Name), cmp.Compare(a.Qualifier, b.Qualifier))
	})
}

// Versions returns the live versions as callers see them, newest first.
func (c *Column) Versions() []Version { return c.inOrder(c.planned) }

func (c *Column) inOrder(all map[bigtable.Timestamp]Version) []Version {
	versions := slices.DeleteFunc(slices.Collect(maps.Values(all)), func(v Version) bool { return v.orphan })
	slices.SortFunc(versions, c.order)
	return versions
}

// Newest returns the first of [Column.Versions].
func (c *Column) Newest() (Version, bool) { return first(c.planned, c.order) }

func first(all map[bigtable.Timestamp]Version, order func(a, b Version) int) (best Version, found bool) {
	for _, v := range all {
		if !v.orphan && (!found || order(v, best) < 0) {
			best, found = v, true
		}
	}
	return best, found
}

func (c *Column) order(a, b Version) int {
	if c.Family.ByWriteTime() && a.Written != b.Written {
		return cmp.Compare(b.Written, a.Written)
	}
	return byStored(a, b)
}

func byStored(a, b Version) int { return cmp.Compare(b.Stored, a.Stored) }

// A change is how to undo one step of the plan.
type change struct {
	column  *Column
	was     Version
	existed bool
}

func (c *Column) store(v Version) {
	c.planned[v.Stored] = v
	if c.Family.Versions == btformat.KeepAll {
		if c.byWritten == nil {
			c.byWritten = map[bigtable.Timestamp][]bigtable.Timestamp{}
		}
		if !slices.Contains(c.byWritten[v.Written], v.Stored) {
			c.byWritten[v.Written] = append(c.byWritten[v.Written], v.Stored)
		}
	}
}

func (c *Column) set(v Version) {
	c.remove(v.Stored)
	c.store(v)
}

func (c *Column) remove(stored bigtable.Timestamp) {
	was, existed := c.planned[stored]
	was.Stored = stored
	c.row.undo = append(c.row.undo, change{c, was, existed})
	delete(c.planned, stored)
}

// removeRange removes the versions stored in [start, end). An end of 0 is no end.
func (c *Column) removeRange(start, end bigtable.Timestamp) {
	for stored := range c.planned {
		if within(stored, start, end) {
			c.remove(stored)
		}
	}
}

func within(ts, start, end bigtable.Timestamp) bool { return ts >= start && (end == 0 || ts < end) }

// atomically runs a part of the plan, and leaves no trace of it if it fails.
func (r *Row) atomically(plan func() error) error {
	ops, facts := len(r.batch.ops), len(r.facts)
	r.undo = r.undo[:0]
	err := plan()
	if err == nil {
		err = r.batch.checkSize()
	}
	if err != nil {
		for _, ch := range slices.Backward(r.undo) {
			if delete(ch.column.planned, ch.was.Stored); ch.existed {
				ch.column.store(ch.was)
			}
		}
		r.batch.truncate(ops)
		r.facts = r.facts[:facts]
	}
	return err
}

// Unguarded ends the plan and returns its operations, or nil if it has none.
func (r *Row) Unguarded() (*bigtable.Mutation, error) {
	if len(r.batch.ops) == 0 {
		return nil, nil
	}
	return r.batch.finish()
}
