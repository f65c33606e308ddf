package bigtablettl_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
)

func TestRowLimitCountsLiveRows(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		for i, row := range []string{"dead1", "live1", "dead2", "live2", "live3"} {
			x.put(string(rune('a'+i)), "f:c", after(map[byte]time.Duration{'d': time.Second, 'l': day}[row[0]]), row)
		}
		x.clock.Advance(time.Second)
		equal(t, "rows", valuesOf(x.scan(x.Table, bigtable.LimitRows(2))), []string{"live1", "live2"})
		equal(t, "reversed", valuesOf(x.scan(x.Table, bigtable.LimitRows(2), bigtable.ReverseScan())), []string{"live3", "live2"})
		x.wantStored("dead1", "live1", "dead2", "live2", "live3")
	})
}

func TestRowLimitWhereTheClientDropsRows(t *testing.T) {
	x := oneFamily(t, "offset,all")
	for i, row := range numbered("r%02d", 60) {
		x.put(row, "f:c", at(-time.Second), "wanted")
		x.put(row, "f:c", at(0), map[bool]string{true: "wanted", false: "other"}[i%20 == 7])
	}
	newest := bigtable.RowFilter(inColumn(bigtable.LatestNFilter(1), bigtable.ValueFilter("wanted")))
	rows := func(opts ...bigtable.ReadOption) (keys []string) {
		for _, item := range x.scan(x.Table, append(opts, newest)...) {
			keys = append(keys, item.Row)
		}
		return keys
	}
	x.server.Inject(bigtableemu.Fault{Method: bigtableemu.ReadRows, Skip: 1, Times: 1, CutAfter: 3})
	equal(t, "rows", rows(bigtable.LimitRows(2)), []string{"r07", "r27"})
	equal(t, "reversed", rows(bigtable.LimitRows(2), bigtable.ReverseScan()), []string{"r47", "r27"})
	equal(t, "short", rows(bigtable.LimitRows(4)), []string{"r07", "r27", "r47"})
	equal(t, "none", rows(bigtable.LimitRows(0)), nil)
}

func TestReadStatisticsComeThrough(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:c", at(0), "v")
		x.put("s", "f:c", at(0), "v")
		var returned int64
		x.scan(x.Table, bigtable.LimitRows(1), bigtable.WithFullReadStats(func(s *bigtable.FullReadStats) { returned = s.ReadIterationStats.RowsReturnedCount }))
		equal(t, "rows returned", returned, 1)
	}, "offset")
}

func TestEmptyConfigHidesGarbage(t *testing.T) {
	hour, two := bigtable.MaxAgePolicy(time.Hour), bigtable.MaxVersionsPolicy(2)
	x := newFixture(t, bigtablettl.Config{}, bigtableemu.Families{
		"age": hour, "both": bigtable.IntersectionPolicy(hour, two), "either": bigtable.UnionPolicy(hour, two), "none": nil,
	})
	for _, family := range []string{"age", "both", "either", "none"} {
		for _, age := range []time.Duration{time.Minute, time.Hour, 61 * time.Minute} {
			x.put("r", family+":c", at(-age), family+age.String())
		}
	}
	want := []string{"age1m0s", "both1m0s", "both1h0m0s", "either1m0s", "none1m0s", "none1h0m0s", "none1h1m0s"}
	x.wantVisible(want...)
	equal(t, "stored", len(x.scan(x.bare)), 12)
	_, err := x.server.Collect(x.ctx)
	x.must(err)
	x.wantStored(want...)
}

func TestOneFamilyGetsABareRange(t *testing.T) {
	x := newFixture(t, bigtablettl.Config{Families: families{"f": modeNamed("offset,latest")}}, bigtableemu.Families{"other": nil})
	calls := x.server.Record()
	x.scan(x.Table, bigtable.RowFilter(bigtable.FamilyFilter("f")))
	stages := calls.Requests()[0].Message.(*btpb.ReadRowsRequest).Filter.GetChain().GetFilters()
	equal(t, "stages", len(stages), 2)
	equal(t, "start", stages[0].GetTimestampRangeFilter().GetStartTimestampMicros(), int64(at(-time.Hour+time.Millisecond)))
}

func TestTimestampFiltersNeedASidecarOrStoredTime(t *testing.T) {
	x := newFixture(t, bigtablettl.Config{Families: families{"f": modeNamed("expiry,latest"), "side": modeNamed("expiry,all")}}, bigtableemu.Families{"plain": nil})
	for _, family := range []string{"f", "side", "plain"} {
		x.put("r", family+":c", at(0), family)
	}
	times := func(d time.Duration) bigtable.Filter {
		return bigtable.TimestampRangeFilterMicros(at(d), at(d+time.Second))
	}
	_, err := x.ReadRow(x.ctx, "r", bigtable.RowFilter(times(0)))
	wantError(t, err, expiry.ErrUnsupported, `"f"`, "Sidecar", "StoredTime")
	others := bigtable.ChainFilters(times(0), bigtable.FamilyFilter("plain|side"))
	equal(t, "in other families", valuesOf(x.scan(x.Table, bigtable.RowFilter(others))), []string{"plain", "side"})

	x.ctx = bigtablettl.StoredTime(x.ctx)
	equal(t, "in stored time", x.scan(x.Table, bigtable.RowFilter(times(time.Hour))), []bigtable.ReadItem{
		{Row: "r", Column: "f:c", Timestamp: at(time.Hour), Value: []byte("f")},
		{Row: "r", Column: "side:c", Timestamp: at(time.Hour), Value: []byte("side")},
	})
	m := bigtable.NewMutation()
	m.DeleteTimestampRange("side", "c", at(time.Hour), 0)
	x.must(x.Apply(x.ctx, "r", m))
	equal(t, "left, with no sidecar", valuesOf(x.scan(x.bare)), []string{"f", "plain"})
}

