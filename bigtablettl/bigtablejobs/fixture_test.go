package bigtablejobs_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/bigtablettl/bigtablejobs"
	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

const day = 24 * time.Hour

var (
	start   = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	execute = jobs.Options{Execute: true}
	shorten = jobs.RetimeOptions{Options: execute, Shorten: true}

	offset = bigtablettl.Family{Strategy: bigtablettl.Offset, MaxAge: 30 * day, Versions: bigtablettl.KeepLatest, Sidecar: true}
)

func days(n int) expiry.Lifetime { return expiry.After(time.Duration(n) * day) }

// eachKind runs a test for each kind of family that records write times.
func eachKind(t *testing.T, test func(*testing.T, bigtablettl.Family)) {
	for name, versions := range map[string]bigtablettl.Versions{
		"latest": bigtablettl.KeepLatest, "all": bigtablettl.KeepAll, "per expiry": bigtablettl.KeepPerExpiry,
	} {
		t.Run("offset "+name, func(t *testing.T) {
			test(t, bigtablettl.Family{Strategy: bigtablettl.Offset, MaxAge: 30 * day, Versions: versions, Sidecar: true})
		})
		t.Run("timestamp "+name, func(t *testing.T) {
			test(t, bigtablettl.Family{Strategy: bigtablettl.ExpiryTimestamp, Versions: versions, Sidecar: true})
		})
	}
}

// A fixture is a table with one configured family, "f". Keys are "customer#...".
// The default lifetime is 30 days.
type fixture struct {
	*bigtableemu.Server
	*bigtablejobs.Jobs
	t       testing.TB
	ctx     context.Context
	clock   *emulatortest.Clock
	cfg     bigtablettl.Config
	wrapped *bigtablettl.Table
	policy  atomic.Pointer[expiry.PerCustomer]
}

type lifetimes = map[string]expiry.Lifetime

func newFixture(t testing.TB, family bigtablettl.Family) *fixture {
	t.Helper()
	f := newBareFixture(t, family, bigtableemu.Options{})
	f.must(bigtablettl.Provision(f.ctx, f.Admin, f.TableName, f.cfg))
	f.open()
	return f
}

// newBareFixture leaves the schema as opts make it.
func newBareFixture(t testing.TB, family bigtablettl.Family, opts bigtableemu.Options) *fixture {
	t.Helper()
	f := &fixture{t: t, ctx: t.Context(), clock: emulatortest.NewClock(start)}
	opts.Clock = f.clock
	f.Server = bigtableemu.New(t, opts)
	f.Table = f.Client.Open(f.TableName)
	f.setPolicy(nil)
	family.Policy = expiry.PolicyFunc(func(ctx context.Context, target expiry.Target) (expiry.Lifetime, error) {
		return f.policy.Load().Lifetime(ctx, target)
	})
	f.configure(bigtablettl.Config{
		Families: map[string]bigtablettl.Family{"f": family},
		Customer: func(key string) string { customer, _, _ := strings.Cut(key, "#"); return customer },
		Now:      f.clock.Now,
	})
	return f
}

func (f *fixture) configure(cfg bigtablettl.Config) {
	f.t.Helper()
	var err error
	f.cfg = cfg
	f.Jobs, err = bigtablejobs.New(f.Client, f.Admin, f.TableName, cfg)
	f.must(err)
}

func (f *fixture) open() {
	f.t.Helper()
	var err error
	f.wrapped, err = bigtablettl.Open(f.ctx, f.Client, f.Admin, f.TableName, f.cfg)
	f.must(err)
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) setPolicy(customers lifetimes) {
	f.policy.Store(&expiry.PerCustomer{Default: days(30), Customers: customers})
}

func set(column string, ts bigtable.Timestamp, value string) *bigtable.Mutation {
	m := bigtable.NewMutation()
	m.Set("f", column, ts, []byte(value))
	return m
}

// write sets f:c through the wrapper, now.
func (f *fixture) write(key, value string) {
	f.t.Helper()
	f.must(f.wrapped.Apply(f.ctx, key, set("c", bigtable.ServerTime, value)))
}

// writeBare sets f:c as a program without the wrapper would, so long ago.
func (f *fixture) writeBare(key, value string, ago time.Duration) {
	f.t.Helper()
	f.must(f.Table.Apply(f.ctx, key, set("c", bigtable.Time(f.clock.Now().Add(-ago)), value)))
}

// fill writes n rows, dealt to the customers c0 to c3.
func (f *fixture) fill(n int) (keys []string) {
	f.t.Helper()
	for i := range n {
		keys = append(keys, fmt.Sprintf("c%d#%06d", i%4, i))
	}
	errs, err := f.wrapped.ApplyBulk(f.ctx, keys, slices.Repeat([]*bigtable.Mutation{set("c", bigtable.ServerTime, "v")}, n))
	if f.must(err); errs != nil {
		f.t.Fatal(errs)
	}
	return keys
}

// since spells a time as days from the start.
func since(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return fmt.Sprint(t.Sub(start).Hours() / 24)
}

// visible returns what the wrapper shows, as "key value written expires".
func (f *fixture) visible() (cells []string) {
	f.t.Helper()
	f.must(f.wrapped.InspectRows(f.ctx, bigtable.InfiniteRange(""), func(row bigtablettl.Row) bool {
		for _, c := range row["f"] {
			cells = append(cells, fmt.Sprintf("%s %.8s %s %s", c.Row, c.Value, since(c.Written), since(c.Expires)))
		}
		return true
	}))
	return cells
}

// stored returns what the bare client shows, as "key column timestamp value".
func (f *fixture) stored() (cells []string) {
	f.t.Helper()
	f.must(f.Table.ReadRows(f.ctx, bigtable.InfiniteRange(""), func(row bigtable.Row) bool {
		for _, family := range slices.Sorted(maps.Keys(row)) {
			for _, c := range row[family] {
				cells = append(cells, fmt.Sprintf("%s %s %s %s", c.Row, c.Column, since(time.UnixMicro(int64(c.Timestamp))), c.Value))
			}
		}
		return true
	}))
	return cells
}

func (f *fixture) wantVisible(want ...string) {
	f.t.Helper()
	wantEqual(f.t, "visible cells", f.visible(), want)
}

func (f *fixture) wantRetimed(opts jobs.RetimeOptions, want jobs.Retimed) jobs.Result[jobs.Retimed] {
	f.t.Helper()
	got, err := f.Retime(f.ctx, opts)
	f.must(err)
	wantEqual(f.t, "retime's counts", got.Total, want)
	return got
}

// before runs rival once, just before the first call of a method.
func (f *fixture) before(method bigtableemu.Method, rival func() error) {
	var ran atomic.Bool
	f.Inject(bigtableemu.Fault{Method: method, Times: 1, Before: func(bigtableemu.Request) {
		ran.Store(true)
		if err := rival(); err != nil {
			f.t.Errorf("the rival failed: %v", err)
		}
	}})
	f.t.Cleanup(func() {
		if !ran.Load() {
			f.t.Errorf("there was no %s call to race with", method)
		}
	})
}

func wantEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
