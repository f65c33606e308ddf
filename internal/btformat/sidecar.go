package btformat

import (
	"encoding/binary"
	"strings"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/btfilter"
)

// SidecarPrefix goes before a cell's qualifier to make its sidecar's.
const SidecarPrefix = "\xff\xffttl:"

// SidecarSize is the length of a sidecar's value.
const SidecarSize = 9

// Filters that tell sidecars from cells, in any family.
var (
	OnlySidecars = btfilter.QualifierRegex(btfilter.Quote(SidecarPrefix) + "(?s).*")
	NoSidecars   = btfilter.QualifierRegex(btfilter.NotPrefixed(SidecarPrefix))
)

// AppendSidecar appends a sidecar's value to b. byCaller tells that the caller
// chose the lifetime, not the policy.
func AppendSidecar(b []byte, written bigtable.Timestamp, byCaller bool) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(written))
	if byCaller {
		return append(b, 1)
	}
	return append(b, 0)
}

// ParseSidecar is the inverse of [AppendSidecar]. A value of another form is no
// sidecar, and its cell reads as one without.
func ParseSidecar(value []byte) (written bigtable.Timestamp, byCaller, ok bool) {
	if len(value) != SidecarSize || value[0] >= 0x80 || value[8] > 1 {
		return 0, false, false
	}
	return bigtable.Timestamp(binary.BigEndian.Uint64(value)), value[8] == 1, true
}

// CutSidecar returns the qualifier of the cell that a sidecar's qualifier
// belongs to. Any other qualifier it returns as it is, with false.
func CutSidecar(qualifier string) (string, bool) { return strings.CutPrefix(qualifier, SidecarPrefix) }

// WriteTimeBounds returns the sidecar values [from, to) that hold the write
// times [start, end). An end of 0 is no end.
func WriteTimeBounds(start, end bigtable.Timestamp) (from, to []byte) {
	from = binary.BigEndian.AppendUint64(nil, uint64(start))
	if end != 0 {
		to = binary.BigEndian.AppendUint64(nil, uint64(end))
	}
	return from, to
}

// WrittenIn passes the sidecars with write times in [start, end). An end of 0 is no end.
func WrittenIn(start, end bigtable.Timestamp) btfilter.Filter {
	return btfilter.Values(WriteTimeBounds(start, end))
}
