package jobs_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

const day = 24 * time.Hour

var (
	now   = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	never time.Time
)

func in(days time.Duration) time.Time { return now.Add(days * day) }

func after(days time.Duration) expiry.Lifetime { return expiry.After(days * day) }

// item was written ten days ago, where the shift is 30 days.
func item(expires time.Time, policy expiry.Lifetime, edits ...func(*jobs.Item)) jobs.Item {
	it := jobs.Item{
		Info:  expiry.Info{Written: in(-10), Expires: expires},
		Today: jobs.Today{Policy: policy, Shift: expiry.Shift(30 * day)},
		Bytes: 100, Precision: time.Millisecond,
	}
	for _, edit := range edits {
		edit(&it)
	}
	return it
}

func byCaller(it *jobs.Item)  { it.ByCaller = true }
func unwritten(it *jobs.Item) { it.Written = time.Time{} }
func ambiguous(it *jobs.Item) { it.Written, it.Ambiguous, it.Unstamped = time.Time{}, true, true }
func nameless(it *jobs.Item)  { it.Nameless = true }
func noShift(it *jobs.Item)   { it.Shift = 0 }

func TestDecide(t *testing.T) {
	type options = jobs.RetimeOptions
	plain, shorten, revive := options{}, options{Shorten: true}, options{Revive: true}
	anything, unshift := options{Shorten: true, Revive: true}, options{Unshift: true, Shorten: true}
	for name, c := range map[string]struct {
		item    jobs.Item
		opts    options
		want    jobs.Outcome
		expires time.Time
	}{
		"on policy":                 {item(in(5), after(15)), plain, jobs.Unchanged, in(5)},
		"within precision":          {item(in(5), expiry.After(15*day+999*time.Microsecond)), plain, jobs.Unchanged, in(5)},
		"longer":                    {item(in(5), after(20)), plain, jobs.Extended, in(10)},
		"shorter":                   {item(in(5), after(11)), revive, jobs.NeedsShorten, in(5)},
		"shorter, allowed":          {item(in(5), after(11)), shorten, jobs.Shortened, in(1)},
		"shortened to now":          {item(in(5), after(10)), shorten, jobs.Vanished, now},
		"expired":                   {item(now, after(20)), shorten, jobs.NeedsRevive, now},
		"expired, revived":          {item(now, after(20)), revive, jobs.Revived, in(10)},
		"expired either way":        {item(in(-5), after(7)), anything, jobs.Unchanged, in(-5)},
		"caller's":                  {item(in(5), after(11), byCaller), anything, jobs.CallerChose, in(5)},
		"caller's, policy never":    {item(in(5), expiry.Never(), byCaller), anything, jobs.CallerChose, in(5)},
		"hold outranks caller":      {item(in(5), expiry.Hold(), byCaller), plain, jobs.Extended, never},
		"hold needs no write time":  {item(in(5), expiry.Hold(), ambiguous), plain, jobs.Extended, never},
		"hold does not revive":      {item(now, expiry.Hold()), shorten, jobs.NeedsRevive, now},
		"release":                   {item(never, after(20)), plain, jobs.NeedsShorten, never},
		"release, allowed":          {item(never, after(20)), shorten, jobs.Shortened, in(10)},
		"instant":                   {item(in(5), expiry.At(in(6)), unwritten), plain, jobs.Extended, in(6)},
		"instant as good as never":  {item(never, expiry.At(now.AddDate(2000, 0, 0))), anything, jobs.Unchanged, never},
		"zero instant is long past": {item(in(5), expiry.At(time.Time{})), plain, jobs.NeedsShorten, in(5)},
		"no write time":             {item(in(5), after(20), unwritten), anything, jobs.NoWriteTime, in(5)},
		"maybe shifted":             {item(in(5), after(20), ambiguous), anything, jobs.CannotTell, in(5)},
		"maybe shifted, expired":    {item(now, after(20), ambiguous), shorten, jobs.Unchanged, now},
		"policy keeps":              {item(in(5), expiry.Keep()), anything, jobs.Unchanged, in(5)},
		"no lifetime":               {item(in(5), expiry.Lifetime{}), anything, jobs.NoLifetime, in(5)},
		"unshift":                   {item(in(5), after(15), byCaller), unshift, jobs.Extended, in(20)},
		"unshift never":             {item(never, expiry.Never()), unshift, jobs.Shortened, in(20)},
		"unshift held":              {item(never, expiry.Hold()), unshift, jobs.Held, never},
		"unshift nameless":          {item(never, expiry.Lifetime{}, nameless), unshift, jobs.NoLifetime, never},
		"unshift with no shift":     {item(in(5), after(15), noShift), unshift, jobs.NoLifetime, in(5)},
	} {
		if got, expires := jobs.Decide(&c.item, now, &c.opts); got != c.want || !expires.Equal(c.expires) {
			t.Errorf("%s: Decide = %v, %v; want %v, %v", name, got, expires, c.want, c.expires)
		}
	}
}

func TestAsk(t *testing.T) {
	ctx := expiry.WithLifetime(expiry.WithCustomer(t.Context(), "acme"), after(1))
	policy := expiry.PerCustomer{Customers: map[string]expiry.Lifetime{"acme": after(2)}}
	shift := expiry.Shift(3 * day)
	for name, c := range map[string]struct {
		rule     expiry.Rule
		customer string
		want     jobs.Today
	}{
		"policy":              {expiry.Rule{Policy: policy}, "acme", jobs.Today{Policy: after(2)}},
		"shift":               {expiry.Rule{Policy: policy, Shift: shift}, "other", jobs.Today{Policy: after(3), Shift: shift}},
		"nothing":             {expiry.Rule{}, "", jobs.Today{}},
		"source names nobody": {expiry.Rule{Policy: after(2), NeedsCustomer: true}, "", jobs.Today{Nameless: true}},
		"no source":           {expiry.Rule{Policy: policy}, "", jobs.Today{Nameless: true}},
	} {
		if got, err := jobs.Ask(ctx, c.rule, expiry.Target{Customer: c.customer}); got != c.want || err != nil {
			t.Errorf("%s: Ask = %+v, %v; want %+v", name, got, err, c.want)
		}
	}
	down := errors.New("down")
	failing := expiry.PolicyFunc(func(context.Context, expiry.Target) (expiry.Lifetime, error) { return after(1), down })
	if _, err := jobs.Ask(ctx, expiry.Rule{Policy: failing}, expiry.Target{}); !errors.Is(err, down) {
		t.Errorf("Ask = %v, want the policy's error", err)
	}
}
