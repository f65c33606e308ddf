package bigtablejobs_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

func TestRetimeCutsRetention(t *testing.T) {
	eachKind(t, func(t *testing.T, family bigtablettl.Family) {
		f := newFixture(t, family)
		f.setPolicy(lifetimes{"acme": days(400)})
		f.write("acme#old", "v")
		f.write("other#1", "v")
		f.must(f.wrapped.Apply(f.ctx, "acme#own", set("c", bigtablettl.Expires(days(90)), "v")))
		f.clock.Advance(10 * day)
		f.write("acme#new", "v")
		f.setPolicy(lifetimes{"acme": days(7)})

		before := f.stored()
		f.wantRetimed(jobs.RetimeOptions{Options: execute}, jobs.Retimed{Unchanged: 1, CallerChose: 1, NeedsShorten: 2})
		want := jobs.Retimed{Unchanged: 1, CallerChose: 1, Shortened: 1, Vanished: 1, VanishedBytes: 2}
		plan := f.wantRetimed(jobs.RetimeOptions{Shorten: true}, want)
		wantEqual(t, "stored cells", f.stored(), before)
		wantEqual(t, "other's share", plan.Of("other"), jobs.Retimed{Unchanged: 1})

		f.wantRetimed(shorten, want)
		f.wantVisible("acme#new v 10 17", "acme#own v 0 90", "other#1 v 0 30")
		rec := f.Record()
		f.wantRetimed(shorten, jobs.Retimed{Unchanged: 3, CallerChose: 1})
		wantEqual(t, "writes of a second run", rec.Count(bigtableemu.CheckAndMutateRow, bigtableemu.MutateRow), 0)
	})
}

func TestRetimeAppliesAndReleasesHolds(t *testing.T) {
	eachKind(t, func(t *testing.T, family bigtablettl.Family) {
		f := newFixture(t, family)
		f.write("acme#expired", "v")
		f.clock.Advance(20 * day)
		f.write("acme#live", "v")
		f.must(f.wrapped.Apply(f.ctx, "acme#own", set("c", bigtablettl.Expires(days(11)), "v")))
		f.clock.Advance(10 * day)

		f.setPolicy(lifetimes{"acme": expiry.Hold()})
		f.wantRetimed(shorten, jobs.Retimed{Extended: 2, NeedsRevive: 1})
		f.wantVisible("acme#live v 20 -", "acme#own v 20 -")
		f.wantRetimed(jobs.RetimeOptions{Options: execute, Revive: true}, jobs.Retimed{Unchanged: 2, Revived: 1})
		f.clock.Advance(1000 * day)
		_, err := f.Collect(f.ctx)
		f.must(err)
		f.wantVisible("acme#expired v 0 -", "acme#live v 20 -", "acme#own v 20 -")

		f.setPolicy(lifetimes{"acme": days(1020)})
		f.wantRetimed(shorten, jobs.Retimed{Shortened: 2, Vanished: 1, VanishedBytes: 2})
		f.wantVisible("acme#live v 20 1040", "acme#own v 20 1040")
	})
}

func TestRetimeDoesNotGuessWriteTimes(t *testing.T) {
	unrecorded := offset
	unrecorded.Sidecar = false
	f := newFixture(t, unrecorded)
	f.setPolicy(lifetimes{"short": days(25), "long": days(60)})
	f.write("short#1", "v") // looks five days old
	f.write("long#1", "v")  // looks written in the future
	f.setPolicy(lifetimes{"short": days(3), "long": expiry.Never()})
	before := f.stored()
	assume := shorten
	assume.AssumeUnshifted = true
	f.wantRetimed(assume, jobs.Retimed{NoWriteTime: 2})

	recorded := f.cfg.Families["f"]
	recorded.Sidecar = true
	f.cfg.Families["f"] = recorded
	f.configure(f.cfg)
	f.wantRetimed(shorten, jobs.Retimed{CannotTell: 1, NoWriteTime: 1})
	wantEqual(t, "stored cells", f.stored(), before)

	f.setPolicy(lifetimes{"short": expiry.Hold(), "long": days(3)})
	f.wantRetimed(shorten, jobs.Retimed{Extended: 1, NoWriteTime: 1})
	f.setPolicy(lifetimes{"short": days(3), "long": days(3)})
	f.wantRetimed(assume, jobs.Retimed{CallerChose: 1, NoWriteTime: 1})
	f.open()
	wantEqual(t, "live cells", len(f.visible()), 2)
}

func TestRetimeAdoptsAndRollsBack(t *testing.T) {
	for _, versions := range []bigtablettl.Versions{bigtablettl.KeepLatest, bigtablettl.KeepAll, bigtablettl.KeepPerExpiry} {
		family := offset
		family.Versions = versions
		f := newFixture(t, family)
		f.writeBare("acme#1", "old", 5*day)
		f.writeBare("acme#1", "new", 2*day)
		f.writeBare("globex#1", "v", 2*day)
		f.writeBare("other#1", "v", 2*day)
		original := f.stored()

		f.setPolicy(lifetimes{"acme": days(7), "globex": days(90)})
		opts := shorten
		opts.AssumeUnshifted = true
		f.wantRetimed(opts, jobs.Retimed{Unchanged: 1, Extended: 1, Shortened: 2})
		f.wantVisible("acme#1 new -2 5", "acme#1 old -5 2", "globex#1 v -2 88", "other#1 v -2 28")

		f.write("other#2", "v")
		opts.Unshift = true
		f.wantRetimed(opts, jobs.Retimed{Unchanged: 2, Extended: 2, Shortened: 1})
		wantEqual(t, "cells after the rollback", f.stored(), append(original, "other#2 f:c 0 v"))
	}
}

