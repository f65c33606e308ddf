package bigtablettl_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
)

var writes = []bigtableemu.Method{bigtableemu.MutateRow, bigtableemu.MutateRows, bigtableemu.CheckAndMutateRow, bigtableemu.ReadModifyWriteRow}

func TestShorterWriteHidesLongerOne(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:c", after(time.Hour), "old")
		x.put("r", "f:c", after(time.Minute), "new")
		x.wantVisible("new")
		x.clock.Advance(time.Minute)
		x.wantVisible()
		x.wantStored("new")
	}, "latest")
}

func TestExpiryIsExact(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:c", after(time.Minute), "v")
		x.clock.Set(start.Add(time.Minute - time.Nanosecond))
		x.wantVisible("v")
		for _, late := range []time.Duration{0, time.Nanosecond, 1500 * time.Microsecond} {
			x.clock.Set(start.Add(time.Minute + late)) // the strict server refuses bounds between milliseconds
			x.wantVisible()
		}
		x.wantStored("v")
		equal(t, "with IncludeExpired", valuesOf((&fixture{t: t, ctx: expiry.IncludeExpired(x.ctx)}).scan(x.Table)), []string{"v"})
	})
}

func TestCollectorTakesCellsOnlyOnceExpired(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:c", after(3*time.Hour), "v")
		x.clock.Advance(3*time.Hour - time.Millisecond)
		_, err := x.server.Collect(x.ctx)
		x.must(err)
		x.wantVisible("v")
		x.clock.Advance(2 * time.Second)
		_, err = x.server.Collect(x.ctx)
		x.must(err)
		x.wantNothingStored()
	})
}

func TestOneCallReadsTheClockOnce(t *testing.T) {
	ticking := emulatortest.NewClock(start)
	x := newFixture(t, bigtablettl.Config{
		Families: families{"f": modeNamed("expiry,latest"), "g": modeNamed("offset,all")},
		Now:      func() time.Time { return ticking.Advance(7 * time.Millisecond) },
	}, nil)
	m := set("f:a", bigtable.ServerTime, "1")
	m.Set("f", "b", after(time.Hour), nil)
	m.Set("g", "c", bigtable.ServerTime, nil)
	errs, err := x.ApplyBulk(x.ctx, []string{"r", "s"}, []*bigtable.Mutation{m, m})
	x.must(errors.Join(append(errs, err)...))
	want := x.inspect("r", "f:a").Expires
	for _, column := range []string{"f:b", "g:c"} {
		equal(t, column, x.inspect("s", column).Expires, want)
	}
}

func TestDeleteRemovesExpiredCells(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:c", bigtable.ServerTime, "v")
		x.put("s", "f:c", bigtable.ServerTime, "v")
		x.clock.Advance(day)
		column := bigtable.NewMutation()
		column.DeleteCellsInColumn("f", "c")
		x.must(errors.Join(x.Apply(x.ctx, "r", deleteRow()), x.Apply(x.ctx, "s", column)))
		x.wantNothingStored()
	})
}

func TestRetryAfterLostReply(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.server.Inject(bigtableemu.Fault{Times: 1, DropReply: true,
			Match:  func(r bigtableemu.Request) bool { return r.Method != bigtableemu.ReadRows },
			Before: func(bigtableemu.Request) { x.clock.Advance(time.Second) }})
		calls := x.server.Record()
		x.put("r", "f:c", bigtable.ServerTime, "v")
		equal(t, "attempts", calls.Count(writes...), 2)
		x.wantStored("v")
		x.wantExpiry("r", "f:c", time.Hour)
	})
}

func TestVeryLongLifetimes(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:a", after(math.MaxInt64), "292 years")
		x.must(x.Apply(expiry.WithLifetime(x.ctx, expiry.After(math.MaxInt64)), "r", set("f:b", bigtable.ServerTime, "by context")))
		x.put("r", "f:c", bigtablettl.Expires(expiry.At(time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC))), "9999")
		x.put("r", "f:d", bigtablettl.Expires(expiry.Never()), "never")
		x.put("r", "f:e", bigtablettl.Expires(expiry.At(time.Unix(1<<60, 0))), "past any calendar")
		x.wantExpiry("r", "f:a", time.Duration(math.MaxInt64).Truncate(time.Millisecond))
		x.wantExpiry("r", "f:b", time.Duration(math.MaxInt64).Truncate(time.Millisecond))
		for _, column := range []string{"f:c", "f:d", "f:e"} {
			equal(t, column, x.inspect("r", column).Expires, time.Time{})
		}
		x.clock.Set(start.AddDate(300, 0, 0))
		x.wantVisible("9999", "never", "past any calendar")
	})
}

