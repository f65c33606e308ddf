package bigtablettl

import (
	"math"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/expiry"
)

func FuzzExpires(f *testing.F) {
	for _, n := range []int64{0, 1, -1, 1e6, 3.6e12, 1.9e12, math.MaxInt64, math.MinInt64, -9.3e15, -9_300_000_000_001_000} {
		f.Add(n)
	}
	f.Fuzz(func(t *testing.T, n int64) {
		d, instant := time.Duration(n), time.UnixMilli(n)
		for l, want := range map[expiry.Lifetime]expiry.Lifetime{
			expiry.After(d):    expiry.After(max(d, 0).Truncate(time.Millisecond)),
			expiry.At(instant): expiry.At(time.UnixMilli(min(max(n, 0), lastInstant))),
			expiry.Hold():      expiry.Never(),
			expiry.Keep():      expiry.Keep(),
			{}:                 {},
		} {
			ts := Expires(l)
			if got, ok := lifetimeIn(ts.TruncateToMilliseconds()); !ok || got != want || ts >= -9.3e15 {
				t.Errorf("%v became %d, and then %v, %v", l, ts, got, ok)
			}
		}
		if l, ok := lifetimeIn(bigtable.Timestamp(n)); ok && Expires(l) != bigtable.Timestamp(n) {
			t.Errorf("%d reads as %v, which is %d", n, l, Expires(l))
		}
		if l, ok := lifetimeIn(bigtable.Time(instant)); ok {
			t.Errorf("the time %v reads as %v", instant, l)
		}
	})
}
