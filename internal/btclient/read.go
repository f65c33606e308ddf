package btclient

import (
	"unsafe"

	"cloud.google.com/go/bigtable"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
)

// These mirror the client's interfaces method for method. A method is called
// by its position, so a value seen through its mirror runs the client's code.
type (
	filter interface {
		String() string
		proto() *btpb.RowFilter
	}
	rowSet interface {
		proto() *btpb.RowSet
		retainRowsAfter(string) bigtable.RowSet
		retainRowsBefore(string) bigtable.RowSet
		valid() bool
	}
	readOption interface{ set(*readSettings) }
)

//nolint:unused // the client sets the fields
type readSettings struct {
	req               *btpb.ReadRowsRequest
	fullReadStatsFunc bigtable.FullReadStatsFunc
	numRowsRead       int64
}

// Proto returns f as the client would send it, or nil for nil. The result must
// not be edited.
func Proto(f bigtable.Filter) *btpb.RowFilter {
	if f == nil {
		return nil
	}
	return (*(*filter)(unsafe.Pointer(&f))).proto()
}

// Filter is the inverse of [Proto].
func Filter(f *btpb.RowFilter) bigtable.Filter {
	if f == nil {
		return nil
	}
	return bigtable.InternalRawProtoFilter(f)
}

// ReadOptions is what a list of options asks for.
type ReadOptions struct {
	Filter   *btpb.RowFilter
	Limit    int64 // 0 where there is none, or where the client will not read at all
	Reversed bool
	// Rest is a copy of the list without its filters, with room for two more options.
	Rest []bigtable.ReadOption
}

// ParseReadOptions applies opts as the client does: of several filters or
// limits, the last wins.
func ParseReadOptions(opts []bigtable.ReadOption) ReadOptions {
	o := ReadOptions{Rest: make([]bigtable.ReadOption, 0, len(opts)+2)}
	if len(opts) == 0 {
		return o
	}
	scratch := new(struct {
		settings readSettings
		req      btpb.ReadRowsRequest
	})
	req := &scratch.req
	scratch.settings.req = req
	for i := range opts {
		(*(*readOption)(unsafe.Pointer(&opts[i]))).set(&scratch.settings)
		if req.Filter != nil {
			o.Filter, req.Filter = req.Filter, nil
		} else {
			o.Rest = append(o.Rest, opts[i])
		}
	}
	o.Limit, o.Reversed = max(req.RowsLimit, 0), req.Reversed
	return o
}

// Resume returns the part of rows that a scan has yet to visit after key.
func Resume(rows bigtable.RowSet, key string, reversed bool) bigtable.RowSet {
	if rows == nil {
		rows = bigtable.InfiniteRange("")
	}
	s := *(*rowSet)(unsafe.Pointer(&rows))
	if reversed {
		return s.retainRowsBefore(key)
	}
	return s.retainRowsAfter(key)
}
