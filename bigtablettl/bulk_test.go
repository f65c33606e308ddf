package bigtablettl_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
)

// Neighbours in a bulk call share work, so each here differs from the last in one thing.
func TestBulkStoresWhatSingleWritesWould(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		f := x.f
		f.Policy = expiry.PerCustomer{Default: expiry.After(time.Hour), Customers: map[string]expiry.Lifetime{"held": expiry.Hold()}}
		cfg := bigtablettl.Config{Customer: customerOf, Families: families{"f": f, "g": f}}
		dropColumn := bigtable.NewMutation()
		dropColumn.DeleteCellsInColumn("g", "d")
		muts := []*bigtable.Mutation{
			set("f:c", at(0), "v"), set("f:c", at(0), "v"), set("f:c", at(0), "v"), set("f:c", at(0), "w"),
			set("f:c", after(time.Hour), "w"), set("f:c", after(day), "w"), set("f:c", at(-time.Second), "w"),
			set("g:c", at(-time.Second), "w"), set("g:d", at(-time.Second), "w"), dropColumn, set("g:d", at(0), "w"),
		}
		keys := numbered("usual#%02d", len(muts))
		keys[1] = "held#01"
		single, bulk := newFixture(t, cfg, nil), newFixture(t, cfg, nil)
		for i, key := range keys {
			single.put(key, "g:d", at(-time.Minute), "earlier")
			bulk.put(key, "g:d", at(-time.Minute), "earlier")
			x.must(single.Apply(x.ctx, key, muts[i]))
		}
		errs, err := bulk.ApplyBulk(x.ctx, keys, muts)
		x.must(errors.Join(append(errs, err)...))
		equal(t, "stored cells", bulk.scan(bulk.bare), single.scan(single.bare))
	})
}

func TestPolicyIsAskedForEachColumn(t *testing.T) {
	t.Parallel()
	f := modeNamed("expiry,latest")
	f.Policy = expiry.PolicyFunc(func(_ context.Context, target expiry.Target) (expiry.Lifetime, error) {
		return expiry.After(time.Duration(len(target.Column)) * time.Minute), nil
	})
	x := newFixture(t, bigtablettl.Config{Families: families{"f": f}}, nil)
	m := set("f:a", at(0), "")
	m.Set("f", "bb", at(0), nil)
	errs, err := x.ApplyBulk(x.ctx, []string{"r", "s"}, []*bigtable.Mutation{m, set("f:ccc", at(0), "")})
	x.must(errors.Join(append(errs, err)...))
	for i, column := range []string{"f:a", "f:bb", "f:ccc"} {
		x.wantExpiry("rrs"[i:i+1], column, time.Duration(i+1)*time.Minute)
	}
}