func TestLifetimePrecedence(t *testing.T) {
	f := bigtablettl.Family{Strategy: bigtablettl.Offset, MaxAge: 2 * day, Versions: bigtablettl.KeepLatest,
		Policy: expiry.PerCustomer{Customers: map[string]expiry.Lifetime{"acme": expiry.After(time.Hour), "globex": expiry.After(3 * day), "held": expiry.Hold()}}}
	x := newFixture(t, bigtablettl.Config{Families: families{"f": f}, Customer: customerOf}, nil)
	brief := expiry.WithLifetime(x.ctx, expiry.After(time.Minute))
	for _, c := range []struct {
		row  string
		ctx  context.Context
		ts   bigtable.Timestamp
		want time.Time
	}{
		{"held#1", brief, after(time.Second), time.Time{}},
		{"acme#cell", brief, after(time.Second), start.Add(time.Second)},
		{"acme#context", brief, bigtable.ServerTime, start.Add(time.Minute)},
		{"acme#other table", expiry.WithLifetime(x.ctx, expiry.Never(), "other"), bigtable.ServerTime, start.Add(time.Hour)},
		{"acme#key wins", expiry.WithCustomer(x.ctx, "globex"), bigtable.ServerTime, start.Add(time.Hour)},
		{"#nobody", expiry.WithCustomer(x.ctx, "globex"), bigtable.ServerTime, start.Add(3 * day)},
		{"usual#1", x.ctx, at(-time.Hour), start.Add(2*day - time.Hour)},
	} {
		x.must(x.Apply(c.ctx, c.row, set("f:c", c.ts, c.row)))
		equal(t, c.row, x.inspect(c.row, "f:c").Expires, c.want)
	}
	for _, step := range []struct {
		at      time.Duration
		visible []string
	}{
		{time.Hour - time.Millisecond, []string{"#nobody", "acme#key wins", "acme#other table", "held#1", "usual#1"}},
		{time.Hour, []string{"#nobody", "held#1", "usual#1"}},
		{2 * day, []string{"#nobody", "held#1"}},
		{3 * day, []string{"held#1"}},
	} {
		x.clock.Set(start.Add(step.at))
		x.wantVisible(step.visible...)
	}
	equal(t, "stored cells", len(x.scan(x.bare)), 7)
}

