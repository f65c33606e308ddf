package btrow

import (
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// maxDisplacement is how much earlier than asked a version may expire, so that
// another with the same expiry survives.
const maxDisplacement = bigtable.Timestamp(time.Second / time.Microsecond)

// Apply plans ops in order: all of them or, with an error, none. The row must
// have been read with a filter from a [Needs] that was given them.
func (r *Row) Apply(ops []Op) error {
	return r.atomically(func() error {
		for i := range ops {
			if err := r.apply(&ops[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *Row) apply(op *Op) error {
	if op.Kind == Pass {
		r.pass(op)
		return nil
	}
	c := r.Column(op.Family, btclient.Qualifier(op.Qualifier))
	c.trimmed = c.trimmed || op.trims()
	switch op.Kind {
	case Put:
		return c.put(*op)
	case DeleteWritten:
		c.deleteWritten(op.Start, op.End)
	default:
		c.removeRange(op.Start, op.End)
		r.batch.add(op)
	}
	return nil
}

func (r *Row) pass(op *Op) {
	r.batch.add(op)
	wholeRow, family := op.Raw.GetDeleteFromRow() != nil, op.Raw.GetDeleteFromFamily()
	if !wholeRow && family == nil {
		return
	}
	for _, c := range r.columns {
		if wholeRow || c.Family.Name == family.GetFamilyName() {
			c.removeRange(0, 0)
		}
	}
}

func (c *Column) put(op Op) error {
	kept, err := c.keep(&op)
	if err != nil {
		return err
	}
	v := Version{Stored: op.Stored, Written: op.Written, Recorded: c.Family.Sidecar, ByCaller: op.ByCaller, Value: op.Value}
	switch c.Family.Versions {
	case btformat.KeepAll:
		return c.addVersion(v, kept)
	case btformat.KeepLatest:
		c.removeRange(0, 0)
	}
	c.set(v)
	c.row.batch.add(&op)
	return nil
}

// keep gives a Keep op the live data's expiry, and reports whether it did.
func (c *Column) keep(op *Op) (bool, error) {
	if !op.Keep {
		return false, nil
	}
	c.relyOnNewest(c.Family.Versions == btformat.KeepAll)
	if c.trimmed { // any version may now be the newest
		c.rely(fact{kind: noOtherLive})
	}
	newest, ok := c.Newest()
	if !ok {
		return false, op.NoFallback
	}
	op.Stored, op.ByCaller = newest.Stored, newest.ByCaller
	if c.Family.Versions == btformat.KeepAll && c.Family.Expiry(newest.Stored).IsZero() {
		op.Stored = c.Family.Stored(time.Time{}, op.Written) // one never is as good as another, and this one is free
		return false, nil
	}
	return true, nil
}

// addVersion plans a KeepAll write. A version that keeps the expiry of the one
// before takes its very timestamp and sends it ahead, so that a counter's expiry
// does not creep, and its old value does not outlive its new one.
func (c *Column) addVersion(v Version, kept bool) error {
	c.rely(fact{kind: noOtherWritten, start: v.Written, end: v.Written + 1})
	for _, stored := range c.byWritten[v.Written] {
		if old, ok := c.planned[stored]; ok && old.Written == v.Written {
			if stored == v.Stored {
				c.remove(stored) // the write replaces it
			} else {
				c.deleteVersion(stored)
			}
		}
	}
	if old, taken := c.planned[v.Stored]; taken && kept && old.Written < v.Written && !c.row.absencesOnly {
		c.write(v)
		return c.place(c.recorded(old), old.Stored)
	}
	return c.place(v, v.Stored)
}

// place writes v at the nearest free timestamp at or before wanted.
func (c *Column) place(v Version, wanted bigtable.Timestamp) error {
	lowest := max(wanted-maxDisplacement, btformat.EndOfMarkers)
	if wanted >= c.firstLive {
		lowest = max(lowest, c.firstLive)
	}
	for v.Stored = wanted; v.Stored >= lowest; v.Stored -= btformat.Millisecond {
		if _, taken := c.planned[v.Stored]; !taken {
			c.relyOnSlot(v.Stored)
			c.write(v)
			return nil
		}
		c.row.Crowded = true
	}
	return refusal.Errorf("%w: family %q: other versions of the column fill the second before this expiry; give versions different expiries, as expiry.After does, or use KeepLatest",
		expiry.ErrUnsupported, c.Family.Name)
}

func (c *Column) write(v Version) {
	c.set(v)
	c.row.batch.put(c.Family, c.qualifier, &v)
}

// recorded prepares v to leave its timestamp, which may be all that tells its write time.
func (c *Column) recorded(v Version) Version {
	v.Recorded = v.Recorded || c.Family.StampsAreWriteTimes()
	return v
}

func (c *Column) deleteWritten(start, end bigtable.Timestamp) {
	c.rely(fact{kind: noOtherWritten, start: start, end: end})
	for stored, v := range c.planned {
		if within(v.Written, start, end) {
			c.deleteVersion(stored)
		}
	}
}

func (c *Column) deleteVersion(stored bigtable.Timestamp) {
	if _, wasRead := c.read[stored]; wasRead { // else the plan wrote it, over whatever was there
		c.relyOnSlot(stored)
	}
	c.row.Crowded = true
	c.erase(stored)
}

func (c *Column) erase(stored bigtable.Timestamp) {
	c.remove(stored)
	c.row.batch.deleteRange(c.Family, c.qualifier, stored, btformat.Next(stored))
}
