package bigtablejobs_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

func TestRivalsWinOverRetime(t *testing.T) {
	const key = "acme#1"
	mutate := func(f *fixture, edit func(*bigtable.Mutation)) error {
		m := bigtable.NewMutation()
		edit(m)
		return f.wrapped.Apply(f.ctx, key, m)
	}
	rivals := map[string]struct {
		act  func(*fixture) error
		want []string
	}{
		"delete row": {func(f *fixture) error { return mutate(f, (*bigtable.Mutation).DeleteRow) }, nil},
		"delete column": {func(f *fixture) error {
			return mutate(f, func(m *bigtable.Mutation) { m.DeleteCellsInColumn("f", "c") })
		}, nil},
		"touch": {func(f *fixture) error { return f.wrapped.Touch(f.ctx, key, "f", "c", days(2)) }, []string{key + " xxxxxxxx 0 2"}},
		// It lands on the very timestamp that the job read.
		"overwrite": {func(f *fixture) error {
			return mutate(f, func(m *bigtable.Mutation) { m.Set("f", "c", bigtablettl.Expires(days(30)), []byte("rival")) })
		}, []string{key + " rival 0 30"}},
	}
	eachKind(t, func(t *testing.T, family bigtablettl.Family) {
		for name, rival := range rivals {
			for _, size := range []int{8, 30_000} {
				for _, lifetime := range []int{7, 90} {
					t.Run(fmt.Sprint(name, " ", size, " ", lifetime), func(t *testing.T) {
						f := newFixture(t, family)
						f.write(key, strings.Repeat("x", size))
						f.setPolicy(lifetimes{"acme": days(lifetime)})
						f.before(bigtableemu.CheckAndMutateRow, func() error { return rival.act(f) })
						f.wantRetimed(shorten, jobs.Retimed{CallerChose: int64(len(rival.want))})
						f.wantVisible(rival.want...)
						wantEqual(t, "cells and sidecars stored", len(f.stored()), 2*len(rival.want))
					})
				}
			}
		}
	})
}

func TestRetimeDoesNotReviveWhatExpiresMeanwhile(t *testing.T) {
	f := newFixture(t, offset)
	f.write("acme#1", "v")
	f.setPolicy(lifetimes{"acme": days(90)})
	f.before(bigtableemu.SampleRowKeys, func() error { f.clock.Advance(30 * day); return nil })
	f.wantRetimed(shorten, jobs.Retimed{NeedsRevive: 1})
	f.wantVisible()
}

func TestRetimeSurvivesLostRepliesAndCutStreams(t *testing.T) {
	f := newFixture(t, offset)
	keys := f.fill(40)
	f.setPolicy(lifetimes{"c0": days(7), "c1": days(7), "c2": days(7), "c3": days(7)})
	f.Inject(bigtableemu.Fault{Method: bigtableemu.CheckAndMutateRow, DropReply: true, Times: 10})
	f.Inject(bigtableemu.Fault{Method: bigtableemu.ReadRows, CutAfter: 5, Times: 2})
	f.wantRetimed(shorten, jobs.Retimed{Shortened: 30, Unchanged: 10})
	wantEqual(t, "cells and sidecars stored", len(f.stored()), 2*len(keys))
}

func TestRowThatKeepsChangingIsLeftForLater(t *testing.T) {
	f := newFixture(t, offset)
	f.write("acme#busy", "v")
	old, err := bigtablettl.Wrap(f.Table, bigtablettl.Config{Families: map[string]bigtablettl.Family{"f": offset}, Now: f.clock.Now})
	f.must(err)
	f.setPolicy(lifetimes{"acme": days(7)})
	remove := f.Inject(bigtableemu.Fault{Method: bigtableemu.CheckAndMutateRow, Before: func(bigtableemu.Request) {
		f.clock.Advance(time.Millisecond)
		if err := old.Apply(f.ctx, "acme#busy", set("c", bigtable.ServerTime, "v")); err != nil {
			t.Error(err)
		}
	}})
	if got, err := f.Retime(f.ctx, shorten); !errors.Is(err, jobs.ErrPartial) || got.Total != (jobs.Retimed{Conflicts: 1}) {
		t.Errorf("Retime = %+v, %v; want one conflict", got.Total, err)
	}
	remove()
	f.wantRetimed(shorten, jobs.Retimed{Shortened: 1})
}

func TestKilledRetimeEndsInTheSameState(t *testing.T) {
	policy := lifetimes{"c0": days(7), "c1": days(90), "c2": expiry.Hold(), "c3": days(1)}
	prepare := func(t *testing.T, family bigtablettl.Family) *fixture {
		f := newFixture(t, family)
		f.fill(60)
		f.clock.Advance(2 * day)
		f.fill(20)
		f.setPolicy(policy)
		return f
	}
	eachKind(t, func(t *testing.T, family bigtablettl.Family) {
		twin := prepare(t, family)
		_, err := twin.Retime(twin.ctx, shorten)
		twin.must(err)

		f, opts := prepare(t, family), shorten
		opts.Checkpoint, opts.Workers = filepath.Join(t.TempDir(), "place"), 4
		for _, calls := range []int{1, 4, 13, 17} {
			ctx, kill := context.WithCancel(f.ctx)
			remove := f.Inject(bigtableemu.Fault{Skip: calls, Times: 1, Before: func(bigtableemu.Request) { kill() }})
			if _, err := f.Retime(ctx, opts); !errors.Is(err, jobs.ErrPartial) || !errors.Is(err, context.Canceled) {
				t.Fatalf("killed after %d calls: %v", calls, err)
			}
			remove()
			kill()
		}
		_, err = f.Retime(f.ctx, opts)
		f.must(err)
		wantEqual(t, "visible cells", f.visible(), twin.visible())
		for _, each := range []*fixture{f, twin} {
			_, err := each.Collect(f.ctx) // a killed edit may leave a marker
			f.must(err)
		}
		wantEqual(t, "stored cells", f.stored(), twin.stored())
	})
}

func TestJobsLoseNoIncrement(t *testing.T) {
	const writers, each = 4, 25
	f := newFixture(t, offset)
	add := bigtable.NewReadModifyWrite()
	add.AppendValue("f", "c", []byte("+"))
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for range each {
				if _, err := f.wrapped.ApplyReadModifyWrite(f.ctx, fmt.Sprint("acme#", w%2), add); err != nil {
					t.Error(err)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() { wg.Wait(); close(done) }()
	for round, writing := 0, true; writing; round++ {
		select {
		case <-done:
			writing = false
		default:
		}
		f.setPolicy(lifetimes{"acme": days(10 + round%7)})
		if _, err := f.Retime(f.ctx, shorten); err != nil && !errors.Is(err, jobs.ErrPartial) {
			t.Error(err)
		}
		if _, err := f.Purge(f.ctx, execute); err != nil {
			t.Error(err)
		}
	}
	for _, key := range []string{"acme#0", "acme#1"} {
		row, err := f.wrapped.ReadRow(f.ctx, key)
		f.must(err)
		if !slices.EqualFunc(row["f"], []int{writers / 2 * each}, func(c bigtable.ReadItem, n int) bool { return len(c.Value) == n }) {
			t.Errorf("%s = %v, want %d marks", key, row["f"], writers/2*each)
		}
	}
}
