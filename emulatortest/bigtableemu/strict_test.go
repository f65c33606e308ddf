package bigtableemu_test

import (
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
)

func nested(depth int) bigtable.Filter {
	if depth == 1 {
		return bigtable.PassAllFilter()
	}
	return bigtable.ChainFilters(bigtable.PassAllFilter(), nested(depth-1))
}

func TestStrictFilters(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil})
	a, b, pass := bigtable.LabelFilter("a"), bigtable.LabelFilter("b"), bigtable.PassAllFilter()
	const overhead = 4 // a field's tag and length
	for name, c := range map[string]struct {
		filter bigtable.Filter
		want   codes.Code
	}{
		"20 deep":               {nested(20), codes.OK},
		"21 deep":               {nested(21), codes.InvalidArgument},
		"20480 bytes":           {bigtable.ValueFilter(strings.Repeat("x", 20480-overhead)), codes.OK},
		"20481 bytes":           {bigtable.ValueFilter(strings.Repeat("x", 20481-overhead)), codes.InvalidArgument},
		"chain of one":          {bigtable.ChainFilters(pass), codes.InvalidArgument},
		"interleave of one":     {bigtable.ConditionFilter(pass, nil, bigtable.InterleaveFilters(pass)), codes.InvalidArgument},
		"colon in family":       {bigtable.FamilyFilter("(?:f)"), codes.InvalidArgument},
		"labels side by side":   {bigtable.InterleaveFilters(a, b), codes.OK},
		"labels in a chain":     {bigtable.ChainFilters(a, pass, bigtable.InterleaveFilters(pass, b)), codes.InvalidArgument},
		"long label":            {bigtable.LabelFilter(strings.Repeat("a", 16)), codes.InvalidArgument},
		"negative range bounds": {bigtable.TimestampRangeFilterMicros(-2000, 0), codes.InvalidArgument},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := s.Table.ReadRow(t.Context(), "absent", bigtable.RowFilter(c.filter))
			wantCode(t, err, c.want)
			wantCode(t, s.Table.Apply(t.Context(), "absent", bigtable.NewCondMutation(c.filter, set("f", "c", start, "v"), nil)), c.want)
		})
	}
}

func TestStrictWritesAreAtomicAndAligned(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil, "sum": bigtableemu.Sum(nil)})
	ts := bigtable.Time(start)
	cases := []struct {
		key  string
		add  func(*bigtable.Mutation)
		want codes.Code
	}{
		{"family", func(m *bigtable.Mutation) { m.DeleteCellsInFamily("other") }, codes.NotFound},
		{"qualifier", func(m *bigtable.Mutation) { m.Set("f", strings.Repeat("q", 16<<10+1), ts, nil) }, codes.InvalidArgument},
		{"good", func(m *bigtable.Mutation) { m.DeleteCellsInColumn("f", strings.Repeat("q", 16<<10)) }, codes.OK},
		{strings.Repeat("k", 4<<10+1), func(*bigtable.Mutation) {}, codes.InvalidArgument},
		{"negative", func(m *bigtable.Mutation) { m.Set("f", "d", -2000, nil) }, codes.InvalidArgument},
		{"range", func(m *bigtable.Mutation) { m.DeleteTimestampRange("f", "d", ts, ts) }, codes.InvalidArgument},
		{"set in sum", func(m *bigtable.Mutation) { m.Set("sum", "d", ts, nil) }, codes.InvalidArgument},
		{"add in plain", func(m *bigtable.Mutation) { m.AddIntToCell("f", "d", ts, 1) }, codes.InvalidArgument},
	}
	var keys []string
	var mutations []*bigtable.Mutation
	for _, c := range cases {
		m := set("f", "c", start, "v")
		c.add(m)
		wantCode(t, s.Table.Apply(t.Context(), c.key, m), c.want)
		keys, mutations = append(keys, c.key), append(mutations, m)
	}
	errs, err := s.Table.ApplyBulk(t.Context(), keys, mutations)
	must(t, err)
	for i, c := range cases {
		wantCode(t, errs[i], c.want)
	}
	wantCells(t, s.Table, "good f:c 0s v")
}

func TestStrictRequestSizes(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil})
	m := bigtable.NewMutation()
	for range 100_001 {
		m.DeleteRow()
	}
	wantCode(t, s.Table.Apply(t.Context(), "r", m), codes.InvalidArgument)
	keys := make(bigtable.RowList, 129)
	for i := range keys {
		keys[i] = strings.Repeat("k", 4<<10)
	}
	wantCode(t, s.Table.ReadRows(t.Context(), keys, func(bigtable.Row) bool { return true }), codes.InvalidArgument)
}

// The Go client cannot send these filters.
func TestStrictRawFilters(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil})
	conn, err := grpc.NewClient(s.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	for _, filter := range []*bigtablepb.RowFilter{
		{Filter: &bigtablepb.RowFilter_TimestampRangeFilter{TimestampRangeFilter: &bigtablepb.TimestampRange{EndTimestampMicros: 999}}},
		{Filter: &bigtablepb.RowFilter_Condition_{Condition: &bigtablepb.RowFilter_Condition{
			TrueFilter: &bigtablepb.RowFilter{Filter: &bigtablepb.RowFilter_Sink{Sink: true}},
		}}},
	} {
		stream, err := bigtablepb.NewBigtableClient(conn).ReadRows(t.Context(), &bigtablepb.ReadRowsRequest{
			TableName: "projects/test-project/instances/test-instance/tables/test", Filter: filter,
		})
		must(t, err)
		_, err = stream.Recv()
		wantCode(t, err, codes.InvalidArgument)
	}
}

func TestLenient(t *testing.T) {
	s := bigtableemu.New(t, bigtableemu.Options{Lenient: true, Emulator: bigtableemu.InProcess, Families: bigtableemu.Families{"f": nil}})
	_, err := s.Table.ReadRow(t.Context(), "r", bigtable.RowFilter(nested(21)))
	must(t, err)
}

func TestReplicatedRuleChanges(t *testing.T) {
	const day = 24 * time.Hour
	s := bigtableemu.New(t, bigtableemu.Options{MultiCluster: true, Families: bigtableemu.Families{"f": bigtable.MaxAgePolicy(2 * day)}})
	change := func(rule bigtable.GCPolicy, opts ...bigtable.GCPolicyOption) error {
		return s.Admin.SetGCPolicyWithOptions(t.Context(), s.TableName, "f", rule, opts...)
	}
	wantCode(t, change(bigtable.MaxAgePolicy(time.Microsecond)), codes.InvalidArgument)
	wantCode(t, change(bigtable.MaxAgePolicy(3*day)), codes.FailedPrecondition)
	wantCode(t, change(bigtable.MaxAgePolicy(93*day), bigtable.IgnoreWarnings()), codes.FailedPrecondition)
	wantCode(t, change(bigtable.NoGcPolicy(), bigtable.IgnoreWarnings()), codes.FailedPrecondition)
	must(t, change(bigtable.MaxAgePolicy(92*day), bigtable.IgnoreWarnings()))
	must(t, change(bigtable.MaxAgePolicy(day)))
}
