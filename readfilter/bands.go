package readfilter

import (
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btfilter"
)

// FirstLive returns the lowest timestamp that is not yet maxAge old at now. It
// is in whole milliseconds, as Bigtable requires of a filter's bounds.
func FirstLive(now time.Time, maxAge time.Duration) bigtable.Timestamp {
	return bigtable.Timestamp(max(expiry.Shift(maxAge).Cutoff(now).UnixMilli()+1, 0) * 1000)
}

// filter shows what the rule keeps at now. Each step is one band of time, and
// the bands are disjoint, so no cell comes twice.
func (r Rule) filter(now time.Time) btfilter.Filter {
	var (
		buf      [4]btfilter.Filter
		bands    = buf[:0]
		versions = allVersions
		end      bigtable.Timestamp // of the current band; the first has none
	)
	for _, s := range r.steps {
		if s.age != anyAge {
			start := FirstLive(now, s.age)
			if start == 0 {
				break // no cell is that old
			}
			if start != end {
				bands = append(bands, band(start, end, versions))
			}
			end = start
		}
		versions = s.versions
	}
	if versions > 0 {
		bands = append(bands, band(0, end, versions))
	}
	if len(bands) == 1 {
		return bands[0]
	}
	return btfilter.Interleave(bands...)
}

func band(start, end bigtable.Timestamp, versions int32) btfilter.Filter {
	var times, latest btfilter.Filter
	if start != 0 || end != 0 {
		times = btfilter.Times(start, end)
	}
	if versions != allVersions {
		latest = btfilter.Latest(versions)
	}
	if end == 0 {
		return btfilter.Chain(times, latest) // a leading range lets tiered storage skip the cold tier
	}
	return btfilter.Chain(latest, times) // newer cells count toward the versions
}
