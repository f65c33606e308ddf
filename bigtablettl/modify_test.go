package bigtablettl_test

import (
	"strings"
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

func TestIncrement(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("live", "f:n", after(10*time.Minute), counter(41))
		x.put("expired", "f:n", after(time.Minute), counter(41))
		x.clock.Advance(time.Minute)
		x.wantStored(counter(41), counter(41))
		for row, want := range map[string]struct {
			n       int64
			expires time.Duration
		}{"live": {42, 10 * time.Minute}, "expired": {1, 61 * time.Minute}, "absent": {1, 61 * time.Minute}} {
			equal(t, row, x.increment(row, "f:n"), want.n)
			x.wantExpiry(row, "f:n", want.expires)
			if x.f.Sidecar {
				equal(t, "write time", x.inspect(row, "f:n").Written, x.clock.Now())
			}
		}
	})
}

func TestIncrementOfText(t *testing.T) {
	x := oneFamily(t, "expiry,latest")
	x.put("r", "f:c", at(0), "text")
	_, err := x.ApplyReadModifyWrite(x.ctx, "r", increment("f:c", 1))
	equal(t, "code", status.Code(err), codes.FailedPrecondition)
	x.wantStored("text")
}

func TestIncrementBehindARivalsClock(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:n", at(time.Second), counter(1))
		x.increment("r", "f:n")
		equal(t, "count", x.increment("r", "f:n"), 3)
	})
}

func TestContendedIncrementsAllCount(t *testing.T) {
	t.Parallel()
	for mode, each := range map[string]int{"expiry,latest": 200, "offset,latest+sidecar": 200, "expiry,perExpiry": 200, "offset,perExpiry+sidecar": 25, "expiry,all": 25} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			x := oneFamily(t, mode)
			clients := []*bigtablettl.Table{x.Table, x.open("")}
			var all errgroup.Group
			for i := range 16 {
				all.Go(func() error {
					for n := range each {
						if i == 0 && n%5 == 0 {
							x.clock.Advance(time.Millisecond)
						}
						if _, err := clients[i%2].ApplyReadModifyWrite(x.ctx, "r", increment("f:n", 1)); err != nil {
							return err
						}
					}
					return nil
				})
			}
			x.must(all.Wait())
			equal(t, "count", x.increment("r", "f:n"), int64(16*each+1))
		})
	}
}

func TestAppendToALargeValueRaces(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		large := strings.Repeat("x", 100_000)
		add := func(text string) {
			m := bigtable.NewReadModifyWrite()
			m.AppendValue("f", "c", []byte(text))
			_, err := x.ApplyReadModifyWrite(x.ctx, "r", m)
			x.must(err)
		}
		add(large)
		x.before(bigtableemu.CheckAndMutateRow, func() { add("+rival") })
		add("+mine")
		x.wantStored(large + "+rival+mine")
	})
}

func TestIncrementsOfLiveAndAbsentColumnsRace(t *testing.T) {
	for _, mode := range allModes() {
		for _, absent := range []string{"f:absent", "aged:absent", "plain:absent"} {
			t.Run(mode.name+"/"+absent, func(t *testing.T) {
				t.Parallel()
				x := newFixture(t, bigtablettl.Config{Families: families{"f": mode.Family}}, bigtableemu.Families{"aged": bigtable.MaxAgePolicy(day), "plain": nil})
				x.increment("r", "f:live")
				x.before(bigtableemu.CheckAndMutateRow, func() { x.increment("r", absent) })
				both := increment(absent, 10)
				both.Increment("f", "live", 10)
				_, err := x.ApplyReadModifyWrite(x.ctx, "r", both)
				x.must(err)
				x.wantStored(counter(11), counter(11))
			})
		}
	}
}

func TestIncrementInAFamilyThatIsNotConfigured(t *testing.T) {
	x := newFixture(t, bigtablettl.Config{}, bigtableemu.Families{"aged": bigtable.MaxAgePolicy(time.Hour), "plain": bigtable.MaxVersionsPolicy(1)})
	x.put("r", "aged:n", at(0), counter(41))
	x.put("r", "plain:n", at(0), counter(41))
	x.clock.Advance(30 * time.Minute)
	equal(t, "live", x.increment("r", "aged:n"), 42)
	x.clock.Advance(time.Hour)
	equal(t, "expired", x.increment("r", "aged:n"), 1)
	calls := x.server.Record()
	equal(t, "ageless", x.increment("r", "plain:n"), 42)
	equal(t, "calls", calls.Count(), 1)
}

func TestNothingIsResetByAnOldRule(t *testing.T) {
	x := newFixture(t, bigtablettl.Config{Families: families{"f": modeNamed("offset,latest")}, SchemaRefresh: 100 * day},
		bigtableemu.Families{"aged": bigtable.MaxAgePolicy(time.Hour)})
	x.put("r", "f:n", at(0), counter(41))
	x.put("r", "aged:n", at(0), counter(41))
	x.clock.Advance(2 * time.Hour)
	x.must(x.server.Admin.SetGCPolicy(x.ctx, "test", "f", bigtable.MaxAgePolicy(day)))
	x.must(x.server.Admin.SetGCPolicy(x.ctx, "test", "aged", bigtable.MaxAgePolicy(day)))

	remove := x.server.Inject(bigtableemu.Fault{Method: bigtableemu.GetTable, Fail: status.Error(codes.PermissionDenied, "no")})
	_, err := x.ApplyReadModifyWrite(x.ctx, "r", increment("f:n", 1))
	equal(t, "with no look at the rule", status.Code(err), codes.PermissionDenied)
	remove()
	_, err = x.ApplyReadModifyWrite(x.ctx, "r", increment("f:n", 1))
	wantError(t, err, expiry.ErrSchemaMismatch)
	x.wantStored(counter(41), counter(41))
	equal(t, "live again", x.increment("r", "aged:n"), 42)
}