func TestBadWritesAreRefusedWhole(t *testing.T) {
	down := errors.New("contracts are down")
	failing := modeNamed("expiry,latest")
	failing.Policy = expiry.PolicyFunc(func(context.Context, expiry.Target) (expiry.Lifetime, error) { return expiry.Lifetime{}, down })
	x := newFixture(t, bigtablettl.Config{Customer: customerOf, Families: families{
		"f": modeNamed("offset,latest"), "side": modeNamed("offset,all"), "failing": failing,
		"unset":   {Strategy: bigtablettl.ExpiryTimestamp, Versions: bigtablettl.KeepLatest},
		"ancient": {Strategy: bigtablettl.Offset, MaxAge: 100 * 365 * day, Versions: bigtablettl.KeepLatest},
	}}, bigtableemu.Families{"plain": nil})
	put := func(family, qualifier string, ts bigtable.Timestamp) func(*bigtable.Mutation) {
		return func(m *bigtable.Mutation) { m.Set(family, qualifier, ts, nil) }
	}
	for _, c := range []struct {
		name, row string
		add       func(*bigtable.Mutation)
		want      error
		words     []string
	}{
		{"timestamp 0", "a#", put("f", "c", 0), expiry.ErrAlreadyExpired, []string{`"f"`, "unit"}},
		{"milliseconds", "a#", put("f", "c", bigtable.Timestamp(start.UnixMilli())), expiry.ErrAlreadyExpired, []string{`"f"`}},
		{"nanoseconds", "a#", put("f", "c", bigtable.Timestamp(start.UnixNano())), expiry.ErrUnsupported, []string{`"f"`, "Expires"}},
		{"an expiry as write time", "a#", put("f", "c", at(time.Hour+time.Millisecond)), expiry.ErrUnsupported, []string{"hour ahead"}},
		{"overflowed time", "a#", put("f", "c", bigtable.Time(start.AddDate(300, 0, 0))), expiry.ErrUnsupported, []string{"2262"}},
		{"zero lifetime", "a#", put("f", "c", after(0)), expiry.ErrAlreadyExpired, nil},
		{"negative lifetime", "a#", put("f", "c", after(-time.Hour)), expiry.ErrAlreadyExpired, nil},
		{"zero instant", "a#", put("f", "c", bigtablettl.Expires(expiry.At(time.Time{}))), expiry.ErrAlreadyExpired, nil},
		{"no lifetime", "a#", put("unset", "c", bigtable.ServerTime), expiry.ErrNoLifetime, []string{`"unset"`, "Policy"}},
		{"nothing to keep", "a#", put("unset", "c", bigtablettl.Expires(expiry.Keep())), expiry.ErrNoLifetime, []string{`"unset"`, "Keep"}},
		{"policy fails", "a#", put("failing", "c", after(time.Hour)), down, []string{`"failing"`}},
		{"no customer", "#1", put("f", "c", after(time.Hour)), expiry.ErrNoLifetime, []string{"WithCustomer"}},
		{"not configured", "a#", put("plain", "c", after(time.Hour)), expiry.ErrUnsupported, []string{`"plain"`, "Config.Families"}},
		{"sidecar prefix", "a#", put("side", sidecarPrefix+"c", bigtable.ServerTime), expiry.ErrUnsupported, []string{`"side"`}},
		{"long qualifier", "a#", put("side", strings.Repeat("q", 16<<10), bigtable.ServerTime), expiry.ErrUnsupported, []string{"16378"}},
		{"before 1970", "a#", put("ancient", "c", after(time.Hour)), expiry.ErrUnsupported, []string{"1970"}},
		{"range with no sidecar", "a#", func(m *bigtable.Mutation) { m.DeleteTimestampRange("f", "c", 0, at(0)) }, expiry.ErrUnsupported, []string{"StoredTime"}},
		{"inverted range", "a#", func(m *bigtable.Mutation) { m.DeleteTimestampRange("side", "c", at(0), at(-day)) }, expiry.ErrUnsupported, []string{"start"}},
		{"aggregate", "a#", func(m *bigtable.Mutation) { m.AddIntToCell("f", "c", at(0), 1) }, expiry.ErrUnsupported, []string{"KeepPerExpiry"}},
		{"too many", "a#", func(m *bigtable.Mutation) {
			for range 50_000 {
				m.Set("f", "c", at(0), nil)
			}
		}, expiry.ErrUnsupported, []string{"split"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := set("plain:good", at(0), "good")
			c.add(m)
			calls := x.server.Record()
			defer calls.Stop()
			errs, err := x.ApplyBulk(x.ctx, []string{c.row}, []*bigtable.Mutation{m})
			equal(t, "bulk error", err, nil)
			for _, err := range []error{errs[0], x.Apply(x.ctx, c.row, m), x.Apply(x.ctx, c.row, bigtable.NewCondMutation(nil, nil, m))} {
				wantError(t, err, c.want, c.words...)
				if code := status.Code(err); code != codes.InvalidArgument && code != codes.FailedPrecondition {
					t.Errorf("the code is %v", code)
				}
			}
			equal(t, "writes", calls.Count(writes...), 0)
		})
	}
	x.wantNothingStored()
}

func TestUnknownOperationIsRefused(t *testing.T) {
	x := oneFamily(t, "offset,latest")
	wantError(t, x.Apply(x.ctx, "r", bigtable.InternalNewMutationFromProto([]*btpb.Mutation{{}})), expiry.ErrUnsupported, "upgrade")
}

func TestBareTableRejectsExpires(t *testing.T) {
	x := oneFamily(t, "offset,latest")
	equal(t, "code", status.Code(x.bare.Apply(x.ctx, "r", set("f:c", after(time.Hour), "v"))), codes.InvalidArgument)
}

