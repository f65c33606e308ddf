package btfilter

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"

	"cloud.google.com/go/bigtable"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A Cell is a read item, with where it is stored. Filters judge the item.
type Cell struct {
	bigtable.ReadItem
	Stored   bigtable.Timestamp
	Recorded bool // a sidecar gave the item's timestamp
}

// Family returns the name of the cell's family.
func (c *Cell) Family() string { return c.Column[:strings.IndexByte(c.Column, ':')] }

// Qualifier returns the cell's column qualifier.
func (c *Cell) Qualifier() string { return c.Column[strings.IndexByte(c.Column, ':')+1:] }

// Sort puts cells in the order of a row: by column, then newest first.
func Sort(cells []Cell) {
	slices.SortStableFunc(cells, func(a, b Cell) int {
		return cmp.Or(strings.Compare(a.Column, b.Column), cmp.Compare(b.Timestamp, a.Timestamp))
	})
}

// A Func applies a filter to the sorted cells of one row, which it may overwrite.
type Func func([]Cell) []Cell

// Compile returns a function that does in the client what f does in the
// server. It rejects what the server would, with the same code.
func Compile(f Filter) (Func, error) {
	switch kind := f.GetFilter().(type) {
	case nil, *btpb.RowFilter_PassAllFilter:
		return func(cells []Cell) []Cell { return cells }, nil
	case *btpb.RowFilter_BlockAllFilter:
		return func(cells []Cell) []Cell { return cells[:0] }, nil
	case *btpb.RowFilter_Chain_:
		return compileMembers(f, chain)
	case *btpb.RowFilter_Interleave_:
		return compileMembers(f, interleave)
	case *btpb.RowFilter_Condition_:
		return compileMembers(f, condition)
	case *btpb.RowFilter_RowKeyRegexFilter:
		return matchText(string(kind.RowKeyRegexFilter), func(c *Cell) string { return c.Row })
	case *btpb.RowFilter_FamilyNameRegexFilter:
		return matchText(kind.FamilyNameRegexFilter, (*Cell).Family)
	case *btpb.RowFilter_ColumnQualifierRegexFilter:
		return matchText(string(kind.ColumnQualifierRegexFilter), (*Cell).Qualifier)
	case *btpb.RowFilter_ValueRegexFilter:
		re, err := compile(string(kind.ValueRegexFilter))
		return keep(func(c *Cell) bool { return re.Match(c.Value) }), require(err == nil, "a value regex does not compile")
	case *btpb.RowFilter_ColumnRangeFilter:
		start, end := columnBounds(kind.ColumnRangeFilter)
		return keep(func(c *Cell) bool {
			return c.Family() == kind.ColumnRangeFilter.GetFamilyName() && within([]byte(c.Qualifier()), start, end)
		}), nil
	case *btpb.RowFilter_ValueRangeFilter:
		start, end := valueBounds(kind.ValueRangeFilter)
		return keep(func(c *Cell) bool { return within(c.Value, start, end) }), nil
	case *btpb.RowFilter_TimestampRangeFilter:
		start, end := TimeBounds(kind.TimestampRangeFilter)
		return keep(func(c *Cell) bool { return c.Timestamp >= start && (end == 0 || c.Timestamp < end) }), nil
	case *btpb.RowFilter_CellsPerColumnLimitFilter:
		n := int(kind.CellsPerColumnLimitFilter)
		return latest(n), require(n > 0, "a limit on cells per column must be positive")
	case *btpb.RowFilter_CellsPerRowLimitFilter:
		n := int(kind.CellsPerRowLimitFilter)
		return func(cells []Cell) []Cell { return cells[:min(n, len(cells))] }, require(n > 0, "a limit on cells per row must be positive")
	case *btpb.RowFilter_CellsPerRowOffsetFilter:
		n := int(kind.CellsPerRowOffsetFilter)
		return func(cells []Cell) []Cell { return cells[min(n, len(cells)):] }, require(n >= 0, "a cell offset must not be negative")
	case *btpb.RowFilter_RowSampleFilter:
		p := kind.RowSampleFilter
		return sample(p), require(p > 0 && p < 1, "a row sample must be between 0 and 1")
	case *btpb.RowFilter_StripValueTransformer:
		return keep(func(c *Cell) bool { c.Value = nil; return true }), nil
	case *btpb.RowFilter_ApplyLabelTransformer:
		return keep(func(c *Cell) bool { c.Labels = []string{kind.ApplyLabelTransformer}; return true }), nil
	default:
		return nil, require(false, "it is of an unknown kind")
	}
}

// TimeBounds returns r as [start, end). An end of 0 is no end.
func TimeBounds(r *btpb.TimestampRange) (start, end bigtable.Timestamp) {
	return bigtable.Timestamp(r.GetStartTimestampMicros()), bigtable.Timestamp(r.GetEndTimestampMicros())
}

func require(ok bool, problem string) error {
	if ok {
		return nil
	}
	return status.Error(codes.InvalidArgument, "cloudttl: invalid filter: "+problem)
}

func within(b, start, end []byte) bool {
	return bytes.Compare(b, start) >= 0 && (end == nil || bytes.Compare(b, end) < 0)
}

func keep(pass func(*Cell) bool) Func {
	return func(cells []Cell) []Cell {
		kept := cells[:0]
		for i := range cells {
			if pass(&cells[i]) {
				kept = append(kept, cells[i])
			}
		}
		return kept
	}
}

func matchText(pattern string, text func(*Cell) string) (Func, error) {
	re, err := compile(pattern)
	return keep(func(c *Cell) bool { return re.MatchString(text(c)) }), require(err == nil, "a regex does not compile")
}

func latest(n int) Func {
	return func(cells []Cell) []Cell {
		column, rank := "", 0
		return keep(func(c *Cell) bool {
			if c.Column != column {
				column, rank = c.Column, 0
			}
			rank++
			return rank <= n
		})(cells)
	}
}

func sample(p float64) Func {
	return func(cells []Cell) []Cell {
		if rand.Float64() < p {
			return cells
		}
		return cells[:0]
	}
}

func compileMembers(f Filter, combine func([]Func, []Cell) []Cell) (Func, error) {
	var funcs []Func
	for _, sub := range members(f) {
		fn, err := Compile(sub)
		if err != nil {
			return nil, err
		}
		funcs = append(funcs, fn)
	}
	return func(cells []Cell) []Cell { return combine(funcs, cells) }, nil
}

func chain(stages []Func, cells []Cell) []Cell {
	for _, stage := range stages {
		cells = stage(cells)
	}
	return cells
}

func interleave(branches []Func, cells []Cell) []Cell {
	var pooled []Cell
	for _, branch := range branches {
		pooled = append(pooled, branch(slices.Clone(cells))...)
	}
	Sort(pooled)
	return pooled
}

func condition(parts []Func, cells []Cell) []Cell {
	if len(parts[0](slices.Clone(cells))) > 0 {
		return parts[1](cells)
	}
	return parts[2](cells)
}
