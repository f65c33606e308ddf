package bigtablettl_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
)

func TestVersionsWithOneExpiryAllSurvive(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		ctx := expiry.WithLifetime(x.ctx, expiry.At(start.Add(time.Hour)))
		const room = 1001 // the expiry itself, and the second before it
		values := numbered("%04d", room+2)
		var muts []*bigtable.Mutation
		for i, v := range values {
			muts = append(muts, set("f:c", at(-time.Duration(i)*time.Second), v))
		}
		errs, err := x.ApplyBulk(ctx, slices.Repeat([]string{"r"}, len(muts)), muts)
		x.must(errors.Join(append(errs[:room:room], err)...))
		wantError(t, errs[room], expiry.ErrUnsupported, `"f"`, "expiry.After")
		wantError(t, x.Apply(ctx, "r", set("f:c", at(time.Second), "late")), expiry.ErrUnsupported)
		x.clock.Advance(time.Hour - 1001*time.Millisecond)
		x.wantVisible(values[:room]...)
		x.clock.Set(start.Add(time.Hour))
		x.wantVisible()
	}, "offset,all")
}

func TestRefusedEntryLeavesNoTraceInItsRow(t *testing.T) {
	x := newFixture(t, bigtablettl.Config{Families: families{"f": {Strategy: bigtablettl.ExpiryTimestamp, Versions: bigtablettl.KeepAll}}}, nil)
	x.put("r", "f:c", after(time.Hour), "kept")
	x.clock.Advance(time.Second)
	bad := deleteRow()
	bad.Set("f", "absent", bigtablettl.Expires(expiry.Keep()), nil)
	errs, err := x.ApplyBulk(x.ctx, []string{"r", "r"}, []*bigtable.Mutation{bad, set("f:c", after(time.Hour-time.Second), "new")})
	x.must(errors.Join(err, errs[1]))
	wantError(t, errs[0], expiry.ErrNoLifetime)
	x.wantVisible("new", "kept")
}

func TestRacingVersionsWithOneExpiry(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.before(bigtableemu.CheckAndMutateRow, func() {
			x.must(x.Apply(expiry.WithLifetime(x.ctx, expiry.After(time.Hour+time.Second)), "r", set("f:c", at(-time.Second), "rival")))
		})
		x.put("r", "f:c", at(0), "mine")
		x.wantVisible("mine", "rival")
	}, "all")
}

func TestRacingVersionsWithOneWriteTime(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.before(bigtableemu.CheckAndMutateRow, func() { x.put("r", "f:c", after(day), "rival") })
		x.put("r", "f:c", at(0), "mine")
		x.wantStored("mine")

		// Unguarded, both are stored, and readers still see one.
		x.before(bigtableemu.MutateRows, func() { x.put("r", "f:c", after(day), "rival") })
		errs, err := x.ApplyBulk(x.ctx, []string{"r"}, []*bigtable.Mutation{set("f:c", at(0), "bulk")})
		x.must(errors.Join(append(errs, err)...))
		x.wantStored("rival", "bulk")
		x.wantVisible("rival")
	}, "all")
}

func TestExistingCellsWorkUntouched(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		for _, age := range []int{10, 20, 70} {
			x.must(x.bare.Apply(x.ctx, "r", set("f:c", at(time.Duration(-age)*time.Minute), fmt.Sprint(age))))
		}
		x.must(x.Apply(expiry.WithLifetime(x.ctx, expiry.After(day)), "r", set("f:c", at(-15*time.Minute), "15")))
		x.wantVisible("10", "15", "20")
		equal(t, "info", x.inspect("r", "f:c"), expiry.Info{Written: start.Add(-10 * time.Minute), Expires: start.Add(50 * time.Minute)})
		older := bigtable.RowFilter(bigtable.TimestampRangeFilterMicros(at(-20*time.Minute), at(-19*time.Minute)))
		equal(t, "by time", valuesOf(x.scan(x.Table, older)), []string{"20"})

		x.must(x.Touch(x.ctx, "r", "f", "c", expiry.After(2*day)))
		equal(t, "info", x.inspect("r", "f:c"), expiry.Info{Written: start.Add(-10 * time.Minute), Expires: start.Add(2 * day)})
		m := bigtable.NewMutation()
		m.DeleteTimestampRange("f", "c", at(-20*time.Minute), at(-10*time.Minute))
		x.must(x.Apply(x.ctx, "r", m))
		x.wantStored("10", "70")
		equal(t, "cells and sidecars", len(x.scan(x.bare)), 3)
	}, "offset,all", "offset,perExpiry+sidecar")
}

