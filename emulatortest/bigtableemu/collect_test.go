package bigtableemu_test

import (
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
)

func TestCollectFollowsRuleTrees(t *testing.T) {
	age := func(hours int) bigtable.GCPolicy { return bigtable.MaxAgePolicy(time.Duration(hours) * time.Hour) }
	versions, either, both := bigtable.MaxVersionsPolicy, bigtable.UnionPolicy, bigtable.IntersectionPolicy
	all := []string{"r f:c 0s v", "r f:c -1h0m0s v", "r f:c -2h0m0s v", "r f:c -3h0m0s v"}
	for _, c := range []struct {
		rule bigtable.GCPolicy
		left int
	}{
		{bigtable.NoGcPolicy(), 4},
		{age(2), 2},
		{bigtable.MaxAgePolicy(2*time.Hour + time.Millisecond), 3},
		{versions(3), 3},
		{either(age(3), versions(1)), 1},
		{either(age(2), versions(3)), 2},
		{both(age(1), versions(3)), 3},
		{both(age(2), versions(1)), 2},
		{either(age(3), both(age(1), versions(2))), 2},
		{both(age(3), either(age(1), versions(2))), 3},
	} {
		t.Run(c.rule.String(), func(t *testing.T) {
			s, _ := newServer(t, bigtableemu.Families{"f": nil})
			for hours := range 4 {
				must(t, s.Table.Apply(t.Context(), "r", set("f", "c", start.Add(-time.Duration(hours)*time.Hour), "v")))
			}
			must(t, s.Admin.SetGCPolicy(t.Context(), s.TableName, "f", c.rule))
			if n, err := s.Collect(t.Context()); n != 4-c.left || err != nil {
				t.Errorf("Collect = %d, %v; want %d", n, err, 4-c.left)
			}
			wantCells(t, s.Table, all[:c.left]...)
		})
	}
}

func TestCollectIfCoversEveryTable(t *testing.T) {
	families := bigtableemu.Families{"f": bigtable.MaxAgePolicy(time.Second)}
	s, clock := newServer(t, families)
	second, err := s.CreateTable(t.Context(), "second", families)
	must(t, err)
	for _, table := range []*bigtable.Table{s.Table, second} {
		must(t, table.Apply(t.Context(), "r", set("f", "a:b", start, "v")))
		must(t, table.Apply(t.Context(), "r", set("f", "spared", start, "v")))
	}
	clock.Advance(time.Second)
	_, err = s.CollectIf(t.Context(), func(row, column string) bool { return row == "r" && column == "f:a:b" })
	must(t, err)
	wantCells(t, s.Table, "r f:spared 0s v")
	wantCells(t, second, "r f:spared 0s v")
}
