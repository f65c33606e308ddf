// Package judge decides what the jobs of either database make of one stored cell
// or row, and counts it. It does no I/O but for asking the policy.
package judge

import (
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

// An Item is a stored cell or row.
type Item struct {
	expiry.Info
	Today
	Bytes int64
	// Precision is what the database truncates an expiry to. Zero is exact.
	Precision time.Duration
	// Unstamped is set where the item bears no mark of the wrapper.
	Unstamped bool
	// Ambiguous is set where the stored timestamp may or may not be the write
	// time. Written is then zero.
	Ambiguous bool
	// ByCaller is set where it is recorded that the caller chose the lifetime.
	ByCaller bool
}

// Count adds the item, as it is at now, to a report.
func (it *Item) Count(t *jobs.Tally, now time.Time) {
	t.Bytes += it.Bytes
	if expiry.Compare(it.Written, t.OldestWrite) < 0 { // an unknown time sorts last
		t.OldestWrite = it.Written
	}
	if it.Unstamped {
		t.Unstamped++
	}
	if it.Policy.IsHold() {
		t.Held++
		if !it.Expires.IsZero() {
			t.HeldExpiring++
		}
	}
	if it.Expired(now) {
		t.Expired++
		t.ExpiredBytes += it.Bytes
		return
	}
	t.Live++
	t.Expiring.Add(it.Expires, now)
	if it.overPolicy(now) {
		t.OverPolicy++
	}
}

func (it Item) overPolicy(now time.Time) bool {
	if it.Written.IsZero() {
		it.Written = now // the latest that it can be
	}
	limit, ok := it.expiryUnder(it.Policy)
	return ok && expiry.Compare(it.Expires, limit) > 0
}

// expiryUnder returns the item's expiry under l, or false if that is not known.
func (it *Item) expiryUnder(l expiry.Lifetime) (time.Time, bool) {
	if l.IsNever() {
		return time.Time{}, true
	}
	if _, relative := l.Duration(); relative && it.Written.IsZero() {
		return time.Time{}, false
	}
	expires, ok := l.Expiry(it.Written)
	return expiry.Shift(0).Expiry(expires.Truncate(it.Precision)), ok
}
