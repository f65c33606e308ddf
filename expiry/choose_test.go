package expiry_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
)

var (
	now   = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)
	never time.Time
)

func TestChoose(t *testing.T) {
	type lifetime = expiry.Lifetime
	var none lifetime
	a, b, c, keep := expiry.After(1), expiry.After(2), expiry.After(3), expiry.Keep()
	for _, tc := range []struct {
		own, context, policy lifetime
		shift                expiry.Shift
		want                 expiry.Choice
	}{
		{a, b, expiry.Hold(), 4, expiry.Choice{Lifetime: expiry.Hold(), Source: expiry.FromHold}},
		{keep, b, expiry.Hold(), 4, expiry.Choice{Lifetime: expiry.Hold(), Source: expiry.FromHold}},
		{a, expiry.Hold(), expiry.Never(), 4, expiry.Choice{Lifetime: a, Source: expiry.FromData}},
		{a, keep, c, 4, expiry.Choice{Lifetime: a, Source: expiry.FromData}},
		{none, b, c, 4, expiry.Choice{Lifetime: b, Source: expiry.FromContext}},
		{none, none, c, 4, expiry.Choice{Lifetime: c, Source: expiry.FromPolicy}},
		{none, none, none, 4, expiry.Choice{Lifetime: expiry.After(4), Source: expiry.FromShift}},
		{keep, none, c, 4, expiry.Choice{Lifetime: c, Source: expiry.FromPolicy, Keep: true}},
		{none, none, keep, 0, expiry.Choice{Keep: true}},
	} {
		rule := expiry.Rule{Policy: tc.policy, Shift: tc.shift}
		if got, err := rule.Choose(t.Context(), expiry.Scope{Lifetime: tc.context}, expiry.Target{}, tc.own); err != nil || got != tc.want {
			t.Errorf("%v: got %v, %v", tc, got, err)
		}
	}
}

func TestChooseRefuses(t *testing.T) {
	failing := expiry.PolicyFunc(func(context.Context, expiry.Target) (expiry.Lifetime, error) { return expiry.Never(), context.Canceled })
	for name, tc := range map[string]struct {
		rule expiry.Rule
		own  expiry.Lifetime
	}{
		"nothing":      {},
		"policy fails": {expiry.Rule{Policy: failing, Shift: 1}, expiry.Never()},
		"no customer":  {expiry.Rule{NeedsCustomer: true, Shift: 1}, expiry.Never()},
	} {
		if _, err := tc.rule.Choose(t.Context(), expiry.Scope{}, expiry.Target{}, tc.own); !errors.Is(err, expiry.ErrNoLifetime) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestChoiceExpiry(t *testing.T) {
	written := now.Add(-time.Hour)
	for l, want := range map[expiry.Lifetime]struct {
		expires time.Time
		err     error
	}{
		expiry.After(time.Hour + 1):       {now.Add(1), nil},
		expiry.After(math.MaxInt64):       {written.Add(math.MaxInt64), nil},
		expiry.At(now.AddDate(870, 0, 0)): {now.AddDate(870, 0, 0), nil},
		expiry.At(now.AddDate(871, 0, 0)): {never, nil},
		expiry.Hold():                     {never, nil},
		expiry.After(time.Hour):           {never, expiry.ErrAlreadyExpired},
		expiry.At(time.Time{}):            {never, expiry.ErrAlreadyExpired},
		{}:                                {never, expiry.ErrNoLifetime},
	} {
		if got, err := (expiry.Choice{Lifetime: l}).Expiry(written, now); !got.Equal(want.expires) || !errors.Is(err, want.err) {
			t.Errorf("%v: got %v, %v", l, got, err)
		}
	}
}

func TestShift(t *testing.T) {
	shift := expiry.Shift(48 * time.Hour)
	if got := shift.Stored(now); !got.Equal(now.AddDate(0, 0, -2)) || !shift.Expiry(got).Equal(now) {
		t.Errorf("stored as %v, which expires at %v", got, shift.Expiry(got))
	}
	if info := (expiry.Info{Expires: expiry.Shift(0).Expiry(time.Time{})}); !info.Expired(now) {
		t.Error("the year 1 reads as never")
	}
	if info := (expiry.Info{Expires: now}); !info.Expired(now) || info.Expired(now.Add(-1)) || (expiry.Info{}).Expired(now) {
		t.Error("data must expire at its expiry, and not before")
	}
}

func TestInnermostLifetimeWins(t *testing.T) {
	a, b, c := expiry.After(1), expiry.After(2), expiry.After(3)
	outer := expiry.WithLifetime(expiry.WithLifetime(expiry.WithCustomer(t.Context(), "acme"), a), b, "T", "U", "V")
	sibling := expiry.WithLifetime(outer, c, "T")
	_ = expiry.WithLifetime(outer, a, "T")
	for i, tc := range []struct{ got, want expiry.Lifetime }{
		{expiry.ScopeOf(outer, "T").Lifetime, b},
		{expiry.ScopeOf(outer, "t").Lifetime, a},
		{expiry.ScopeOfFold(outer, "t").Lifetime, b},
		{expiry.ScopeOf(sibling, "T").Lifetime, c},
		{expiry.ScopeOf(sibling, "U").Lifetime, b},
		{expiry.ScopeOf(expiry.WithLifetime(outer, c), "T").Lifetime, c},
		{expiry.ScopeOf(expiry.WithLifetime(outer, expiry.Lifetime{}, "T"), "T").Lifetime, expiry.Lifetime{}},
	} {
		if tc.got != tc.want {
			t.Errorf("case %d: got %v, want %v", i, tc.got, tc.want)
		}
	}
	if s := expiry.ScopeOf(expiry.IncludeExpired(sibling), "T"); s.Customer != "acme" || !s.IncludeExpired || s.Lifetime != c {
		t.Errorf("the scope is %v", s)
	}
}

func TestShouldTouch(t *testing.T) {
	soon, late := now.Add(time.Minute), now.Add(time.Hour)
	for i, tc := range []struct {
		current, next time.Time
		option        expiry.TouchOption
		want          bool
	}{
		{soon, soon, expiry.TouchOption{}, false},
		{never, never, expiry.TouchOption{}, false},
		{late, soon, expiry.TouchOption{}, true},
		{late, never, expiry.ExtendOnly(), true},
		{never, late, expiry.ExtendOnly(), false},
		{never, late, expiry.ShortenOnly(), true},
		{soon, late, expiry.ShortenOnly(), false},
		{soon, late, expiry.IfRemainingBelow(time.Minute), false},
		{soon, late, expiry.IfRemainingBelow(time.Minute + 1), true},
		{never, late, expiry.IfRemainingBelow(math.MaxInt64), false},
	} {
		if got := expiry.ShouldTouch(now, tc.current, tc.next, tc.option); got != tc.want {
			t.Errorf("case %d: got %v", i, got)
		}
	}
}
