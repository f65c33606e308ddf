package bigtablejobs_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

func withRule(rule bigtable.GCPolicy) bigtableemu.Options {
	return bigtableemu.Options{Families: bigtableemu.Families{"f": rule}}
}

func (f *fixture) wantDrift(want bool) []jobs.Finding {
	f.t.Helper()
	findings, err := f.Check(f.ctx)
	if f.must(err); jobs.Drifted(findings) != want {
		f.t.Errorf("findings = %+v, want drift %t", findings, want)
	}
	return findings
}

// wantApplied executes, and checks that the one change is made or else refused.
func (f *fixture) wantApplied(made bool, want jobs.Exposure) jobs.Change {
	f.t.Helper()
	plan, err := f.Apply(f.ctx, jobs.ApplyOptions{Options: execute})
	if len(plan.Changes) != 1 || plan.Executed != made || made && err != nil || !made && !errors.Is(err, jobs.ErrRefused) {
		f.t.Fatalf("Apply = %+v, %v", plan, err)
	}
	wantEqual(f.t, "exposure", plan.Changes[0].Exposes, want)
	f.wantDrift(!made)
	return plan.Changes[0]
}

func TestApplyCreates(t *testing.T) {
	f := newBareFixture(t, offset, bigtableemu.Options{})
	plan, err := f.Apply(f.ctx, jobs.ApplyOptions{})
	if err != nil || len(plan.Changes) != 2 || plan.Executed {
		t.Fatalf("dry run = %+v, %v", plan, err)
	}
	planned := false
	_, err = f.Apply(f.ctx, jobs.ApplyOptions{Options: execute, Planned: func(jobs.Plan) { planned = true; f.wantDrift(true) }})
	f.must(err)
	if findings := f.wantDrift(false); !planned || len(findings) > 0 {
		t.Errorf("planned: %t; findings: %+v", planned, findings)
	}
	if plan, err := f.Apply(f.ctx, jobs.ApplyOptions{Options: execute}); err != nil || len(plan.Changes) > 0 {
		t.Errorf("second run = %+v, %v", plan, err)
	}
}

func TestCheckNamesTheRule(t *testing.T) {
	f := newBareFixture(t, offset, bigtableemu.Options{Families: bigtableemu.Families{"f": bigtable.MaxAgePolicy(7 * day), "other": nil}})
	got := f.wantDrift(true)
	if len(got) != 2 || !strings.HasPrefix(got[0].Problem, "the family has the GC rule max age 7d") || got[0].Fix == "" || got[1].Severity != jobs.Note {
		t.Errorf("findings = %+v", got)
	}
}

func TestApplyRefusesToLoseLiveCells(t *testing.T) {
	f := newBareFixture(t, offset, withRule(nil))
	f.writeBare("acme#1", "v", 30*day)
	f.writeBare("globex#1", "v", 29*day)
	change := f.wantApplied(false, jobs.Exposure{Live: 1, LiveBytes: 2, Sooner: 1})
	wantEqual(t, "first customer", change.Customers[0], jobs.Customer[jobs.Exposure]{Name: "acme", Counts: jobs.Exposure{Live: 1, LiveBytes: 2}})

	f.clock.Advance(-day)
	f.setPolicy(lifetimes{"globex": expiry.Hold()})
	f.wantApplied(false, jobs.Exposure{Live: 1, LiveBytes: 2, Sooner: 1})
	f.setPolicy(nil)
	f.wantApplied(true, jobs.Exposure{Sooner: 2})
}

func TestLowerMaxAgeMayNotCutLifetimesShort(t *testing.T) {
	f := newFixture(t, offset)
	f.setPolicy(lifetimes{"long": days(90)})
	f.write("long#1", "v")
	f.write("acme#1", "v")
	f.must(f.wrapped.Apply(f.ctx, "acme#own", set("c", bigtablettl.Expires(days(20)), "v")))
	f.writeBare("long#unrecorded", "v", -60*day)
	f.setPolicy(lifetimes{"long": days(90), "acme": days(20)})
	f.setMaxAge(20 * day)
	f.wantApplied(false, jobs.Exposure{Live: 3, LiveBytes: 6, Sooner: 1})
}

func TestApplyPointsRealTimestampsToOffset(t *testing.T) {
	f := newBareFixture(t, bigtablettl.Family{Strategy: bigtablettl.ExpiryTimestamp, Versions: bigtablettl.KeepLatest}, withRule(bigtable.MaxAgePolicy(7*day)))
	f.writeBare("acme#1", "v", day)
	f.writeBare("acme#2", "v", 8*day)
	if change := f.wantApplied(false, jobs.Exposure{Live: 1, LiveBytes: 2}); !strings.Contains(change.Refusal, "Offset") {
		t.Errorf("refusal = %q", change.Refusal)
	}
}