func TestRangeDeleteOfManyVersions(t *testing.T) {
	x := oneFamily(t, "expiry,all")
	m, values := bigtable.NewMutation(), numbered("%04d", 1500)
	for i, v := range values {
		m.Set("f", "c", at(-time.Duration(i)*2*time.Millisecond), []byte(v))
	}
	x.must(x.Apply(x.ctx, "r", m))
	m = bigtable.NewMutation()
	m.DeleteTimestampRange("f", "c", 0, at(-2*time.Millisecond))
	x.must(x.Apply(x.ctx, "r", m))
	x.wantStored(values[:2]...)
}

func TestRangeDeleteSparesARivalsWrite(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		ends := bigtablettl.Expires(expiry.At(start.Add(day)))
		x.put("r", "f:c", ends, "old")
		x.clock.Advance(time.Minute)
		x.before(bigtableemu.CheckAndMutateRow, func() { x.put("r", "f:c", ends, "new") })
		m := bigtable.NewMutation()
		m.DeleteTimestampRange("f", "c", 0, at(time.Second))
		x.must(x.Apply(x.ctx, "r", m))
		x.wantStored("new")
	}, "sidecar", "all")
}

func TestRangeDeleteFollowsATouchedCell(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:c", at(0), "v")
		x.before(bigtableemu.CheckAndMutateRow, func() { x.must(x.Touch(x.ctx, "r", "f", "c", expiry.Never())) })
		m := bigtable.NewMutation()
		m.DeleteTimestampRange("f", "c", 0, at(time.Second))
		x.must(x.Apply(x.ctx, "r", m))
		x.wantNothingStored()
	}, "sidecar", "all")
}

// A write to a long history must not read it all.
func TestKeepAllWriteReadsLittle(t *testing.T) {
	x := oneFamily(t, "offset,all")
	m := bigtable.NewMutation()
	for i := range 300 {
		m.Set("f", "c", at(-time.Duration(i+2)*time.Second), make([]byte, 100))
	}
	x.must(x.Apply(x.ctx, "r", m))
	calls := x.server.Record()
	x.put("r", "f:c", at(0), "v")
	equal(t, "calls", calls.Count(), 2)
	if n := calls.Requests(bigtableemu.ReadRows)[0].ReplyBytes; n > 100 {
		t.Errorf("the write read %d bytes", n)
	}
}

func TestKeepAfterADeleteTakesTheUncoveredExpiry(t *testing.T) {
	for _, c := range []struct {
		name  string
		rival func(x *fixture)
		want  time.Duration
	}{
		{"alone", nil, 2 * time.Hour},
		{"a rival writes beneath the newest", func(x *fixture) {
			x.must(x.Apply(expiry.WithLifetime(x.ctx, expiry.At(start.Add(3*time.Hour))), "r", set("f:c", at(-time.Minute), "rival")))
		}, 3 * time.Hour},
		{"a rival deletes the uncovered version", func(x *fixture) {
			x.must(x.Apply(bigtablettl.StoredTime(x.ctx), "r", dropExpiring(x, 2*time.Hour)))
		}, time.Hour + time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			inModes(t, func(t *testing.T, x *fixture) {
				x.must(x.Apply(expiry.WithLifetime(x.ctx, expiry.At(start.Add(2*time.Hour))), "r", set("f:c", at(-2*time.Minute), "older")))
				x.put("r", "f:c", after(day), "newer")
				x.clock.Advance(time.Second)
				if c.rival != nil {
					x.before(bigtableemu.CheckAndMutateRow, func() { c.rival(x) })
				}
				m := dropExpiring(x, day)
				m.Set("f", "c", bigtablettl.Expires(expiry.Keep()), []byte("kept"))
				x.must(x.Apply(bigtablettl.StoredTime(x.ctx), "r", m))
				x.wantExpiry("r", "f:c", c.want)
				equal(t, "newest value", valuesOf(x.scan(x.Table))[0], "kept")
			}, "perExpiry", "all")
		})
	}
}

// dropExpiring deletes, by stored time, the version that expires d after the start.
func dropExpiring(x *fixture, d time.Duration) *bigtable.Mutation {
	m := bigtable.NewMutation()
	m.DeleteTimestampRange("f", "c", at(d-x.f.MaxAge), at(d-x.f.MaxAge+time.Millisecond))
	return m
}

func TestWriteAndItsDeleteInOneMutation(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		ctx, cancel := context.WithTimeout(expiry.WithLifetime(x.ctx, expiry.At(start.Add(day))), 10*time.Second)
		defer cancel()
		x.must(x.Apply(ctx, "r", set("f:c", at(-time.Minute), "has the same expiry")))
		m := set("f:c", at(0), "deleted")
		m.DeleteTimestampRange("f", "c", at(0), at(time.Millisecond))
		x.must(x.Apply(ctx, "r", m))
		if x.f.Versions == bigtablettl.KeepAll {
			x.wantStored("has the same expiry")
		} else {
			x.wantNothingStored()
		}
	}, "sidecar", "all")
}
