package judge_test

import (
	"testing"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/jobs"
)

const day = 24 * time.Hour

var (
	now   = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	never time.Time
)

func in(days int) time.Time { return now.AddDate(0, 0, days) }

func after(days int) expiry.Lifetime { return expiry.After(time.Duration(days) * day) }

// item was written ten days ago, where the shift is 30 days.
func item(expires time.Time, policy expiry.Lifetime, edits ...func(*judge.Item)) judge.Item {
	it := judge.Item{
		Info:  expiry.Info{Written: in(-10), Expires: expires},
		Today: judge.Today{Policy: policy, Shift: expiry.Shift(30 * day)},
		Bytes: 100, Precision: time.Millisecond,
	}
	for _, edit := range edits {
		edit(&it)
	}
	return it
}

func byCaller(it *judge.Item)  { it.ByCaller = true }
func unwritten(it *judge.Item) { it.Written = time.Time{} }
func ambiguous(it *judge.Item) { it.Written, it.Ambiguous, it.Unstamped = time.Time{}, true, true }
func nameless(it *judge.Item)  { it.Nameless = true }
func noShift(it *judge.Item)   { it.Shift = 0 }

func TestDecide(t *testing.T) {
	type options = jobs.RetimeOptions
	plain, shorten, revive := options{}, options{Shorten: true}, options{Revive: true}
	anything, unshift := options{Shorten: true, Revive: true}, options{Unshift: true, Shorten: true}
	for name, c := range map[string]struct {
		item    judge.Item
		opts    options
		want    judge.Outcome
		expires time.Time
	}{
		"on policy":                 {item(in(5), after(15)), plain, judge.Unchanged, in(5)},
		"within precision":          {item(in(5), expiry.After(15*day+999*time.Microsecond)), plain, judge.Unchanged, in(5)},
		"longer":                    {item(in(5), after(20)), plain, judge.Extended, in(10)},
		"shorter":                   {item(in(5), after(11)), revive, judge.NeedsShorten, in(5)},
		"shorter, allowed":          {item(in(5), after(11)), shorten, judge.Shortened, in(1)},
		"shortened to now":          {item(in(5), after(10)), shorten, judge.Vanished, now},
		"expired":                   {item(now, after(20)), shorten, judge.NeedsRevive, now},
		"expired, revived":          {item(now, after(20)), revive, judge.Revived, in(10)},
		"expired either way":        {item(in(-5), after(7)), anything, judge.Unchanged, in(-5)},
		"caller's":                  {item(in(5), after(11), byCaller), anything, judge.CallerChose, in(5)},
		"caller's, policy never":    {item(in(5), expiry.Never(), byCaller), anything, judge.CallerChose, in(5)},
		"hold outranks caller":      {item(in(5), expiry.Hold(), byCaller), plain, judge.Extended, never},
		"hold needs no write time":  {item(in(5), expiry.Hold(), ambiguous), plain, judge.Extended, never},
		"hold does not revive":      {item(now, expiry.Hold()), shorten, judge.NeedsRevive, now},
		"release":                   {item(never, after(20)), plain, judge.NeedsShorten, never},
		"release, allowed":          {item(never, after(20)), shorten, judge.Shortened, in(10)},
		"instant":                   {item(in(5), expiry.At(in(6)), unwritten), plain, judge.Extended, in(6)},
		"instant as good as never":  {item(never, expiry.At(now.AddDate(2000, 0, 0))), anything, judge.Unchanged, never},
		"zero instant is long past": {item(in(5), expiry.At(time.Time{})), plain, judge.NeedsShorten, in(5)},
		"no write time":             {item(in(5), after(20), unwritten), anything, judge.NoWriteTime, in(5)},
		"maybe shifted":             {item(in(5), after(20), ambiguous), anything, judge.CannotTell, in(5)},
		"maybe shifted, expired":    {item(now, after(20), ambiguous), shorten, judge.Unchanged, now},
		"policy keeps":              {item(in(5), expiry.Keep()), anything, judge.Unchanged, in(5)},
		"no lifetime":               {item(in(5), expiry.Lifetime{}), anything, judge.NoLifetime, in(5)},
		"unshift":                   {item(in(5), after(15), byCaller), unshift, judge.Extended, in(20)},
		"unshift never":             {item(never, expiry.Never()), unshift, judge.Shortened, in(20)},
		"unshift held":              {item(never, expiry.Hold()), unshift, judge.Held, never},
		"unshift nameless":          {item(never, expiry.Lifetime{}, nameless), unshift, judge.NoLifetime, never},
		"unshift with no shift":     {item(in(5), after(15), noShift), unshift, judge.NoLifetime, in(5)},
	} {
		if got, expires := judge.Decide(&c.item, now, &c.opts); got != c.want || !expires.Equal(c.expires) {
			t.Errorf("%s: Decide = %v, %v; want %v, %v", name, got, expires, c.want, c.expires)
		}
	}
}
