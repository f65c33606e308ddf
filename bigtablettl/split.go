package bigtablettl

import (
	"slices"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// A split is the stages of a filter that speaks write time, sorted by where
// they can run. The server knows only stored time and stored order.
type split struct {
	shared []btfilter.Filter // for the server, on cells and sidecars alike
	pushed []btfilter.Filter // for the server, on cells alone
	rest   []btfilter.Filter // for the client, once write times are restored

	restKinds btfilter.Kinds
	// times and values are stages of rest that some cell of a row must pass, if
	// the row is to be in the result.
	times, values []btfilter.Filter
}

const (
	byRow    = btfilter.ByRowKey | btfilter.BySample
	byColumn = btfilter.ByFamily | btfilter.ByColumn
	byOrder  = btfilter.ByVersion | btfilter.Limits | btfilter.Skips
	// byCell are the kinds that judge each cell alone, and change no value.
	byCell = byColumn | btfilter.ByRowKey | btfilter.ByValue | btfilter.ByTime | btfilter.Interleaves
)

func (c *call) split(caller btfilter.Filter, reach btfilter.Set) (split, error) {
	var s split
	var before btfilter.Kinds
	for _, stage := range btfilter.Stages(nil, caller) {
		k := btfilter.KindsOf(stage)
		needsWriteTime := k.Has(btfilter.ByTime) && c.index.TimeReach(stage).Meets(reach.And(c.sidecar)) ||
			k.Has(byOrder) && reach.Meets(c.byWriteTime)
		switch {
		case k.Has(btfilter.Unknown):
			return s, refusal.Errorf("%w: family %q: a sink, or a filter newer than this library, cannot be applied by write time; use bigtablettl.StoredTime",
				expiry.ErrUnsupported, c.first(reach.And(c.sidecar)))
		case k.Only(byRow), k == btfilter.ByFamily && !before.Has(btfilter.AcrossColumns):
			s.shared = append(s.shared, stage)
		case !needsWriteTime && canOvertake(k, s.restKinds):
			s.pushed = append(s.pushed, stage)
		default:
			s.rest, s.restKinds = append(s.rest, stage), s.restKinds|k
			if k == btfilter.ByTime {
				s.times = append(s.times, stage)
			} else if k == btfilter.ByValue && !before.Has(btfilter.Strips) {
				s.values = append(s.values, stage)
			}
		}
		before |= k
	}
	return s, nil
}

// canOvertake reports whether a stage gives the same result if it runs before
// the earlier stages, which are of the kinds given.
func canOvertake(stage, earlier btfilter.Kinds) bool {
	switch {
	case earlier == 0:
		return true
	case stage == btfilter.Strips:
		return !earlier.Has(btfilter.ByValue)
	case stage.Only(byColumn):
		return !earlier.Has(btfilter.AcrossColumns)
	default:
		return stage.Only(byCell) && earlier.Only(byCell|btfilter.Labels)
	}
}

// cells returns the pushed stages as a filter that passes no sidecar. Leading
// column filters stay first, where the server can seek by them.
func (s *split) cells() btfilter.Filter {
	n := 0
	for n < len(s.pushed) && btfilter.KindsOf(s.pushed[n]).Only(byColumn) {
		n++
	}
	return btfilter.Chain(slices.Insert(slices.Clone(s.pushed), n, btformat.NoSidecars)...)
}

// withSidecars offers filters that each bring the cells that the pushed stages
// pass, and their sidecars, from most selective to shortest. It reports whether
// one was accepted.
func (s *split) withSidecars(scan bool, accept func(btfilter.Filter) bool) bool {
	offer := func(f btfilter.Filter) bool { return accept(btfilter.Chain(append(slices.Clip(s.shared), f)...)) }
	named, alike := s.alike()
	if !alike {
		columns := btfilter.PrefixedColumns(btformat.SidecarPrefix, btfilter.Chain(s.pushed...))
		named = btfilter.Interleave(s.cells(), btfilter.Chain(columns, btformat.OnlySidecars))
	}
	return scan && offer(s.gate(named)) || offer(named) || offer(btfilter.Interleave(s.cells(), btformat.OnlySidecars))
}

// alike returns the pushed stages as one chain for cells and sidecars, which is
// cheaper than a branch for each. That serves for named columns and latest-N.
func (s *split) alike() (btfilter.Filter, bool) {
	stages := slices.Clone(s.pushed)
	for i, stage := range stages {
		if stage.GetCellsPerColumnLimitFilter() > 0 {
			continue
		}
		var ok bool
		if stages[i], ok = btfilter.OrPrefixed(btformat.SidecarPrefix, stage); !ok {
			return nil, false
		}
	}
	return btfilter.Chain(stages...), true
}

// gate keeps a selective scan from sending the sidecars, or the cells, of rows
// that cannot be in the result. It is safe though a condition is not atomic: a
// row is dropped by one state of it, or sent whole from another.
func (s *split) gate(f btfilter.Filter) btfilter.Filter {
	pushed := btfilter.KindsOf(btfilter.Chain(s.pushed...))
	if (pushed.Has(btfilter.ByValue|btfilter.Skips|btfilter.Conditional) || len(s.values) > 0) && !pushed.Has(btfilter.BySample) {
		f = btfilter.If(btfilter.Chain(s.cells(), btfilter.Chain(s.values...)), f)
	}
	if len(s.times) > 0 {
		if start, end := btfilter.TimeBounds(s.times[0].GetTimestampRangeFilter()); start >= 0 && (end == 0 || end > start) {
			// A cell with no sidecar is stored at its write time.
			f = btfilter.If(btfilter.Interleave(btfilter.Chain(btformat.OnlySidecars, btformat.WrittenIn(start, end)), s.times[0]), f)
		}
	}
	return f
}
