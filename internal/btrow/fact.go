package btrow

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
)

// A fact is something about a column as it was read, on which a plan relies.
type fact struct {
	column     *Column
	kind       factKind
	stored     bigtable.Timestamp
	value      bool               // the cell's value matters too
	start, end bigtable.Timestamp // write times
}

type factKind uint8

const (
	// A presence is proved by a filter that finds exactly one cell.
	isTop       factKind = iota // the cell at stored has the column's highest timestamp
	isThere                     // there is a cell at stored
	sameSidecar                 // its sidecar is as read

	// An absence is proved by a filter that finds none.
	noneLive       // the column has no live cell
	noOtherTop     // no live cell but the one at stored has the highest timestamp
	noOtherLive    // no live cell is anywhere but where one was read
	noRivalAt      // no version is at stored but the one that was read, if any
	noOtherWritten // no live version written in [start, end) is anywhere but where it was read

	unchanged // only a marker can prove it
)

func (k factKind) isPresence() bool { return k <= sameSidecar }

func (c *Column) rely(f fact) {
	f.column = c
	if n := len(c.row.facts); n == 0 || c.row.facts[n-1] != f {
		c.row.facts = append(c.row.facts, f)
	}
}

// relyOnNewest records that the plan depends on which version is the newest.
func (c *Column) relyOnNewest(value bool) {
	newest, live := first(c.read, c.order)
	switch {
	case !live && !c.Family.IsManaged() && len(c.Expired) > 0:
		// A presence, because no marker can turn an absence into one here.
		c.rely(fact{kind: isTop, stored: c.Expired[0].Stored})
	case !live:
		c.rely(fact{kind: noneLive})
	case c.Family.ByWriteTime():
		c.rely(fact{kind: noOtherWritten, start: newest.Written})
		if !c.row.absencesOnly {
			c.rely(fact{kind: unchanged})
		}
	case c.row.absencesOnly:
		c.rely(fact{kind: noOtherTop, stored: newest.Stored})
	default:
		c.rely(fact{kind: isTop, stored: newest.Stored, value: value})
	}
}

// relyOnVersion records that the plan copies v.
func (c *Column) relyOnVersion(v Version) {
	kind := isThere
	if c.Family.Versions == btformat.KeepLatest {
		kind = isTop
	}
	c.rely(fact{kind: kind, stored: v.Stored, value: true})
	if v.sidecar != nil {
		c.rely(fact{kind: sameSidecar, stored: v.Stored})
	}
}

// relyOnSlot records that the plan overwrites or deletes what is at stored.
func (c *Column) relyOnSlot(stored bigtable.Timestamp) {
	if stored >= c.firstLive {
		c.rely(fact{kind: noRivalAt, stored: stored})
	}
}

// RelyOnAll records that the plan depends on all that is live in the column,
// which must have been read whole. Its family must be one that AlwaysUnmarks.
func (c *Column) RelyOnAll() {
	switch versions := c.inOrder(c.read); {
	case len(versions) == 0:
		c.rely(fact{kind: noneLive})
	case len(versions) == 1 && c.Family.Versions == btformat.KeepLatest:
		c.relyOnVersion(versions[0])
	default:
		c.rely(fact{kind: unchanged})
	}
}

// simplify turns absences into presences where it can, since a guard that has
// both needs markers. A timestamp above a column's highest is free while that
// one stays highest; and one that the plan vacates is covered by its version.
func simplify(facts []fact) []fact {
	if len(facts) == 1 {
		return facts
	}
	type slot struct {
		column *Column
		stored bigtable.Timestamp
	}
	present := map[slot]bool{}
	copied := map[*Column]bool{}
	for _, f := range facts {
		if f.kind.isPresence() {
			present[slot{f.column, f.stored}], copied[f.column] = true, true
		}
	}
	var simple []fact
	seen := map[fact]bool{}
	for _, f := range facts {
		if c := f.column; f.kind == noRivalAt && copied[c] {
			top, _ := first(c.read, byStored)
			if present[slot{c, f.stored}] || c.Family.Versions == btformat.KeepLatest {
				continue
			} else if f.stored > top.Stored {
				f = fact{column: c, kind: isTop, stored: top.Stored}
			}
		}
		if !seen[f] {
			seen[f], simple = true, append(simple, f)
			f.value = false // which it implies
			seen[f] = true
		}
	}
	return simple
}