func TestSelectiveReadsMoveLittle(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		keys := numbered("r%02d", 30)
		var muts []*bigtable.Mutation
		for i, key := range keys {
			m := bigtable.NewMutation()
			for _, c := range numbered("c%02d", 20) {
				m.Set("f", c, at(-time.Duration(i)*time.Second), []byte(key+strings.Repeat(".", 100)))
			}
			muts = append(muts, m)
		}
		errs, err := x.ApplyBulk(x.ctx, keys, muts)
		x.must(errors.Join(append(errs, err)...))
		for name, filter := range map[string]bigtable.Filter{
			"one column":   bigtable.ChainFilters(bigtable.LatestNFilter(1), bigtable.ColumnFilter("^c07$")),
			"column range": bigtable.ColumnRangeFilter("f", "c03", "c05"),
			"value":        bigtable.ChainFilters(bigtable.LatestNFilter(1), bigtable.ValueFilter("r11.*")),
			"write time":   bigtable.TimestampRangeFilterMicros(at(-time.Second), at(time.Second)),
		} {
			calls := x.server.Record()
			returned := 0
			for _, item := range x.scan(x.Table, bigtable.RowFilter(filter)) {
				returned += len(item.Row) + len(item.Column) + len(item.Value)
			}
			calls.Stop()
			if moved := calls.Requests()[0].ReplyBytes; returned == 0 || moved > 2*returned {
				t.Errorf("%s: moved %d bytes to return %d", name, moved, returned)
			}
		}
	}, "expiry,latest+sidecar", "offset,all")
}

func TestFilterAtTheServicesLimits(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:dead", after(time.Second), "v")
		x.put("r", "f:live", at(0), "v")
		x.put("r", "f:other", at(0), "w")
		x.clock.Advance(time.Second)
		deep := bigtable.ValueFilter("v")
		for range 19 {
			deep = bigtable.InterleaveFilters(deep, bigtable.BlockAllFilter())
		}
		for _, filter := range []bigtable.Filter{deep, bigtable.ValueFilter("v|" + strings.Repeat("x", 20_470))} {
			equal(t, "bare", valuesOf(x.scan(x.bare, bigtable.RowFilter(filter))), []string{"v", "v"})
			equal(t, "wrapped", valuesOf(x.scan(x.Table, bigtable.RowFilter(filter))), []string{"v"})
		}
	}, "offset")
}

func TestBadFilterIsRejectedInTheClientToo(t *testing.T) {
	x := oneFamily(t, "offset,all")
	for _, bad := range []bigtable.Filter{bigtable.LatestNFilter(0), bigtable.ValueFilter("("), bigtable.CellsPerRowLimitFilter(-1), bigtable.CellsPerRowOffsetFilter(-1)} {
		_, err := x.ReadRow(x.ctx, "r", bigtable.RowFilter(bigtable.ChainFilters(bigtable.LatestNFilter(1), bad)))
		equal(t, bad.String(), status.Code(err), codes.InvalidArgument)
	}
}

func TestRowSampleKeepsCellsWithTheirSidecars(t *testing.T) {
	x := oneFamily(t, "expiry,latest+sidecar")
	for _, row := range numbered("r%02d", 60) {
		x.put(row, "f:c", at(0), "v")
	}
	items := x.scan(x.Table, bigtable.RowFilter(inColumn(bigtable.ValueFilter("v"), bigtable.RowSampleFilter(0.5))))
	if len(items) == 0 || len(items) == 60 || slices.ContainsFunc(items, func(item bigtable.ReadItem) bool { return item.Timestamp != at(0) }) {
		t.Errorf("the sample is %v", items)
	}
}

func TestInspectRowsCostsNoFurtherCall(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:c", after(time.Minute), "v")
		want := x.inspect("r", "f:c")
		equal(t, "write time is known", !want.Written.IsZero(), x.f.Sidecar)
		calls := x.server.Record()
		var got []expiry.Info
		x.must(x.InspectRows(x.ctx, bigtable.SingleRow("r"), func(row bigtablettl.Row) bool {
			got = append(got, row["f"][0].Info)
			return true
		}))
		equal(t, "info", got, []expiry.Info{want})
		equal(t, "calls", calls.Count(), 1)
	})
}
