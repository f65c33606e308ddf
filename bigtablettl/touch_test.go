package bigtablettl_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
)

func TestTouchOfNothing(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("expired", "f:c", at(0), "v")
		x.clock.Advance(time.Hour)
		for _, row := range []string{"expired", "absent"} {
			_, inspectErr := x.Inspect(x.ctx, row, "f", "c")
			for _, err := range []error{inspectErr, x.Touch(x.ctx, row, "f", "c", expiry.Never()), x.TouchRow(x.ctx, row, expiry.Never())} {
				wantError(t, err, expiry.ErrNotFound)
				equal(t, "code", status.Code(err), codes.NotFound)
			}
		}
		x.wantVisible()
		x.wantStored("v")
		x.ctx = expiry.IncludeExpired(x.ctx)
		x.wantExpiry("expired", "f:c", time.Hour)
	})
}

func TestTouchRefusals(t *testing.T) {
	x := newFixture(t, bigtablettl.Config{Families: families{"f": modeNamed("offset,latest")}}, bigtableemu.Families{"plain": nil})
	x.put("r", "f:c", at(0), "v")
	wantError(t, x.Touch(x.ctx, "r", "f", "c", expiry.After(0)), expiry.ErrAlreadyExpired)
	wantError(t, x.Touch(x.ctx, "r", "plain", "c", expiry.Never()), expiry.ErrUnsupported, `"plain"`)
	x.wantExpiry("r", "f:c", time.Hour)
}

// Each rival acts between the Touch's read and its write. The rewrites keep the
// timestamp, so that only the value or a marker can give them away.
func TestTouchRaces(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		large := strings.Repeat("x", 30_000)
		column, bounded := bigtable.NewMutation(), bigtable.NewMutation()
		column.DeleteCellsInColumn("f", "c")
		bounded.DeleteTimestampRange("f", "c", at(-day), 0)
		for _, old := range []string{"old", large + "old"} {
			for _, lifetime := range []time.Duration{time.Minute, day} {
				for _, touch := range []func() error{
					func() error { return x.Touch(x.ctx, "r", "f", "c", expiry.After(lifetime)) },
					func() error { return x.TouchRow(x.ctx, "r", expiry.After(lifetime)) },
				} {
					race := func(rival *bigtable.Mutation) error {
						x.must(x.Apply(x.ctx, "r", deleteRow()))
						x.put("r", "f:c", at(0), old)
						x.before(bigtableemu.CheckAndMutateRow, func() { x.must(x.Apply(bigtablettl.StoredTime(x.ctx), "r", rival)) })
						return touch()
					}
					for _, value := range []string{"new", large + "new"} {
						x.must(race(set("f:c", at(0), value)))
						x.wantStored(value)
						x.wantExpiry("r", "f:c", lifetime)
					}
					for _, rival := range []*bigtable.Mutation{deleteRow(), column, bounded} {
						wantError(t, race(rival), expiry.ErrNotFound)
						x.wantNothingStored()
					}
				}
			}
		}
	})
}

func TestTouchDoesNotOverwriteARivalAtItsNewExpiry(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		for _, lifetime := range []time.Duration{time.Minute, day} {
			x.must(x.Apply(x.ctx, "r", deleteRow()))
			x.put("r", "f:c", at(-time.Second), "touched")
			x.before(bigtableemu.CheckAndMutateRow, func() { x.put("r", "f:c", after(lifetime), "rival") })
			x.must(x.Touch(x.ctx, "r", "f", "c", expiry.After(lifetime)))
			x.wantStored("touched", "rival")
		}
	}, "perExpiry", "all")
}

func TestWriteDoesNotOverwriteATouchedVersion(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:c", at(-time.Second), "touched")
		x.before(bigtableemu.CheckAndMutateRow, func() { x.must(x.Touch(x.ctx, "r", "f", "c", expiry.After(day))) })
		x.put("r", "f:c", after(day), "written")
		x.wantVisible("written", "touched")
	}, "all")
}

func TestTouchKeepsARivalsWriteTime(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		ctx := expiry.WithLifetime(x.ctx, expiry.At(start.Add(time.Hour)))
		x.must(x.Apply(ctx, "r", set("f:c", at(-time.Minute), "same")))
		x.before(bigtableemu.CheckAndMutateRow, func() { x.must(x.Apply(ctx, "r", set("f:c", at(0), "same"))) })
		x.must(x.Touch(x.ctx, "r", "f", "c", expiry.After(day)))
		equal(t, "info", x.inspect("r", "f:c"), expiry.Info{Written: start, Expires: start.Add(day)})
	}, "sidecar")
}

func TestTouchBesideLiveTraffic(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		var done atomic.Bool
		var touchers errgroup.Group
		for i := range 2 {
			table := x.open("")
			touchers.Go(func() error {
				for n := 0; !done.Load(); n++ {
					if err := table.TouchRow(x.ctx, "r", expiry.After(time.Duration(1+i+n%7)*time.Minute)); err != nil && !errors.Is(err, expiry.ErrNotFound) {
						return err
					}
				}
				return nil
			})
		}
		defer func() { done.Store(true); x.must(touchers.Wait()) }()
		for n := range 30 {
			value := fmt.Sprint(n)
			x.put("r", "f:c", at(0), value)
			x.wantVisible(value)
			x.must(x.Apply(x.ctx, "r", deleteRow()))
			x.wantVisible()
		}
	})
}

func TestIdleTimeoutWritesOnce(t *testing.T) {
	x := oneFamily(t, "expiry,latest")
	x.put("r", "f:c", after(30*time.Minute), "session")
	calls := x.server.Record()
	for range 1000 {
		x.clock.Advance(time.Second)
		x.wantVisible("session")
		x.must(x.Touch(x.ctx, "r", "f", "c", expiry.After(30*time.Minute), expiry.IfRemainingBelow(20*time.Minute)))
	}
	equal(t, "writes", calls.Count(writes...), 1)
	x.wantExpiry("r", "f:c", 601*time.Second+30*time.Minute)
}

func TestTouchRowOfAWideRow(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		m, columns := bigtable.NewMutation(), numbered("c%03d", 400)
		for _, c := range columns {
			m.Set("f", c, at(0), []byte(c))
		}
		x.must(x.Apply(x.ctx, "r", m))
		if !x.f.Sidecar && x.f.Versions == bigtablettl.KeepPerExpiry {
			wantError(t, x.TouchRow(x.ctx, "r", expiry.After(day)), expiry.ErrUnsupported, "sidecar")
			x.wantStored(columns...)
			return
		}
		x.before(bigtableemu.CheckAndMutateRow, func() { x.put("r", "f:c399", at(0), "rival") })
		x.must(x.TouchRow(x.ctx, "r", expiry.After(day)))
		x.clock.Advance(day - time.Millisecond)
		want := slices.Concat(columns[:399], []string{"rival"})
		x.wantVisible(want...)
		x.wantStored(want...)
	}, "offset")
}

func TestMarkersAreNeverShown(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		large := strings.Repeat("x", 30_000)
		x.put("r", "f:c", at(0), large)
		x.must(x.bare.Apply(x.ctx, "r", set("f:ancient", 0, "ancient")))
		x.before(bigtableemu.CheckAndMutateRow, func() {
			equal(t, "stored", len(x.scan(x.bare, bigtable.RowFilter(inColumn()))), 2)
			equal(t, "shown", valuesOf((&fixture{t: t, ctx: expiry.IncludeExpired(x.ctx)}).scan(x.Table)), []string{"ancient", large})
		})
		x.must(x.Touch(x.ctx, "r", "f", "c", expiry.Never()))
	})
}
