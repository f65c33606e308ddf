package readfilter_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"github.com/google/go-cmp/cmp"

	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btschema"
	"github.com/cloudttl/cloudttl/readfilter"
)

var now = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func randomPolicy(r *rand.Rand, depth int) bigtable.GCPolicy {
	switch n := r.IntN(3 + 3*depth); {
	case n <= 1:
		return bigtable.MaxAgePolicy(time.Duration(1+r.IntN(6)) * time.Hour)
	case n == 2:
		return bigtable.MaxVersionsPolicy(1 + r.IntN(4))
	case n%2 == 0:
		return bigtable.UnionPolicy(randomPolicy(r, depth-1), randomPolicy(r, depth-1))
	}
	return bigtable.IntersectionPolicy(randomPolicy(r, depth-1), randomPolicy(r, depth-1))
}

// compile compiles the rules of a server's table, but for those of some families.
func compile(t *testing.T, server *bigtableemu.Server, omit ...string) *readfilter.Table {
	t.Helper()
	source, err := btschema.Open(server.Admin, server.TableName)
	must(t, err)
	families, err := source.Families(t.Context())
	must(t, err)
	rules := map[string]readfilter.Rule{}
	for name, family := range families {
		if !slices.Contains(omit, name) {
			rules[name], err = readfilter.FromGCRule(family.GcRule)
			must(t, err)
		}
	}
	table, err := readfilter.Compile(rules)
	must(t, err)
	return table
}

func read(t *testing.T, server *bigtableemu.Server, f bigtable.Filter) (cells []string) {
	t.Helper()
	row, err := server.Table.ReadRow(t.Context(), "r", bigtable.RowFilter(f))
	must(t, err)
	for _, family := range slices.Sorted(maps.Keys(row)) {
		for _, item := range row[family] {
			cells = append(cells, fmt.Sprint(item.Column, " ", now.Sub(item.Timestamp.Time())))
		}
	}
	return cells
}

// showsWhatTheCollectorLeaves reads through each filter with the rules, then
// collects, and reads through it alone. The strict server checks the limits.
func showsWhatTheCollectorLeaves(t *testing.T, r *rand.Rand, families bigtableemu.Families, versions int, omit []string, filters ...bigtable.Filter) (collected int) {
	t.Helper()
	server := bigtableemu.New(t, bigtableemu.Options{Clock: emulatortest.NewClock(now), Families: families})
	m := bigtable.NewMutation()
	for _, name := range slices.Sorted(maps.Keys(families)) {
		for range versions {
			m.Set(name, "c", bigtable.Time(now.Add(-time.Duration(r.IntN(9)-1)*time.Hour+time.Duration(r.IntN(2))*time.Millisecond)), nil)
		}
	}
	must(t, server.Table.Apply(t.Context(), "r", m))
	table := compile(t, server, omit...)
	var got [][]string
	for _, f := range filters {
		composed, err := table.Filter(now, f)
		must(t, err)
		got = append(got, read(t, server, composed))
	}
	collected, err := server.Collect(t.Context())
	must(t, err)
	for i, f := range filters {
		if f == nil {
			f = bigtable.PassAllFilter()
		}
		if diff := cmp.Diff(read(t, server, f), got[i]); diff != "" {
			t.Fatalf("rules %v, filter %v (-collected +filtered):\n%s", families, f, diff)
		}
	}
	return collected
}

func TestRandomRules(t *testing.T) {
	r, collected := rand.New(rand.NewPCG(1, 2)), 0
	a, dot := bigtable.FamilyFilter("a"), bigtable.FamilyFilter(`a\.b`)
	for range 150 {
		families := bigtableemu.Families{"a": randomPolicy(r, 3), "a.b": randomPolicy(r, 2), "ab": randomPolicy(r, 0), "none": nil, "a-b": nil, "a.bc": nil}
		collected += showsWhatTheCollectorLeaves(t, r, families, 6, []string{"a-b", "a.bc"},
			nil, a, bigtable.FamilyFilter("a.b"), bigtable.FamilyFilter("ab|none"), bigtable.FamilyFilter("a-b"), bigtable.LatestNFilter(2),
			bigtable.ColumnRangeFilter("a.b", "", ""),
			bigtable.ChainFilters(a, bigtable.CellsPerRowOffsetFilter(2)),
			bigtable.InterleaveFilters(a, dot, a),
			bigtable.ConditionFilter(bigtable.ChainFilters(a, bigtable.CellsPerRowOffsetFilter(2)), dot, nil),
			bigtable.ChainFilters(bigtable.ConditionFilter(bigtable.ChainFilters(dot, bigtable.CellsPerRowOffsetFilter(1)), bigtable.PassAllFilter(), nil), a),
		)
	}
	if collected < 500 {
		t.Errorf("only %d cells were garbage", collected)
	}
}

func TestHundredFamiliesFit(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for length, rule := range map[int]func(age bigtable.GCPolicy) bigtable.GCPolicy{
		8: func(age bigtable.GCPolicy) bigtable.GCPolicy {
			return bigtable.IntersectionPolicy(age, randomPolicy(r, 1))
		},
		64: func(age bigtable.GCPolicy) bigtable.GCPolicy {
			return bigtable.IntersectionPolicy(age, bigtable.MaxVersionsPolicy(1))
		},
	} {
		families := bigtableemu.Families{"omitted": nil, "listed": nil}
		for i := range 98 {
			families[fmt.Sprintf("%x", sha256.Sum256([]byte{byte(i)}))[:length]] = rule(bigtable.MaxAgePolicy(time.Duration(1+i) * 3 * time.Minute))
		}
		if showsWhatTheCollectorLeaves(t, r, families, 2, []string{"omitted"}, bigtable.ValueFilter("|"+strings.Repeat("x", 3000))) == 0 {
			t.Error("no cell was garbage")
		}
	}
}

func TestRefusals(t *testing.T) {
	table, err := readfilter.Compile(map[string]readfilter.Rule{"f": readfilter.MaxAge(time.Hour)})
	must(t, err)
	_, tooLong := table.Filter(now, bigtable.ValueFilter(strings.Repeat("x", 20_470)))
	_, badName := readfilter.Compile(map[string]readfilter.Rule{"f:c": {}})
	unknown := new(adminpb.GcRule)
	unknown.ProtoReflect().SetUnknown([]byte{0x78, 1})
	_, newRule := readfilter.FromGCRule(unknown)
	for _, err := range []error{tooLong, badName, newRule} {
		if !errors.Is(err, expiry.ErrUnsupported) {
			t.Errorf("got %v, want ErrUnsupported", err)
		}
	}
}

func TestAgeBeforeTheEpochKeepsAll(t *testing.T) {
	showsWhatTheCollectorLeaves(t, rand.New(rand.NewPCG(5, 6)), bigtableemu.Families{
		"f": bigtable.MaxAgePolicy(100 * 365 * 24 * time.Hour),
		"g": bigtable.IntersectionPolicy(bigtable.MaxAgePolicy(100*365*24*time.Hour), bigtable.MaxVersionsPolicy(1)),
	}, 4, nil, nil)
}
