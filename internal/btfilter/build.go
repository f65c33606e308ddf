// Package btfilter builds, analyses and evaluates Bigtable row filters in their
// wire form. A nil filter passes every cell. Filters are shared freely, so none
// is ever edited.
package btfilter

import (
	"cloud.google.com/go/bigtable"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
)

// Filter is a row filter as it is sent.
type Filter = *btpb.RowFilter

// Filters that take no argument.
var (
	BlockAll   = &btpb.RowFilter{Filter: &btpb.RowFilter_BlockAllFilter{BlockAllFilter: true}}
	StripValue = &btpb.RowFilter{Filter: &btpb.RowFilter_StripValueTransformer{StripValueTransformer: true}}
	passAll    = &btpb.RowFilter{Filter: &btpb.RowFilter_PassAllFilter{PassAllFilter: true}}
)

// Stages appends to dst the filters that f applies one after another.
func Stages(dst []Filter, f Filter) []Filter {
	if chain := f.GetChain(); chain != nil {
		for _, sub := range chain.Filters {
			dst = Stages(dst, sub)
		}
		return dst
	}
	if f.GetFilter() == nil || f.GetPassAllFilter() {
		return dst
	}
	return append(dst, f)
}

// Chain applies filters in turn. Nested chains are flattened, so that chaining
// adds little depth, and the result never has the one member that Bigtable rejects.
func Chain(filters ...Filter) Filter {
	var buf [8]Filter
	stages := buf[:0]
	for _, f := range filters {
		stages = Stages(stages, f)
	}
	switch len(stages) {
	case 0:
		return nil
	case 1:
		return stages[0]
	}
	n := new(struct {
		filter btpb.RowFilter
		kind   btpb.RowFilter_Chain_
		chain  btpb.RowFilter_Chain
		room   [4]Filter
	})
	n.filter.Filter, n.kind.Chain, n.chain.Filters = &n.kind, &n.chain, append(n.room[:0], stages...)
	return &n.filter
}

// Interleave pools the outputs of filters, duplicates included. With no
// filters it passes nothing.
func Interleave(filters ...Filter) Filter {
	var buf [8]Filter
	members := buf[:0]
	for _, f := range filters {
		switch {
		case f == nil:
			members = append(members, passAll)
		case f.GetInterleave() != nil:
			members = append(members, f.GetInterleave().Filters...)
		case f != BlockAll:
			members = append(members, f)
		}
	}
	switch len(members) {
	case 0:
		return BlockAll
	case 1:
		return members[0]
	}
	n := new(struct {
		filter     btpb.RowFilter
		kind       btpb.RowFilter_Interleave_
		interleave btpb.RowFilter_Interleave
		room       [2]Filter
	})
	n.filter.Filter, n.kind.Interleave, n.interleave.Filters = &n.kind, &n.interleave, append(n.room[:0], members...)
	return &n.filter
}

// If applies then to the rows in which predicate finds a cell, and drops the
// others. The server need not run the two on one state of the row.
func If(predicate, then Filter) Filter {
	if then == nil {
		then = passAll
	}
	return &btpb.RowFilter{Filter: &btpb.RowFilter_Condition_{Condition: &btpb.RowFilter_Condition{PredicateFilter: predicate, TrueFilter: then}}}
}

// Times passes cells stamped in [start, end). An end of 0 is no end.
func Times(start, end bigtable.Timestamp) Filter {
	n := new(struct {
		filter btpb.RowFilter
		kind   btpb.RowFilter_TimestampRangeFilter
		times  btpb.TimestampRange
	})
	n.filter.Filter, n.kind.TimestampRangeFilter = &n.kind, &n.times
	n.times.StartTimestampMicros, n.times.EndTimestampMicros = int64(start), int64(end)
	return &n.filter
}

// Latest passes the n cells of each column with the highest timestamps.
func Latest(n int32) Filter {
	return &btpb.RowFilter{Filter: &btpb.RowFilter_CellsPerColumnLimitFilter{CellsPerColumnLimitFilter: n}}
}

// First passes a row's first n cells.
func First(n int32) Filter {
	return &btpb.RowFilter{Filter: &btpb.RowFilter_CellsPerRowLimitFilter{CellsPerRowLimitFilter: n}}
}

// Skip drops a row's first n cells.
func Skip(n int32) Filter {
	if n == 0 {
		return nil
	}
	return &btpb.RowFilter{Filter: &btpb.RowFilter_CellsPerRowOffsetFilter{CellsPerRowOffsetFilter: n}}
}

// Column passes the cells of one column.
func Column(family string, qualifier []byte) Filter {
	n := new(struct {
		filter  btpb.RowFilter
		kind    btpb.RowFilter_ColumnRangeFilter
		columns btpb.ColumnRange
		start   btpb.ColumnRange_StartQualifierClosed
		end     btpb.ColumnRange_EndQualifierClosed
	})
	n.filter.Filter, n.kind.ColumnRangeFilter = &n.kind, &n.columns
	n.columns.FamilyName, n.columns.StartQualifier, n.columns.EndQualifier = family, &n.start, &n.end
	n.start.StartQualifierClosed, n.end.EndQualifierClosed = qualifier, qualifier
	return &n.filter
}

// ColumnRange passes the cells of the columns in r.
func ColumnRange(r *btpb.ColumnRange) Filter {
	return &btpb.RowFilter{Filter: &btpb.RowFilter_ColumnRangeFilter{ColumnRangeFilter: r}}
}

// FamilyRegex passes the families whose whole name matches.
func FamilyRegex(pattern string) Filter {
	return &btpb.RowFilter{Filter: &btpb.RowFilter_FamilyNameRegexFilter{FamilyNameRegexFilter: pattern}}
}

// QualifierRegex passes the columns whose whole qualifier matches.
func QualifierRegex(pattern string) Filter {
	return &btpb.RowFilter{Filter: &btpb.RowFilter_ColumnQualifierRegexFilter{ColumnQualifierRegexFilter: []byte(pattern)}}
}

// ValueRegex passes the cells whose whole value matches.
func ValueRegex(pattern string) Filter {
	return &btpb.RowFilter{Filter: &btpb.RowFilter_ValueRegexFilter{ValueRegexFilter: []byte(pattern)}}
}

// Value passes the cells that hold exactly v.
func Value(v []byte) Filter {
	return valueRange(&btpb.ValueRange{
		StartValue: &btpb.ValueRange_StartValueClosed{StartValueClosed: v},
		EndValue:   &btpb.ValueRange_EndValueClosed{EndValueClosed: v},
	})
}

// Values passes the cells whose value is in [start, end). A nil end is no end.
func Values(start, end []byte) Filter {
	r := &btpb.ValueRange{StartValue: &btpb.ValueRange_StartValueClosed{StartValueClosed: start}}
	if end != nil {
		r.EndValue = &btpb.ValueRange_EndValueOpen{EndValueOpen: end}
	}
	return valueRange(r)
}

func valueRange(r *btpb.ValueRange) Filter {
	return &btpb.RowFilter{Filter: &btpb.RowFilter_ValueRangeFilter{ValueRangeFilter: r}}
}