func TestApplyRestoresALostRule(t *testing.T) {
	eachKind(t, func(t *testing.T, family bigtablettl.Family) {
		f := newFixture(t, family)
		f.write("acme#1", "v")
		f.clock.Advance(30 * day)
		f.write("acme#2", "v")
		f.must(f.Admin.SetGCPolicy(f.ctx, f.TableName, "f", bigtable.NoGcPolicy()))
		f.setPolicy(lifetimes{"acme": days(90)}) // so perhaps it was stored under another max age
		f.wantApplied(false, jobs.Exposure{Live: 1, LiveBytes: 2, Sooner: 1})
		f.setPolicy(nil)
		f.wantApplied(true, jobs.Exposure{Expired: 1, ExpiredBytes: 2, Sooner: 1})
	})
}

func TestApplyAndLimitsOnVersions(t *testing.T) {
	for versions, want := range map[bigtablettl.Versions]jobs.Exposure{bigtablettl.KeepLatest: {Sooner: 1}, bigtablettl.KeepAll: {Sooner: 1, Revived: 1}} {
		family := offset
		family.Versions = versions
		f := newBareFixture(t, family, withRule(bigtable.MaxVersionsPolicy(1)))
		f.writeBare("acme#1", "new", day)
		f.writeBare("acme#1", "old", 2*day)
		f.writeBare("acme#1", "older", 90*day)
		f.wantApplied(true, want)
		f.open()
		wantEqual(t, "visible versions", len(f.visible()), int(1+want.Revived))
	}
}

func TestApplyCannotChangeAType(t *testing.T) {
	newBareFixture(t, offset, withRule(bigtableemu.Sum(bigtable.MaxAgePolicy(30*day)))).wantApplied(false, jobs.Exposure{})
}

func TestServersRefusalComesThrough(t *testing.T) {
	opts := withRule(bigtable.MaxAgePolicy(7 * day))
	opts.MultiCluster = true
	f := newBareFixture(t, offset, opts)
	if plan, err := f.Apply(f.ctx, jobs.ApplyOptions{Options: execute}); status.Code(err) != codes.FailedPrecondition || plan.Executed {
		t.Errorf("Apply = %+v, %v", plan, err)
	}
	if problem := f.wantDrift(true)[0].Problem; !strings.Contains(problem, "has the GC rule max age 7d") {
		t.Errorf("the old rule does not stand: %s", problem)
	}
}

func TestApplyRefusesAStalePlan(t *testing.T) {
	f := newBareFixture(t, offset, withRule(bigtable.MaxAgePolicy(7*day)))
	_, err := f.Apply(f.ctx, jobs.ApplyOptions{Options: execute, Planned: func(jobs.Plan) {
		f.must(f.Admin.SetGCPolicy(f.ctx, f.TableName, "f", bigtable.MaxAgePolicy(90*day)))
	}})
	if !errors.Is(err, jobs.ErrRefused) {
		t.Errorf("Apply = %v", err)
	}
	f.wantDrift(true)
}

func (f *fixture) setMaxAge(maxAge time.Duration) {
	family := f.cfg.Families["f"]
	family.MaxAge = maxAge
	f.cfg.Families["f"] = family
	f.configure(f.cfg)
}

// With no sidecar, nothing tells a cell that is shifted for 15 days from an old one.
func TestLowerMaxAgeMayNotCutUnrecordedLifetimesShort(t *testing.T) {
	family := offset
	family.Sidecar = false
	f := newFixture(t, family)
	f.setPolicy(lifetimes{"short": days(15)})
	f.write("short#1", "v")
	f.write("acme#1", "v")
	f.setMaxAge(20 * day)
	f.wantApplied(false, jobs.Exposure{Live: 2, LiveBytes: 4})

	f.setPolicy(lifetimes{"short": days(20), "acme": days(20)})
	f.wantApplied(true, jobs.Exposure{Sooner: 2})
}

func TestLowerMaxAgeMayNotCutNamelessCellsShort(t *testing.T) {
	f := newFixture(t, offset)
	f.must(f.wrapped.Apply(expiry.WithCustomer(f.ctx, "acme"), "#1", set("c", bigtable.ServerTime, "v")))
	f.setMaxAge(20 * day)
	f.wantApplied(false, jobs.Exposure{Live: 1, LiveBytes: 2})
}

func TestFirstMaxAgeLeavesTimeToRetime(t *testing.T) {
	for _, sidecar := range []bool{true, false} {
		family := offset
		family.Sidecar = sidecar
		f := newBareFixture(t, family, withRule(nil))
		f.setPolicy(lifetimes{"long": days(400)})
		f.writeBare("long#1", "v", 29*day)
		f.writeBare("acme#1", "v", 29*day)
		if change := f.wantApplied(false, jobs.Exposure{Live: 1, LiveBytes: 2, Sooner: 1}); !strings.Contains(change.Refusal, "a week") {
			t.Errorf("refusal = %q", change.Refusal)
		}
		f.setMaxAge(37 * day)
		f.wantApplied(true, jobs.Exposure{Sooner: 2})
	}
}

func TestHigherMaxAgeIsNotSilent(t *testing.T) {
	f := newFixture(t, offset)
	f.write("acme#expired", "v")
	f.clock.Advance(30 * day)
	f.write("acme#live", "v")
	f.setMaxAge(40 * day)
	f.wantApplied(true, jobs.Exposure{Later: 1, Revived: 1})
}
