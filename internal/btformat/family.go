// Package btformat is the stored format of Bigtable cells: their timestamps,
// their sidecars, and the markers that guard a column. docs/bigtable-format.md
// is its specification, and later releases must read all that it writes.
package btformat

import (
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/readfilter"
)

// Versions is what a column holds. The values are those of bigtablettl.Versions.
type Versions int

// The kinds of column.
const (
	Unmanaged Versions = iota // the family is not configured
	KeepLatest
	KeepAll
	KeepPerExpiry
)

// Millisecond is the grain of stored timestamps.
const Millisecond bigtable.Timestamp = 1000

// neverAfter is how long after its write time a cell that never expires is
// stamped to expire, in seconds. It is too long for a time.Duration.
const neverAfter = 365_250 * 24 * 60 * 60

// A Family is how one column family is stored.
type Family struct {
	Name      string
	Versions  Versions
	Shift     expiry.Shift // zero for expiry timestamps; if unmanaged, the GC rule's max age
	Sidecar   bool
	Aggregate bool
	Ageless   bool // unmanaged, and a column's newest cell is kept at any age
}

// Managed returns a configured family. maxAge is zero for expiry timestamps.
func Managed(name string, maxAge time.Duration, versions Versions, sidecar, aggregate bool) *Family {
	return &Family{Name: name, Versions: versions, Shift: expiry.Shift(maxAge), Sidecar: sidecar || versions == KeepAll, Aggregate: aggregate}
}

// Plain returns a family that is not configured.
func Plain(name string, rule readfilter.Rule) *Family {
	maxAge, ok := rule.MaxAge()
	return &Family{Name: name, Shift: expiry.Shift(maxAge), Ageless: !ok}
}

// IsManaged reports whether the family is configured.
func (f *Family) IsManaged() bool { return f.Versions != Unmanaged }

// ByWriteTime reports whether a column's versions are read in an order other
// than the stored one.
func (f *Family) ByWriteTime() bool { return f.Sidecar && f.Versions != KeepLatest }

// FirstLive returns the lowest stored timestamp that is live at now.
func (f *Family) FirstLive(now time.Time) bigtable.Timestamp {
	if f.Ageless {
		return 0
	}
	return readfilter.FirstLive(now, time.Duration(f.Shift))
}

// Stored returns the timestamp for a cell that expires at the given time, or
// never if that is zero. It rounds down, so no cell outlives its expiry.
func (f *Family) Stored(expires time.Time, written bigtable.Timestamp) bigtable.Timestamp {
	if expires.IsZero() {
		expires = time.Unix(int64(written)/1e6+neverAfter, int64(written)%1e6*1e3)
	}
	return Stamp(f.Shift.Stored(expires))
}

// Expiry returns when a cell expires, or the zero time for never.
func (f *Family) Expiry(stored bigtable.Timestamp) time.Time {
	if f.Ageless {
		return time.Time{}
	}
	return f.Shift.Expiry(Time(stored))
}

// Info describes a cell. recorded tells whether written came from a sidecar.
func (f *Family) Info(stored, written bigtable.Timestamp, recorded bool) expiry.Info {
	info := expiry.Info{Expires: f.Expiry(stored)}
	switch {
	case recorded:
		info.Written = Time(written)
	case f.StampsAreWriteTimes():
		info.Written = Time(stored)
	}
	return info
}

// StampsAreWriteTimes reports whether a cell with no sidecar was written at its timestamp.
func (f *Family) StampsAreWriteTimes() bool { return !f.IsManaged() || f.Sidecar && f.Shift > 0 }

// Stamp is bigtable.Time in whole milliseconds, without the overflow after 2262.
func Stamp(t time.Time) bigtable.Timestamp { return bigtable.Timestamp(t.UnixMilli()) * Millisecond }

// Time returns ts in UTC.
func Time(ts bigtable.Timestamp) time.Time { return time.UnixMicro(int64(ts)).UTC() }

// Next returns the end of the range that holds just ts. Only a table of
// microsecond granularity has timestamps, or accepts bounds, between milliseconds.
func Next(ts bigtable.Timestamp) bigtable.Timestamp {
	if ts%Millisecond != 0 {
		return ts + 1
	}
	return ts + Millisecond
}
