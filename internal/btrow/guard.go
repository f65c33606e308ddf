package btrow

import (
	"errors"
	"slices"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// A guard is the predicate of a conditional write, and the outcome that means "go".
//
// A predicate tells only whether a filter finds any cell. That proves any number
// of absences: none is found. With a count it proves any number of presences.
// To prove both at once takes a condition filter, which Bigtable does not promise
// to judge atomically; so there, and where the filter would be too long, markers
// stand in.
type guard struct {
	predicate btfilter.Filter
	onMatch   bool
}

// ErrAbsentColumn is why a plan cannot be guarded that relies on a column of an
// unmanaged family being absent, and on other cells being present.
var ErrAbsentColumn = errors.New("an absent column of an unconfigured family cannot be guarded beside live ones")

// maxFacts is more than fit in a filter. It spares building one that cannot.
const maxFacts = 1024

// directGuard proves facts, and that when matches or that unless does not.
func directGuard(facts []fact, when, unless btfilter.Filter) (guard, bool) {
	if len(facts) > maxFacts {
		return guard{}, false
	}
	var presences, absences []btfilter.Filter
	if when != nil {
		presences = append(presences, btfilter.Chain(when, btfilter.First(1)))
	}
	if unless != nil {
		absences = append(absences, unless)
	}
	for _, f := range facts {
		switch {
		case f.kind == unchanged:
			return guard{}, false
		case f.kind.isPresence():
			presences = append(presences, btfilter.Chain(f.filter(false)))
		default:
			absences = append(absences, btfilter.Chain(f.filter(false)))
		}
	}
	g := guard{predicate: btfilter.Interleave(absences...)}
	if len(presences) > 0 {
		g = allOf(presences, len(presences))
	}
	return g, (len(presences) == 0 || len(absences) == 0) && btfilter.Fits(g.predicate)
}

// markedGuard proves facts, and that when matches, given markers that were
// planted in the facts' managed columns before the read.
func markedGuard(facts []fact, when btfilter.Filter, m *markers) (guard, error) {
	terms := []btfilter.Filter{m.filter()}
	if when != nil {
		terms = append(terms, btfilter.Chain(when, btfilter.First(1)))
	}
	for _, f := range facts {
		family := f.column.Family
		if family.AlwaysUnmarks() {
			continue
		}
		column, test := f.filter(family.IsManaged())
		if !f.kind.isPresence() {
			if !family.IsManaged() {
				return guard{}, ErrAbsentColumn
			}
			// The marker lies below every live cell, so it is on top only if the test finds none.
			test = btfilter.Chain(btfilter.Interleave(test, at(m.stored)), newestOnly, at(m.stored))
		}
		if terms = append(terms, btfilter.Chain(column, test)); len(terms) > maxFacts {
			return guard{}, errTooLong
		}
	}
	g := allOf(terms, len(terms)-1+len(m.columns))
	if !btfilter.Fits(g.predicate) {
		return guard{}, errTooLong
	}
	return g, nil
}

// allOf matches if the terms, which can find at most n cells, find that many.
func allOf(terms []btfilter.Filter, n int) guard {
	return guard{btfilter.Chain(btfilter.Interleave(terms...), btfilter.Skip(int32(n-1))), true}
}

// toMark returns the columns that markedGuard needs marked.
func toMark(facts []fact) []*Column {
	var columns []*Column
	seen := map[*Column]bool{}
	for _, f := range facts {
		if !seen[f.column] && f.column.Family.IsManaged() {
			seen[f.column], columns = true, append(columns, f.column)
		}
	}
	return columns
}

func anyAggregate(columns []*Column) bool {
	return slices.ContainsFunc(columns, func(c *Column) bool { return c.Family.Aggregate })
}

var errTooLong = refusal.Errorf("%w: the cells that this call must find unchanged do not fit in one predicate; split it into calls on fewer columns, or give their family a sidecar",
	expiry.ErrUnsupported)

var errAggregateGuard = refusal.Errorf("%w: Keep on an aggregate family cannot be guarded beside these other writes; send it alone", expiry.ErrUnsupported)
