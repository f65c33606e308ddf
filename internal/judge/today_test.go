package judge_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/internal/judge"
)

// watched returns a policy that follows a file, with a default of two days.
func watched(t *testing.T, customers string) expiry.Policy {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ttl.yaml")
	if err := os.WriteFile(path, []byte("policies: {p: {default: 2d, "+customers+"}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	w, err := config.Watch(t.Context(), path, config.WatchOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	policy, err := config.NamedPolicy(w, "p")
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestAsk(t *testing.T) {
	ctx := expiry.WithLifetime(expiry.WithCustomer(t.Context(), "acme"), after(1))
	policy := expiry.PerCustomer{Customers: map[string]expiry.Lifetime{"acme": after(2)}}
	shift := expiry.Shift(3 * day)
	cache, err := expiry.NewCache(func(context.Context, string) (expiry.Lifetime, error) { return after(2), nil }, expiry.CacheOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		rule     expiry.Rule
		customer string
		want     judge.Today
	}{
		"policy":               {expiry.Rule{Policy: policy}, "acme", judge.Today{Policy: after(2)}},
		"shift":                {expiry.Rule{Policy: policy, Shift: shift}, "other", judge.Today{Policy: after(3), Shift: shift}},
		"nothing":              {expiry.Rule{}, "", judge.Today{}},
		"source names nobody":  {expiry.Rule{Policy: after(2), NeedsCustomer: true}, "", judge.Today{Nameless: true}},
		"no source":            {expiry.Rule{Policy: policy}, "", judge.Today{Nameless: true}},
		"no source, pointer":   {expiry.Rule{Policy: &policy}, "", judge.Today{Nameless: true}},
		"no source, cache":     {expiry.Rule{Policy: cache}, "", judge.Today{Nameless: true}},
		"no source, watched":   {expiry.Rule{Policy: watched(t, "customers: {umbrella: hold}")}, "", judge.Today{Nameless: true}},
		"one for all, watched": {expiry.Rule{Policy: watched(t, "")}, "", judge.Today{Policy: after(2)}},
	} {
		if got, err := judge.Ask(ctx, c.rule, expiry.Target{Customer: c.customer}); got != c.want || err != nil {
			t.Errorf("%s: Ask = %+v, %v; want %+v", name, got, err, c.want)
		}
	}
	down := errors.New("down")
	failing := expiry.PolicyFunc(func(context.Context, expiry.Target) (expiry.Lifetime, error) { return after(1), down })
	if _, err := judge.Ask(ctx, expiry.Rule{Policy: failing}, expiry.Target{}); !errors.Is(err, down) {
		t.Errorf("Ask = %v, want the policy's error", err)
	}
}