func TestCallersMutationIsNotEdited(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		m := set("f:c", after(time.Minute), "v")
		x.must(x.Apply(x.ctx, "r", m))
		x.clock.Advance(time.Hour)
		x.must(x.Apply(x.ctx, "r", m))
		x.wantExpiry("r", "f:c", time.Hour+time.Minute)
	})
}

func TestBulkErrorsAreAligned(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.server.Inject(bigtableemu.Fault{Method: bigtableemu.MutateRows, FailEntry: func(key string) error {
			if key == "denied" {
				return status.Error(codes.PermissionDenied, "no")
			}
			return nil
		}})
		errs, err := x.ApplyBulk(x.ctx, []string{"old", "a", "denied", "nil", "b", "denied"}, []*bigtable.Mutation{
			set("f:c", 0, "old"), set("f:c", at(0), "a"), set("f:c", at(0), "x"), nil, set("f:c", at(0), "b"), set("f:d", at(0), "y"),
		})
		x.must(err)
		var got []codes.Code
		for _, err := range errs {
			got = append(got, status.Code(err))
		}
		equal(t, "codes", got, []codes.Code{codes.InvalidArgument, codes.OK, codes.PermissionDenied, codes.InvalidArgument, codes.OK, codes.PermissionDenied})
		x.wantVisible("a", "b")
	})
}

func TestClientErrorsPassThrough(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.server.Inject(bigtableemu.Fault{Fail: status.Error(codes.Unauthenticated, "who?")})
		_, readErr := x.ReadRow(x.ctx, "r")
		_, bulkErr := x.ApplyBulk(x.ctx, []string{"r", "s"}, []*bigtable.Mutation{set("f:c", at(0), ""), set("f:c", 0, "")})
		for _, err := range []error{readErr, bulkErr, x.Apply(x.ctx, "r", set("f:c", at(0), "")), x.Touch(x.ctx, "r", "f", "c", expiry.Never())} {
			equal(t, "status", status.Convert(err).String(), "rpc error: code = Unauthenticated desc = who?")
		}
	}, "offset")
}

func TestAggregateBucketsExpire(t *testing.T) {
	x := newFixture(t, bigtablettl.Config{Customer: customerOf, Families: families{"f": {
		Strategy: bigtablettl.Offset, MaxAge: day, Versions: bigtablettl.KeepPerExpiry, Aggregate: bigtablettl.Sum,
		Policy: expiry.PerCustomer{Customers: map[string]expiry.Lifetime{"acme": expiry.After(time.Hour)}},
	}}}, nil)
	addOne := func(m *bigtable.Mutation, ts bigtable.Timestamp) {
		m.MergeBytesToCell("f", "hits", ts, []byte(counter(1)))
	}
	probe := bigtable.NewMutation()
	addOne(probe, at(0))
	if err := x.bare.Apply(x.ctx, "probe", probe); err != nil {
		t.Logf("this emulator takes no merge, even from the bare client: %v", err)
		addOne = func(m *bigtable.Mutation, ts bigtable.Timestamp) { m.AddIntToCell("f", "hits", ts, 1) }
	}
	x.must(x.bare.Apply(x.ctx, "probe", deleteRow()))
	for _, row := range []string{"acme#", "usual#"} {
		for _, bucket := range []time.Duration{0, 0, -time.Minute} {
			m := bigtable.NewMutation()
			m.AddIntToCell("f", "hits", at(bucket), 2)
			addOne(m, at(bucket))
			x.must(x.Apply(x.ctx, row, m))
			x.clock.Advance(time.Second)
		}
	}
	x.wantVisible(counter(6), counter(3), counter(6), counter(3))
	x.clock.Set(start.Add(59 * time.Minute))
	x.wantVisible(counter(6), counter(6), counter(3))
	x.wantStored(counter(6), counter(3), counter(6), counter(3))
	wantError(t, x.TouchRow(x.ctx, "acme#", expiry.Never()), expiry.ErrUnsupported, "bucket")
}

func TestKeepPerExpiryIsGooglesRecipe(t *testing.T) {
	x := oneFamily(t, "expiry,perExpiry")
	calls := x.server.Record()
	x.put("r", "f:c", bigtable.ServerTime, "v")
	ops := calls.Requests()[0].Message.(*btpb.MutateRowRequest).Mutations
	equal(t, "operations", len(ops), 1)
	equal(t, "timestamp", ops[0].GetSetCell().TimestampMicros, int64(at(time.Hour)))
}
