package expiry

import "time"

// A Shift is the age at which the database collects data: a Bigtable family's
// max age under the Offset strategy, or a Spanner deletion policy's interval.
// It is zero where the stored timestamp is the expiry itself.
type Shift time.Duration

// Stored returns the timestamp to store for an expiry.
func (s Shift) Stored(expires time.Time) time.Time { return expires.Add(-time.Duration(s)) }

// Cutoff returns the latest stored timestamp that is expired at now.
func (s Shift) Cutoff(now time.Time) time.Time { return s.Stored(now) }

// Expiry returns the expiry that a stored timestamp stands for. It returns the
// zero time, which means never, for any expiry after the year 2900.
func (s Shift) Expiry(stored time.Time) time.Time {
	expires := stored.Add(time.Duration(s))
	if isNever(expires) {
		return time.Time{}
	}
	if expires.IsZero() {
		return expires.Add(time.Nanosecond) // long past, which must not read as never
	}
	return expires
}

var firstNever = time.Date(2901, time.January, 1, 0, 0, 0, 0, time.UTC)

func isNever(expires time.Time) bool { return !expires.Before(firstNever) }

// Info is what is known about the life of a cell or a row.
type Info struct {
	Written time.Time // zero where it is not recorded
	Expires time.Time // zero for never
}

// Expired reports whether the data is expired at now.
func (i Info) Expired(now time.Time) bool { return !i.Expires.IsZero() && !now.Before(i.Expires) }
