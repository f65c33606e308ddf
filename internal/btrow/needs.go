package btrow

import (
	"cmp"
	"math"
	"slices"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
)

// Needs gathers what plans must know of their rows, and makes the one filter
// that reads it. The zero value needs nothing.
type Needs struct {
	nearby          columnSet // the versions in these spans, without values
	stored, written []span
	newest          columnSet // the highest cell, live or not
	whole           columnSet // that, and all live versions
	values          bool
	trims           bool // a bounded delete has come, which may uncover any version
}

// A span is the timestamps [start, end).
type span struct{ start, end bigtable.Timestamp }

const noEnd bigtable.Timestamp = math.MaxInt64

// Ops adds what [Row.Apply] needs.
func (n *Needs) Ops(ops []Op) {
	for i := range ops {
		n.trims = n.trims || ops[i].trims()
		switch op, qualifier := &ops[i], btclient.Qualifier(ops[i].Qualifier); {
		case op.blind():
		case op.Kind == DeleteWritten:
			n.nearby.add(op.Family, qualifier)
			n.written = addSpan(n.written, span{op.Start, cmp.Or(op.End, noEnd)})
		case op.Keep:
			n.Newest(op.Family, qualifier, op.Family.Versions == btformat.KeepAll)
		default:
			n.nearby.add(op.Family, qualifier)
			n.stored = addSpan(n.stored, span{max(op.Stored-maxDisplacement, 0), btformat.Next(op.Stored)})
			n.written = addSpan(n.written, span{op.Written, btformat.Next(op.Written)})
		}
	}
}

// addSpan appends s unless it is among the last few, as in a bulk call it mostly is.
func addSpan(spans []span, s span) []span {
	const few = 8
	if slices.Contains(spans[max(len(spans)-few, 0):], s) {
		return spans
	}
	return append(spans, s)
}

// Newest adds what it takes to find a column's newest version.
func (n *Needs) Newest(f *btformat.Family, qualifier string, value bool) {
	if n.values = n.values || value; f.ByWriteTime() || n.trims {
		n.whole.add(f, qualifier)
	} else {
		n.newest.add(f, qualifier)
	}
}

// Whole adds all of a column's live versions, with their values.
func (n *Needs) Whole(f *btformat.Family, qualifier string) {
	n.values = true
	n.whole.add(f, qualifier)
}

// Filter returns a filter that reads at least what is needed at now, or nil if
// nothing is.
func (n *Needs) Filter(now time.Time) btfilter.Filter {
	if len(n.nearby)+len(n.newest)+len(n.whole) == 0 {
		return nil
	}
	if f := n.filter(now, true); btfilter.Fits(f) {
		return f
	}
	return n.filter(now, false)
}

func (n *Needs) filter(now time.Time, byName bool) btfilter.Filter {
	var strip btfilter.Filter
	if !n.values {
		strip = btfilter.StripValue
	}
	var parts []btfilter.Filter
	read := func(columns columnSet, cells, sidecars btfilter.Filter) {
		parts = append(parts, btfilter.Chain(columns.filter("", byName), cells))
		if columns = columns.withSidecars(); len(columns) > 0 {
			parts = append(parts, btfilter.Chain(columns.filter(btformat.SidecarPrefix, byName), sidecars))
		}
	}
	if len(n.nearby) > 0 {
		// A cell with no sidecar is stored at its write time.
		times := spanFilter(slices.Concat(n.stored, n.written), btfilter.Times)
		read(n.nearby, btfilter.Chain(times, btfilter.StripValue), btfilter.Interleave(times, spanFilter(n.written, btformat.WrittenIn)))
	}
	if len(n.newest) > 0 {
		read(n.newest, btfilter.Chain(newestOnly, strip), nil)
	}
	if len(n.whole) > 0 {
		live := btfilter.Times(n.whole.firstLive(now), 0)
		read(n.whole, btfilter.Interleave(btfilter.Chain(live, strip), btfilter.Chain(newestOnly, btfilter.StripValue)), live)
	}
	return btfilter.Interleave(parts...)
}

// spanFilter covers the spans with a few disjoint ranges, by closing the
// narrowest gaps between them.
func spanFilter(spans []span, filter func(start, end bigtable.Timestamp) btfilter.Filter) btfilter.Filter {
	const maxRanges = 32
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	spans = merge(spans, 0)
	for gap := maxDisplacement; len(spans) > maxRanges; gap *= 2 {
		spans = merge(spans, gap)
	}
	ranges := make([]btfilter.Filter, len(spans))
	for i, s := range spans {
		ranges[i] = filter(s.start, s.end%noEnd)
	}
	return btfilter.Interleave(ranges...)
}

func merge(sorted []span, gap bigtable.Timestamp) []span {
	var merged []span
	for _, s := range sorted {
		if last := len(merged) - 1; last >= 0 && s.start-gap <= merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// A columnSet maps columns to their families.
type columnSet map[columnID]*btformat.Family

func (s *columnSet) add(f *btformat.Family, qualifier string) {
	if *s == nil {
		*s = columnSet{}
	}
	(*s)[columnID{f.Name, qualifier}] = f
}

func (s columnSet) withSidecars() columnSet {
	var some columnSet
	for id, f := range s {
		if f.Sidecar {
			some.add(f, id.qualifier)
		}
	}
	return some
}

func (s columnSet) firstLive(now time.Time) bigtable.Timestamp {
	lowest := noEnd
	for _, f := range s {
		lowest = min(lowest, f.FirstLive(now))
	}
	return lowest
}

// filter passes at least the columns whose qualifiers are prefix and one of the set's.
func (s columnSet) filter(prefix string, byName bool) btfilter.Filter {
	const maxListed = 8
	if byName && len(s) <= maxListed {
		listed := make([]btfilter.Filter, 0, maxListed)
		for id := range s {
			listed = append(listed, btfilter.Column(id.family, []byte(prefix+id.qualifier)))
		}
		return btfilter.Interleave(listed...)
	}
	var families, qualifiers []string
	for id := range s {
		families, qualifiers = append(families, id.family), append(qualifiers, prefix+id.qualifier)
	}
	columns := btformat.OnlySidecars
	switch {
	case byName:
		columns = btfilter.QualifierRegex(btfilter.OneOf(distinct(qualifiers)))
	case prefix == "":
		columns = btformat.NoSidecars
	}
	return btfilter.Chain(btfilter.FamilyRegex(btfilter.OneOf(distinct(families))), columns)
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