func TestRollbackSparesHolds(t *testing.T) {
	f := newFixture(t, offset)
	f.setPolicy(lifetimes{"acme": expiry.Hold()})
	f.write("acme#1", "v")
	f.wantRetimed(jobs.RetimeOptions{Options: execute, Shorten: true, Unshift: true}, jobs.Retimed{Held: 1})
	f.wantVisible("acme#1 v 0 -")
}

func TestRetimeKeepsTheNewestValueOnTop(t *testing.T) {
	f := newFixture(t, offset)
	f.must(f.wrapped.Apply(f.ctx, "acme#1", set("c", bigtablettl.Expires(days(40)), "top")))
	f.writeBare("acme#1", "below", day)
	f.setPolicy(lifetimes{"acme": days(90)})
	f.wantRetimed(jobs.RetimeOptions{Options: execute, AssumeUnshifted: true}, jobs.Retimed{CallerChose: 1, CannotTell: 1})
	f.wantVisible("acme#1 top 0 40", "acme#1 below -1 29")
}

func TestRetimeToOneInstantKeepsEveryVersion(t *testing.T) {
	f := newFixture(t, bigtablettl.Family{Strategy: bigtablettl.ExpiryTimestamp, Versions: bigtablettl.KeepAll})
	for i := range 5 {
		f.write("acme#1", fmt.Sprint(i))
		f.clock.Advance(day)
	}
	f.setPolicy(lifetimes{"acme": expiry.At(start.Add(100 * day))})
	f.wantRetimed(shorten, jobs.Retimed{Extended: 5})
	f.wantRetimed(shorten, jobs.Retimed{Unchanged: 5})
	f.clock.Set(start.Add(100*day - time.Second))
	wantEqual(t, "live versions", len(f.visible()), 5)
}

func TestReviveSkipsReplacedVersions(t *testing.T) {
	f := newFixture(t, bigtablettl.Family{Strategy: bigtablettl.ExpiryTimestamp, Versions: bigtablettl.KeepAll})
	f.write("acme#1", "first")
	f.clock.Advance(40 * day)
	f.setPolicy(lifetimes{"acme": days(90)})
	f.must(f.wrapped.Apply(f.ctx, "acme#1", set("c", bigtable.Time(start), "second")))
	_, err := f.Retime(f.ctx, jobs.RetimeOptions{Options: execute, Revive: true})
	f.must(err)
	f.wantVisible("acme#1 second 0 90")
}

func TestRetimeOfWideRowsAndLargeValues(t *testing.T) {
	eachKind(t, func(t *testing.T, family bigtablettl.Family) {
		f := newFixture(t, family)
		wide := bigtable.NewMutation()
		for i := range 300 {
			wide.Set("f", fmt.Sprint("column", i), bigtable.ServerTime, []byte("v"))
		}
		f.must(f.wrapped.Apply(f.ctx, "acme#wide", wide))
		f.write("acme#large", strings.Repeat("x", 1<<20))
		f.setPolicy(lifetimes{"acme": days(7)})
		f.wantRetimed(shorten, jobs.Retimed{Shortened: 301})
		wantEqual(t, "first cells", f.visible()[:2], []string{"acme#large xxxxxxxx 0 7", "acme#wide v 0 7"})
		wantEqual(t, "cells and sidecars stored", len(f.stored()), 2*301)
	})
}

func TestHoldOnAggregatesIsReported(t *testing.T) {
	f := newFixture(t, bigtablettl.Family{Strategy: bigtablettl.ExpiryTimestamp, Versions: bigtablettl.KeepPerExpiry, Aggregate: bigtablettl.Sum})
	m := bigtable.NewMutation()
	m.AddIntToCell("f", "n", bigtable.Time(start), 1)
	f.must(f.wrapped.Apply(f.ctx, "acme#1", m))
	f.setPolicy(lifetimes{"acme": expiry.Hold()})
	got, err := f.Retime(f.ctx, shorten)
	if !errors.Is(err, jobs.ErrPartial) || !strings.Contains(err.Error(), "aggregate") || got.Total.Conflicts != 1 {
		t.Errorf("Retime = %+v, %v", got.Total, err)
	}
}

func TestRetimeUnderMultiClusterRouting(t *testing.T) {
	f := newBareFixture(t, offset, bigtableemu.Options{MultiCluster: true, Families: bigtableemu.Families{"f": bigtable.MaxAgePolicy(30 * day)}})
	f.open()
	f.write("acme#1", "v")
	f.setPolicy(lifetimes{"acme": days(7)})
	if got, err := f.Retime(f.ctx, shorten); !errors.Is(err, expiry.ErrUnsupported) || got.Finished {
		t.Fatalf("Retime = %+v, %v; want it stopped by ErrUnsupported", got, err)
	}
	single, err := f.NewClient(f.ctx, bigtableemu.SingleClusterProfile)
	f.must(err)
	f.cfg.SingleCluster = single.Open(f.TableName)
	f.configure(f.cfg)
	f.wantRetimed(shorten, jobs.Retimed{Shortened: 1})
	f.wantVisible("acme#1 v 0 7")
}

func TestHoldWithoutReviveLeavesExpiredVersionsToRevive(t *testing.T) {
	f := newFixture(t, offset)
	f.writeBare("acme#1", "old", 31*day)
	f.writeBare("acme#1", "new", day)
	f.setPolicy(lifetimes{"acme": expiry.Hold()})
	opts := jobs.RetimeOptions{Options: execute, AssumeUnshifted: true}
	f.wantRetimed(opts, jobs.Retimed{Extended: 1, NeedsRevive: 1})
	opts.Revive = true
	f.wantRetimed(opts, jobs.Retimed{Unchanged: 1, Revived: 1})
	f.wantVisible("acme#1 new -1 -", "acme#1 old -31 -")
}
