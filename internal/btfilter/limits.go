package btfilter

import (
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/protobuf/proto"
)

// The service's limits on a filter. No emulator enforces them.
const (
	MaxBytes = 20480
	MaxDepth = 20
)

// Fits reports whether f is within the service's limits.
func Fits(f Filter) bool {
	atMost, depth := measure(f)
	return depth <= MaxDepth && (atMost <= MaxBytes || proto.Size(f) <= MaxBytes)
}

// measure returns a bound on f's size, much sooner than proto.Size would, and its depth.
func measure(f Filter) (atMost, depth int) {
	const framing = 32 // a filter's tags, lengths and numbers
	switch kind := f.GetFilter().(type) {
	case *btpb.RowFilter_Chain_, *btpb.RowFilter_Interleave_, *btpb.RowFilter_Condition_:
		for _, sub := range members(f) {
			size, deep := measure(sub)
			atMost, depth = atMost+size, max(depth, deep)
		}
	case *btpb.RowFilter_TimestampRangeFilter, *btpb.RowFilter_CellsPerColumnLimitFilter, *btpb.RowFilter_StripValueTransformer:
	case *btpb.RowFilter_FamilyNameRegexFilter:
		atMost = len(kind.FamilyNameRegexFilter)
	case *btpb.RowFilter_ColumnQualifierRegexFilter:
		atMost = len(kind.ColumnQualifierRegexFilter)
	case *btpb.RowFilter_ColumnRangeFilter:
		r := kind.ColumnRangeFilter
		atMost = len(r.GetFamilyName()) + len(r.GetStartQualifierClosed()) + len(r.GetStartQualifierOpen()) + len(r.GetEndQualifierClosed()) + len(r.GetEndQualifierOpen())
	case *btpb.RowFilter_ValueRangeFilter:
		r := kind.ValueRangeFilter
		atMost = len(r.GetStartValueClosed()) + len(r.GetStartValueOpen()) + len(r.GetEndValueClosed()) + len(r.GetEndValueOpen())
	default:
		atMost = proto.Size(f)
	}
	return atMost + framing, depth + 1
}
