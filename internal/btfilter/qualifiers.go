package btfilter

import (
	"bytes"

	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
)

// Qualifiers returns the qualifiers of all the columns that can make a
// difference to f's output. It returns false unless f names them one by one.
func Qualifiers(f Filter) ([]string, bool) {
	switch kind := f.GetFilter().(type) {
	case *btpb.RowFilter_BlockAllFilter:
		return nil, true
	case *btpb.RowFilter_ColumnQualifierRegexFilter:
		return literals(string(kind.ColumnQualifierRegexFilter))
	case *btpb.RowFilter_ColumnRangeFilter:
		start, end := columnBounds(kind.ColumnRangeFilter)
		return []string{string(start)}, bytes.Equal(after(start), end)
	case *btpb.RowFilter_Chain_:
		for _, stage := range members(f) {
			if names, ok := Qualifiers(stage); ok || KindsOf(stage).Has(AcrossColumns) {
				return names, ok
			}
		}
		return nil, false
	case *btpb.RowFilter_Interleave_, *btpb.RowFilter_Condition_:
		var all []string
		for _, sub := range members(f) {
			names, ok := Qualifiers(sub)
			if !ok {
				return nil, false
			}
			all = append(all, names...)
		}
		return all, true
	default:
		return nil, false
	}
}

// PrefixedColumns returns a filter that passes the column prefix+q for each
// column q of which f can pass a cell, and perhaps others. Nil is all columns.
func PrefixedColumns(prefix string, f Filter) Filter {
	subs := members(f)
	switch kind := f.GetFilter().(type) {
	case *btpb.RowFilter_BlockAllFilter, *btpb.RowFilter_FamilyNameRegexFilter, *btpb.RowFilter_RowKeyRegexFilter:
		return f
	case *btpb.RowFilter_ColumnQualifierRegexFilter:
		return QualifierRegex(Prefixed(prefix, string(kind.ColumnQualifierRegexFilter)))
	case *btpb.RowFilter_ColumnRangeFilter:
		return prefixedRange(prefix, kind.ColumnRangeFilter)
	case *btpb.RowFilter_Condition_:
		subs = branches(kind.Condition)
	case *btpb.RowFilter_Chain_, *btpb.RowFilter_Interleave_:
	default:
		return nil
	}
	prefixed := make([]Filter, len(subs))
	for i, sub := range subs {
		if prefixed[i] = PrefixedColumns(prefix, sub); prefixed[i] == nil && f.GetChain() == nil {
			return nil
		}
	}
	if f.GetChain() != nil {
		return Chain(prefixed...)
	}
	return Interleave(prefixed...)
}

// OrPrefixed returns a filter that passes exactly the columns q and prefix+q, for
// each q that f passes. It returns false unless f is a regex with no repeats,
// groups or assertions.
func OrPrefixed(prefix string, f Filter) (Filter, bool) {
	pattern := f.GetColumnQualifierRegexFilter()
	if len(pattern) == 0 || bytes.ContainsAny(pattern, `^\*+{(`) {
		return nil, false
	}
	return QualifierRegex("(" + Quote(prefix) + ")?(" + string(pattern) + ")"), true
}

func prefixedRange(prefix string, r *btpb.ColumnRange) Filter {
	start, end := columnBounds(r)
	prefixed := &btpb.ColumnRange{
		FamilyName:     r.GetFamilyName(),
		StartQualifier: &btpb.ColumnRange_StartQualifierClosed{StartQualifierClosed: append([]byte(prefix), start...)},
	}
	if end != nil {
		prefixed.EndQualifier = &btpb.ColumnRange_EndQualifierOpen{EndQualifierOpen: append([]byte(prefix), end...)}
	}
	return ColumnRange(prefixed)
}

// columnBounds returns r as [start, end). A nil end is no end.
func columnBounds(r *btpb.ColumnRange) (start, end []byte) {
	start = r.GetStartQualifierClosed()
	if q, ok := r.GetStartQualifier().(*btpb.ColumnRange_StartQualifierOpen); ok {
		start = after(q.StartQualifierOpen)
	}
	switch q := r.GetEndQualifier().(type) {
	case *btpb.ColumnRange_EndQualifierOpen:
		end = append([]byte{}, q.EndQualifierOpen...)
	case *btpb.ColumnRange_EndQualifierClosed:
		end = after(q.EndQualifierClosed)
	}
	return start, end
}

// valueBounds returns r as [start, end). A nil end is no end.
func valueBounds(r *btpb.ValueRange) (start, end []byte) {
	start = r.GetStartValueClosed()
	if v, ok := r.GetStartValue().(*btpb.ValueRange_StartValueOpen); ok {
		start = after(v.StartValueOpen)
	}
	switch v := r.GetEndValue().(type) {
	case *btpb.ValueRange_EndValueOpen:
		end = append([]byte{}, v.EndValueOpen...)
	case *btpb.ValueRange_EndValueClosed:
		end = after(v.EndValueClosed)
	}
	return start, end
}

// after returns the first byte string that sorts after b.
func after(b []byte) []byte { return append(b[:len(b):len(b)], 0) }

// NotValue passes the cells that hold anything but v.
func NotValue(v []byte) Filter { return Interleave(Values(nil, v), Values(after(v), nil)) }
