package spanneremu_test

import (
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/admin/database/apiv1/databasepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
)

var schemas = map[spanneremu.Dialect][]string{
	spanneremu.GoogleSQL: {
		"CREATE SCHEMA s",
		"CREATE TABLE exact (id INT64, `End` TIMESTAMP) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(`End`, INTERVAL 0 DAY))",
		"CREATE TABLE child (id INT64, `End` TIMESTAMP) PRIMARY KEY (id), INTERLEAVE IN PARENT exact ON DELETE CASCADE",
		"CREATE TABLE s.shifted (id INT64, `End` TIMESTAMP) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(`End`, INTERVAL 401 DAY))",
		"CREATE TABLE plain (id INT64, `End` TIMESTAMP) PRIMARY KEY (id)",
	},
	spanneremu.PostgreSQL: {
		"CREATE SCHEMA s",
		`CREATE TABLE exact (id bigint PRIMARY KEY, "End" timestamptz) TTL INTERVAL '0 days' ON "End"`,
		`CREATE TABLE child (id bigint PRIMARY KEY, "End" timestamptz) INTERLEAVE IN PARENT exact ON DELETE CASCADE`,
		`CREATE TABLE s.shifted (id bigint PRIMARY KEY, "End" timestamptz) TTL INTERVAL '401 days' ON "End"`,
		`CREATE TABLE plain (id bigint PRIMARY KEY, "End" timestamptz)`,
	},
}

func TestCollect(t *testing.T) {
	for dialect, ddl := range schemas {
		t.Run(dialect.String(), func(t *testing.T) {
			t.Parallel()
			db, now := spanneremu.New(t, dialect, ddl...), time.Date(2024, time.March, 1, 0, 0, 0, 0, time.UTC)
			var rows []*spanner.Mutation
			for _, table := range []string{"exact", "child", "s.shifted", "plain"} {
				cutoff := now
				if table == "s.shifted" {
					cutoff = now.AddDate(0, 0, -401)
				}
				for id, end := range []any{cutoff.Add(-time.Second), cutoff, cutoff.Add(time.Second), nil} {
					rows = append(rows, spanner.Insert(table, []string{"id", "End"}, []any{id, end}))
				}
			}
			if _, err := db.Client.Apply(t.Context(), rows); err != nil {
				t.Fatal(err)
			}
			if n, err := db.Collect(t.Context(), now); n != 4 || err != nil {
				t.Errorf("Collect = %d, %v; want 4", n, err)
			}
			for table, want := range map[string][]int64{"exact": {2, 3}, "child": {2, 3}, "s.shifted": {2, 3}, "plain": {0, 1, 2, 3}} {
				var ids []int64
				err := spanner.SelectAll(db.Client.Single().Read(t.Context(), table, spanner.AllKeys(), []string{"id"}), &ids)
				if err != nil || !slices.Equal(ids, want) {
					t.Errorf("%s stores %v, %v; want %v", table, ids, err, want)
				}
			}
		})
	}
}

func TestADatabaseEndsWithItsTest(t *testing.T) {
	other := spanneremu.New(t, spanneremu.GoogleSQL)
	var name string
	t.Run("owner", func(t *testing.T) { name = spanneremu.New(t, spanneremu.GoogleSQL).Name })
	if _, err := other.Admin.GetDatabase(t.Context(), &databasepb.GetDatabaseRequest{Name: name}); status.Code(err) != codes.NotFound {
		t.Errorf("GetDatabase = %v, want NotFound", err)
	}
}

func TestBadDDLIsAnError(t *testing.T) {
	spanneremu.New(t, spanneremu.GoogleSQL) // skips where there is no emulator
	if db, err := spanneremu.Create(t.Context(), spanneremu.GoogleSQL, "CREATE TABLE t"); db != nil || status.Code(err) != codes.InvalidArgument {
		t.Errorf("Create = %v, %v; want the server's error", db, err)
	}
}
