package btfilter

import (
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
)

// Kinds is a set of the things that a filter does.
type Kinds uint16

// The things that a filter can do.
const (
	ByRowKey    Kinds = 1 << iota
	BySample          // passes whole rows at random
	ByFamily          // block-all counts here too
	ByColumn          // by qualifier, or by a range of them
	ByTime            // by timestamp
	ByValue           // by value
	ByVersion         // by a cell's position in its column
	Limits            // passes a row's first cells
	Skips             // drops a row's first cells
	Strips            // empties values
	Labels            // labels cells
	Interleaves       // pools branches
	Conditional       // picks a branch
	Unknown           // a sink, or a filter newer than this code

	// AcrossColumns are the kinds by which a cell in one column can decide
	// what is passed of another.
	AcrossColumns = Limits | Skips | Conditional | Unknown
)

// Has reports whether k and other have a kind in common.
func (k Kinds) Has(other Kinds) bool { return k&other != 0 }

// Only reports whether k has no kind outside other.
func (k Kinds) Only(other Kinds) bool { return k&^other == 0 }

// KindsOf returns all that f and the filters inside it do.
func KindsOf(f Filter) Kinds {
	k := ownKind(f)
	for _, sub := range members(f) {
		k |= KindsOf(sub)
	}
	return k
}

func ownKind(f Filter) Kinds {
	switch f.GetFilter().(type) {
	case nil, *btpb.RowFilter_PassAllFilter, *btpb.RowFilter_Chain_:
		return 0
	case *btpb.RowFilter_RowKeyRegexFilter:
		return ByRowKey
	case *btpb.RowFilter_RowSampleFilter:
		return BySample
	case *btpb.RowFilter_FamilyNameRegexFilter, *btpb.RowFilter_BlockAllFilter:
		return ByFamily
	case *btpb.RowFilter_ColumnQualifierRegexFilter, *btpb.RowFilter_ColumnRangeFilter:
		return ByColumn
	case *btpb.RowFilter_TimestampRangeFilter:
		return ByTime
	case *btpb.RowFilter_ValueRegexFilter, *btpb.RowFilter_ValueRangeFilter:
		return ByValue
	case *btpb.RowFilter_CellsPerColumnLimitFilter:
		return ByVersion
	case *btpb.RowFilter_CellsPerRowLimitFilter:
		return Limits
	case *btpb.RowFilter_CellsPerRowOffsetFilter:
		return Skips
	case *btpb.RowFilter_StripValueTransformer:
		return Strips
	case *btpb.RowFilter_ApplyLabelTransformer:
		return Labels
	case *btpb.RowFilter_Interleave_:
		return Interleaves
	case *btpb.RowFilter_Condition_:
		return Conditional
	default:
		return Unknown
	}
}

// members returns the filters directly inside f.
func members(f Filter) []Filter {
	switch f := f.GetFilter().(type) {
	case *btpb.RowFilter_Chain_:
		return f.Chain.GetFilters()
	case *btpb.RowFilter_Interleave_:
		return f.Interleave.GetFilters()
	case *btpb.RowFilter_Condition_:
		return append([]Filter{f.Condition.GetPredicateFilter()}, branches(f.Condition)...)
	default:
		return nil
	}
}

// branches returns a condition's true and false filters. A missing one passes nothing.
func branches(c *btpb.RowFilter_Condition) []Filter {
	both := []Filter{c.GetTrueFilter(), c.GetFalseFilter()}
	for i, f := range both {
		if f == nil {
			both[i] = BlockAll
		}
	}
	return both
}