// filter returns the column that proves f, and the test to apply to its cells.
// marked tells that the column's marker is checked too.
func (f fact) filter(marked bool) (column, test btfilter.Filter) {
	c := f.column
	v, wasRead := c.read[f.stored]
	var value btfilter.Filter
	if f.value {
		value = sameValue(v.Value, marked)
	}
	switch f.kind {
	case isTop:
		return c.cells(), btfilter.Chain(newestOnly, at(f.stored), value)
	case isThere:
		return c.cells(), btfilter.Chain(at(f.stored), value)
	case sameSidecar:
		return c.sidecars(), btfilter.Chain(at(f.stored), btfilter.Value(v.sidecar))
	case noneLive:
		return c.cells(), btfilter.Times(c.firstLive, 0)
	case noOtherTop:
		return c.cells(), btfilter.Chain(newestOnly, c.liveExcept([]bigtable.Timestamp{f.stored}))
	case noOtherLive:
		return c.cells(), c.liveExcept(slices.Collect(maps.Keys(c.read)))
	case noOtherWritten:
		return c.sidecars(), btfilter.Chain(c.liveExcept(c.readWrittenIn(f.start, f.end)), btformat.WrittenIn(f.start, f.end))
	}
	switch {
	case !wasRead:
		return c.cells(), at(f.stored)
	case v.sidecar == nil:
		return c.sidecars(), at(f.stored)
	default:
		return c.sidecars(), btfilter.Chain(at(f.stored), btfilter.NotValue(v.sidecar))
	}
}

func (c *Column) cells() btfilter.Filter { return btfilter.Column(c.Family.Name, c.qualifier) }

func (c *Column) sidecars() btfilter.Filter {
	return btfilter.Column(c.Family.Name, []byte(btformat.SidecarPrefix+c.Qualifier))
}

var newestOnly = btfilter.Latest(1)

func at(stored bigtable.Timestamp) btfilter.Filter {
	return btfilter.Times(stored, btformat.Next(stored))
}

// isLarge is spelled in parts because RE2 counts to 1000.
var isLarge = btfilter.ValueRegex("(?s)" + strings.Repeat(".{1000}", btformat.LargeValue/1000) + ".*")

// sameValue tests a cell's value. Beside a marker, a large value need only be
// large still: a rival that wrote another large one removed the marker.
func sameValue(value []byte, marked bool) btfilter.Filter {
	if marked && len(value) >= btformat.LargeValue {
		return isLarge
	}
	return btfilter.Value(value)
}

// readWrittenIn returns where the read found sidecars that btformat.WrittenIn passes.
func (c *Column) readWrittenIn(start, end bigtable.Timestamp) []bigtable.Timestamp {
	from, to := btformat.WriteTimeBounds(start, end)
	return slices.DeleteFunc(slices.Collect(maps.Keys(c.read)), func(stored bigtable.Timestamp) bool {
		sidecar := c.read[stored].sidecar
		return bytes.Compare(sidecar, from) < 0 || to != nil && bytes.Compare(sidecar, to) >= 0
	})
}

// liveExcept passes live cells at any timestamp but those given.
func (c *Column) liveExcept(taken []bigtable.Timestamp) btfilter.Filter {
	slices.Sort(taken)
	var gaps []btfilter.Filter
	start := c.firstLive
	for _, stored := range taken {
		if stored > start {
			gaps = append(gaps, btfilter.Times(start, stored))
		}
		start = btformat.Next(stored)
	}
	return btfilter.Interleave(append(gaps, btfilter.Times(start, 0))...)
}
