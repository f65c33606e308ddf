package bigtablejobs_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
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

func (f *fixture) wantPurged(opts jobs.Options, want jobs.Purged) {
	f.t.Helper()
	got, err := f.Purge(f.ctx, opts)
	f.must(err)
	wantEqual(f.t, "purge's counts", got.Total, want)
}

func TestPurgeTakesOnlyWhatIsExpiredAndNotHeld(t *testing.T) {
	eachKind(t, func(t *testing.T, family bigtablettl.Family) {
		f := newFixture(t, family)
		f.must(f.Admin.CreateColumnFamily(f.ctx, f.TableName, "other"))
		unconfigured := bigtable.NewMutation()
		unconfigured.Set("other", "c", 1000, []byte("v"))
		f.must(f.Table.Apply(f.ctx, "acme#1", unconfigured))
		f.must(f.wrapped.Apply(f.ctx, "acme#1", set("gone", bigtable.ServerTime, "v")))
		f.must(f.wrapped.Apply(expiry.WithCustomer(f.ctx, "unknown"), "#nameless", set("c", bigtable.ServerTime, "v")))
		f.write("held#1", "v")
		f.clock.Advance(time.Millisecond)
		f.write("acme#1", "v")
		f.setPolicy(lifetimes{"held": expiry.Hold()})
		f.clock.Set(start.Add(30 * day))

		before, want := f.stored(), jobs.Purged{Deleted: 1, Held: 1, Nameless: 1}
		f.wantPurged(jobs.Options{}, want)
		wantEqual(t, "cells after a dry run", f.stored(), before)
		f.wantPurged(execute, want)
		wantEqual(t, "cells", f.stored(), slices.DeleteFunc(before, func(cell string) bool { return strings.Contains(cell, "gone") }))
	})
}

func TestWriteWinsOverPurge(t *testing.T) {
	eachKind(t, func(t *testing.T, family bigtablettl.Family) {
		f := newFixture(t, family)
		f.write("acme#1", "old")
		f.clock.Advance(30 * day)
		f.before(bigtableemu.MutateRows, func() error {
			return f.wrapped.Apply(f.ctx, "acme#1", set("c", bigtablettl.Expires(days(1)), "new"))
		})
		f.wantPurged(execute, jobs.Purged{Deleted: 1})
		f.wantVisible("acme#1 new 30 31")
		wantEqual(t, "cells and sidecars stored", len(f.stored()), 2)
	})
}

func TestPurgeResumesAfterAFailedEntry(t *testing.T) {
	f := newBareFixture(t, offset, bigtableemu.Options{MultiCluster: true, Families: bigtableemu.Families{"f": bigtable.MaxAgePolicy(30 * day)}})
	f.open()
	keys := f.fill(1000)
	f.clock.Advance(30 * day)
	remove := f.Inject(bigtableemu.Fault{FailEntry: func(key string) error {
		return map[string]error{keys[2]: status.Error(codes.PermissionDenied, "no")}[key]
	}})
	opts := jobs.Options{Execute: true, Workers: 1, Checkpoint: filepath.Join(t.TempDir(), "place")}
	if got, err := f.Purge(f.ctx, opts); status.Code(err) != codes.PermissionDenied || got.Finished {
		t.Fatalf("Purge = %+v, %v", got, err)
	}
	remove()
	_, err := f.Purge(f.ctx, opts)
	f.must(err)
	wantEqual(t, "cells", f.stored(), nil)
}

func TestJobsStopWhenTheRuleChanges(t *testing.T) {
	run := map[string]func(*fixture) error{
		"purge": func(f *fixture) error { _, err := f.Purge(f.ctx, execute); return err },
		"retime": func(f *fixture) error {
			_, err := f.Retime(f.ctx, jobs.RetimeOptions{Options: execute, Revive: true})
			return err
		},
	}
	for name, job := range run {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, offset)
			f.write("acme#1", "v")
			f.clock.Advance(30 * day)
			f.setPolicy(lifetimes{"acme": days(90)})
			before := f.stored()
			f.before(bigtableemu.SampleRowKeys, func() error {
				f.clock.Advance(10 * time.Second)
				return f.Admin.SetGCPolicy(f.ctx, f.TableName, "f", bigtable.MaxAgePolicy(60*day))
			})
			for _, when := range []string{"during", "before"} {
				if err := job(f); !errors.Is(err, expiry.ErrSchemaMismatch) {
					t.Errorf("with a change %s the job: %v", when, err)
				}
			}
			wantEqual(t, "cells", f.stored(), before)
		})
	}
}

func TestFailingPolicyStopsJobs(t *testing.T) {
	f := newFixture(t, offset)
	f.write("acme#1", "v")
	f.clock.Advance(30 * day)
	down, family := errors.New("down"), offset
	family.Policy = expiry.PolicyFunc(func(context.Context, expiry.Target) (expiry.Lifetime, error) { return expiry.Lifetime{}, down })
	f.cfg.Families["f"] = family
	f.configure(f.cfg)
	_, purgeErr := f.Purge(f.ctx, execute)
	_, retimeErr := f.Retime(f.ctx, shorten)
	if !errors.Is(purgeErr, down) || !errors.Is(retimeErr, down) || len(f.stored()) != 2 {
		t.Errorf("Purge: %v; Retime: %v; stored: %q", purgeErr, retimeErr, f.stored())
	}
}
