package bigtablettl_test

import (
	"math/rand/v2"
	"slices"
	"strings"

	"cloud.google.com/go/bigtable"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// A filterMaker makes random filter trees whose results Bigtable defines.
type filterMaker struct {
	*rand.Rand
	families []string // those that the filter reaches
	times    []bigtable.Timestamp
}

// filter makes a tree that starts by naming its families, unless it is for all.
func (g filterMaker) filter(all bool, first ...bigtable.Filter) bigtable.Filter {
	stages := first
	if !all {
		stages = slices.Insert(stages, 0, bigtable.FamilyFilter(strings.Join(g.families, "|")))
	}
	for range g.IntN(4) {
		if g.IntN(12) == 0 {
			stages = append(stages, bigtable.StripValueFilter())
		} else {
			stages = append(stages, g.tree(2))
		}
	}
	// Copies of a cell come in no set order, so they may differ only at the end.
	switch g.IntN(8) {
	case 0:
		stages = append(stages, bigtable.InterleaveFilters(
			bigtable.ChainFilters(g.tree(1), bigtable.LabelFilter("one")),
			bigtable.ChainFilters(g.tree(1), bigtable.StripValueFilter())))
	case 1:
		stages = append(stages, bigtable.LabelFilter("all"))
	}
	switch len(stages) {
	case 0:
		return nil
	case 1:
		return stages[0]
	}
	return bigtable.ChainFilters(stages...)
}

func (g filterMaker) tree(depth int) bigtable.Filter {
	if depth == 0 || g.IntN(3) > 0 {
		return g.leaf()
	}
	a, b := g.tree(depth-1), g.tree(depth-1)
	switch g.IntN(3) {
	case 0:
		return bigtable.ChainFilters(a, b)
	case 1:
		return bigtable.InterleaveFilters(a, b)
	}
	return bigtable.ConditionFilter(a, pick(g.Rand, b, b, nil), pick(g.Rand, g.tree(depth-1), nil))
}

func (g filterMaker) leaf() bigtable.Filter {
	oneFamily := len(g.families) == 1 // the order of families is not defined
	for {
		switch n := g.IntN(14); {
		case n == 0:
			return bigtable.FamilyFilter(pick(g.Rand, "a", "b", "[ap]", "[^a]", ".*"))
		case n <= 2:
			return bigtable.ColumnFilter(pick(g.Rand, "c", "^c$|^n$", `\xff\xffz`, "(?s).*", `[^c]\C*`, `.*c`, `\bc|`))
		case n == 3:
			return bigtable.ColumnRangeFilter(pick(g.Rand, g.families...), pick(g.Rand, "", "c", "d"), pick(g.Rand, "", "o", "\xff\xffu"))
		case n == 4:
			return pick(g.Rand, bigtable.ValueFilter(`[0-4]\C*`), bigtable.ValueFilter(`\x00\C*`), bigtable.ValueRangeFilter([]byte("3"), nil), bigtable.ValueRangeFilter(nil, []byte("7")))
		case n <= 6:
			return bigtable.LatestNFilter(1 + g.IntN(2))
		case n == 7 && oneFamily:
			return bigtable.CellsPerRowLimitFilter(1 + g.IntN(4))
		case n == 8 && oneFamily:
			return bigtable.CellsPerRowOffsetFilter(g.IntN(3))
		case n == 9 && g.IntN(2) == 0:
			return pick(g.Rand, bigtable.PassAllFilter(), bigtable.BlockAllFilter(), bigtable.RowKeyFilter(".*#[01]"))
		case n >= 10 && len(g.times) > 0:
			return bigtable.TimestampRangeFilterMicros(g.timeRange())
		}
	}
}

// timeRange returns bounds at or just after the timestamps of cells.
func (g filterMaker) timeRange() (start, end bigtable.Timestamp) {
	a, b := pick(g.Rand, g.times...)+pick[bigtable.Timestamp](g.Rand, 0, 1000), pick(g.Rand, g.times...)
	start, end = min(a, b), max(a, b)+1000
	return pick(g.Rand, start, start, 0), pick(g.Rand, end, end-1000*min(1, (end-start)/2000), 0)
}
