package bigtablettl_test

import (
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
)

func inColumn(more ...bigtable.Filter) bigtable.Filter {
	return bigtable.ChainFilters(append([]bigtable.Filter{bigtable.FamilyFilter("f"), bigtable.ColumnFilter("c")}, more...)...)
}

func TestPutIfAbsentOverExpiredCells(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:other", bigtable.ServerTime, "old")
		x.clock.Advance(time.Hour)
		x.wantStored("old")
		// Conditions ignore IncludeExpired, which is for reads.
		x.ctx = expiry.IncludeExpired(x.ctx)
		equal(t, "matched", x.applyIf("r", nil, nil, set("f:c", bigtable.ServerTime, "first")), false)
		x.ctx = t.Context()
		equal(t, "matched", x.applyIf("r", nil, nil, set("f:c", bigtable.ServerTime, "second")), true)
		x.wantVisible("first")
		x.wantExpiry("r", "f:c", 2*time.Hour)
	})
}

func TestPutIfAbsentLosesToARival(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.before(bigtableemu.CheckAndMutateRow, func() { x.put("r", "f:c", at(-time.Second), "rival") })
		equal(t, "matched", x.applyIf("r", inColumn(), nil, set("f:c", bigtable.ServerTime, "mine")), true)
		x.wantStored("rival")
	})
}

func TestConditionDoesNotSeeAReplacedValue(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:c", after(day), "v1")
		x.put("r", "f:c", after(time.Minute), "v2")
		equal(t, "matched", x.applyIf("r", bigtable.ValueFilter("v1"), set("f:c", at(0), "true"), set("f:c", at(0), "false")), false)
		x.wantVisible("false")
	}, "latest")
}

func TestStillTheVersionThatIRead(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		if !x.f.Sidecar {
			x.ctx = bigtablettl.StoredTime(x.ctx)
		}
		unchanged := func() bigtable.Filter {
			item := x.scan(x.Table)[0]
			x.clock.Advance(time.Second)
			return inColumn(bigtable.LatestNFilter(1), bigtable.TimestampRangeFilterMicros(item.Timestamp, item.Timestamp+1000))
		}
		x.put("r", "f:c", bigtable.ServerTime, "1")
		equal(t, "matched", x.applyIf("r", unchanged(), set("f:c", bigtable.ServerTime, "2"), nil), true)

		stale := unchanged()
		x.before(bigtableemu.CheckAndMutateRow, func() { x.put("r", "f:c", bigtable.ServerTime, "2") })
		equal(t, "matched", x.applyIf("r", stale, set("f:c", bigtable.ServerTime, "lost update"), nil), false)
		equal(t, "newest", valuesOf(x.scan(x.Table))[0], "2")
	})
}

func TestPredicateThatCannotBeJudged(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		recent := bigtable.TimestampRangeFilterMicros(at(-time.Minute), 0)
		wantError(t, x.Apply(x.ctx, "r", bigtable.NewCondMutation(recent, nil, set("f:c", at(0), "v"))), expiry.ErrUnsupported, `"f"`, "StoredTime")
		huge := bigtable.ValueFilter(strings.Repeat("x", 20_470))
		wantError(t, x.Apply(x.ctx, "r", bigtable.NewCondMutation(huge, nil, set("f:c", at(0), "v"))), expiry.ErrUnsupported, "20480")
		x.wantNothingStored()
	})
}

func TestKeepInABranchThatIsNotTaken(t *testing.T) {
	x := newFixture(t, bigtablettl.Config{Families: families{"f": {Strategy: bigtablettl.ExpiryTimestamp, Versions: bigtablettl.KeepLatest}}}, nil)
	update := set("f:c", bigtablettl.Expires(expiry.Keep()), "updated")
	equal(t, "matched", x.applyIf("r", inColumn(), update, nil), false)
	x.put("r", "f:c", after(time.Minute), "v")
	x.clock.Advance(time.Second)
	equal(t, "matched", x.applyIf("r", inColumn(), update, nil), true)
	x.wantVisible("updated")
	x.wantExpiry("r", "f:c", time.Minute)
}

func TestKeepFollowsARivalsExpiry(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		update := set("f:c", bigtablettl.Expires(expiry.Keep()), "mine")
		for row, m := range map[string]*bigtable.Mutation{"plain": update, "unless": bigtable.NewCondMutation(bigtable.ValueFilter("revoked"), nil, update)} {
			x.clock.Set(start)
			x.put(row, "f:c", after(time.Minute), "old")
			x.clock.Advance(time.Second)
			x.before(bigtableemu.CheckAndMutateRow, func() {
				x.must(x.Apply(expiry.WithLifetime(x.ctx, expiry.At(start.Add(day))), row, set("f:c", at(time.Millisecond), "rival")))
			})
			x.must(x.Apply(x.ctx, row, m))
			if left := start.Add(day).Sub(x.inspect(row, "f:c").Expires); left < 0 || left > time.Millisecond {
				t.Errorf("%s: the expiry is %v before the rival's", row, left)
			}
		}
	})
}
