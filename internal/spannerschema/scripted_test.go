package spannerschema_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/internal/spannerschema/schematest"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/googlesql"
)

const ttl = ", ROW DELETION POLICY (OLDER_THAN(e, INTERVAL 0 DAY))"

var serviceDDL = []string{
	"CREATE TABLE Users (org INT64, id STRING(9), e TIMESTAMP HIDDEN, SYNONYM (People)) PRIMARY KEY (org, id DESC)" + ttl,
	"CREATE TABLE Near (org INT64, id STRING(9)) PRIMARY KEY (org, id DESC), INTERLEAVE IN Users",
	"CREATE TABLE Posts (p INT64, o INT64, u STRING(9), FOREIGN KEY (o, u) REFERENCES Users (org, id) ON DELETE CASCADE) PRIMARY KEY (p)",
	"CREATE TABLE Tips (t INT64, FOREIGN KEY (t) REFERENCES Posts (p) NOT ENFORCED) PRIMARY KEY (t)",
	"CREATE TABLE s.Votes (p INT64) PRIMARY KEY (p), INTERLEAVE IN PARENT Posts ON DELETE CASCADE",
	"CREATE VIEW V SQL SECURITY DEFINER AS SELECT p FROM Posts",
	"CREATE PROPERTY GRAPH G NODE TABLES (Users) EDGE TABLES (Posts SOURCE KEY (o) REFERENCES Users DESTINATION KEY (o) REFERENCES Users)",
}

func TestLoadWhatTheEmulatorLacks(t *testing.T) {
	const want = `
table Near key org id desc
  org INT64
  id STRING
  [org id] -> Users[org id] interleaved
table Posts key p expires
  p INT64
  o INT64
  u STRING
  [o u] -> Users[org id] enforced cascade
table Tips key t
  t INT64
  [t] -> Posts[p]
table Users key org id desc expires synonyms [People] by e+0d
  org INT64
  id STRING
  e TIMESTAMP hidden
table s.Votes key p expires
  p INT64
  [p] -> Posts[p] interleaved enforced cascade
view V []
graph G [Users Posts]`
	if diff := cmp.Diff(want, describe(schematest.FromDDL(t, serviceDDL...).Schema())); diff != "" {
		t.Errorf("schema (-want +got):\n%s", diff)
	}
}

func TestLookUpsAcceptAnySpellingAndDoNotAllocate(t *testing.T) {
	s := schematest.FromDDL(t, serviceDDL...).Schema()
	for name, want := range map[string]string{"Users": "Users", "USERS": "Users", "`people`": "Users", "S.votes": "s.Votes", "Votes": "", "V": ""} {
		var got string
		allocs := testing.AllocsPerRun(10, func() {
			if table := s.Table(name); table != nil && table.Column("nothing") == nil {
				got = table.Name
			}
		})
		if got != want || allocs != 0 {
			t.Errorf("Table(%q) = %q in %v allocations, want %q in none", name, got, allocs, want)
		}
	}
}

// wantRefused checks both judges of a table: the model and the SQL filter.
func wantRefused(t *testing.T, s *spannerschema.Schema, table string, want error) {
	t.Helper()
	if got := s.Table(table); !errors.Is(got.Err, want) || !got.Expires {
		t.Errorf("%s: Err = %v, Expires = %v; want %v", table, got.Err, got.Expires, want)
	}
	if condition, err := sqlfilter.New(googlesql.Dialect, s.Filter()).Live(table, "t", "@now"); !errors.Is(err, want) {
		t.Errorf("%s: the SQL filter gives %q, %v; want %v", table, condition, err, want)
	}
}

func TestWhatTheRoleCannotSeeIsRefused(t *testing.T) {
	all := schematest.FromDDL(t, serviceDDL...)
	for name, c := range map[string]*schematest.Catalog{
		"parent":            all.Without("Users"),
		"policy column":     all.Without("Users", "e"),
		"referenced column": all.Without("Users", "org"),
		"own column":        all.Without("Posts", "u"),
	} {
		t.Run(name, func(t *testing.T) {
			s := c.Schema()
			wantRefused(t, s, "Posts", expiry.ErrSchemaMismatch)
			wantRefused(t, s, "s.Votes", expiry.ErrSchemaMismatch)
			if s.Table("Near").Expires || s.Table("Tips").Expires {
				t.Error("a table that no delete cascades to expires")
			}
		})
	}
	wantRefused(t, all.Without("Posts").Schema(), "s.Votes", expiry.ErrSchemaMismatch)
}

func TestAForeignKeyWhoseRuleIsHiddenMayCascade(t *testing.T) {
	all := schematest.FromDDL(t, serviceDDL...)
	s, err := spannerschema.Load(t.Context(), func(ctx context.Context, sql string) ([][]string, error) {
		rows, err := all.Query(ctx, sql)
		return slices.DeleteFunc(rows, func(row []string) bool { return row[0] == "foreign_key" }), err
	})
	if err != nil {
		t.Fatal(err)
	}
	wantRefused(t, s, "Posts", expiry.ErrSchemaMismatch)
	if s.Table("Users").Err != nil || s.Table("Tips").Expires {
		t.Error("a referenced key, or a foreign key that is not enforced, was taken for a cascade")
	}
}

func TestCascadeCycles(t *testing.T) {
	s := schematest.FromDDL(t,
		"CREATE TABLE A (k INT64, e TIMESTAMP, FOREIGN KEY (k) REFERENCES B (k) ON DELETE CASCADE) PRIMARY KEY (k)"+ttl,
		"CREATE TABLE B (k INT64, FOREIGN KEY (k) REFERENCES A (k) ON DELETE CASCADE) PRIMARY KEY (k)",
		"CREATE TABLE Below (k INT64) PRIMARY KEY (k), INTERLEAVE IN PARENT B ON DELETE CASCADE",
		"CREATE TABLE Tree (k INT64, up INT64, FOREIGN KEY (up) REFERENCES Tree (k) ON DELETE CASCADE) PRIMARY KEY (k)",
	).Schema()
	for _, table := range []string{"A", "B", "Below"} {
		wantRefused(t, s, table, expiry.ErrUnsupported)
	}
	if tree := s.Table("Tree"); tree.Err != nil || tree.Expires {
		t.Errorf("a cycle that no policy reaches: Err = %v, Expires = %v", tree.Err, tree.Expires)
	}
}

func TestUnreadablePolicyIsRefused(t *testing.T) {
	s := schematest.FromDDL(t, "CREATE TABLE T (k INT64, e TIMESTAMP) PRIMARY KEY (k), ROW DELETION POLICY (OLDER_THAN(e, INTERVAL 365250 DAY))").Schema()
	wantRefused(t, s, "T", expiry.ErrUnsupported)
}

func TestRulesChangedSeesADeleteRule(t *testing.T) {
	catalog := func(rule string) *schematest.Catalog {
		return schematest.FromDDL(t, serviceDDL[0], strings.Replace(serviceDDL[2], "CASCADE", rule, 1))
	}
	s := catalog("CASCADE").Schema()
	for rule, want := range map[string]bool{"CASCADE": false, "NO ACTION": true} {
		if got, err := s.RulesChanged(t.Context(), catalog(rule).Query); got != want || err != nil {
			t.Errorf("%s: RulesChanged = %v, %v; want %v", rule, got, err, want)
		}
	}
}

func TestLoadWhereTheRoleCannotSeeInformationSchemaItself(t *testing.T) {
	c := schematest.FromDDL(t, serviceDDL...)
	s, err := spannerschema.Load(t.Context(), func(ctx context.Context, sql string) ([][]string, error) {
		if strings.Contains(sql, "database_dialect") {
			return nil, nil
		}
		return c.Query(ctx, sql)
	})
	if err != nil || s.Digest != c.Schema().Digest {
		t.Errorf("Load = %v, or it found less", err)
	}
}

func TestConfigure(t *testing.T) {
	const columns = ` (k TIMESTAMP, e TIMESTAMP, w TIMESTAMP, n INT64, f FLOAT64, g TIMESTAMP AS (e) STORED,
		c TIMESTAMP OPTIONS (allow_commit_timestamp = true), SYNONYM (%sAlias)) PRIMARY KEY (k)`
	s := schematest.FromDDL(t,
		"CREATE TABLE Bare"+fmt.Sprintf(columns, "Bare"),
		"CREATE TABLE Child (k TIMESTAMP) PRIMARY KEY (k), INTERLEAVE IN PARENT Bare ON DELETE CASCADE",
		"CREATE TABLE Zero"+fmt.Sprintf(columns, "Zero")+ttl,
		"CREATE TABLE Week"+fmt.Sprintf(columns, "Week")+strings.Replace(ttl, "0", "7", 1),
	).Schema()
	type setups = map[string]spannerschema.Setup
	for want, config := range map[string]setups{
		"ALTER TABLE `Bare` ADD ROW DELETION POLICY (OLDER_THAN(`e`, INTERVAL 0 DAY))": {"bare": {Column: "E"}},
		"ALTER TABLE `Zero` REPLACE ROW DELETION POLICY (OLDER_THAN(`w`,":              {"Zero": {Column: "w"}},
		"ALTER TABLE `Zero` ADD COLUMN `x` TIMESTAMP":                                  {"Zero": {Column: "e", Sidecar: "x"}},
		"commit-timestamp":        {"Bare": {Column: "c", AllowMissingPolicy: true}},
		"primary key":             {"Bare": {Column: "k", AllowMissingPolicy: true}},
		"generated":               {"Bare": {Column: "g", AllowMissingPolicy: true}},
		"column n is INT64":       {"Bare": {Column: "n", AllowMissingPolicy: true}},
		"customer column f is":    {"Zero": {Column: "e", CustomerColumn: "f"}},
		"no customer column x":    {"Zero": {Column: "e", CustomerColumn: "x"}},
		"interval of 7 days":      {"Week": {Column: "e", AllowMissingPolicy: true}},
		"also configured as Zero": {"Zero": {Column: "e"}, "ZeroAlias": {Column: "e"}},
		"no such table":           {"Absent": {Column: "e"}},
	} {
		c, err := s.Configure(config)
		if !errors.Is(err, expiry.ErrSchemaMismatch) || !strings.Contains(err.Error(), want) {
			t.Errorf("Configure(%v) = %v, want a mismatch with %q", config, err, want)
		}
		for name := range config {
			if name != "Absent" {
				wantRefused(t, c, name, expiry.ErrSchemaMismatch)
			}
		}
	}

	c, err := s.Configure(setups{"bare": {Column: "e", Sidecar: "w", CustomerColumn: "n", AllowMissingPolicy: true}, "Week": {Column: "e"}})
	if err != nil {
		t.Fatal(err)
	}
	if bare := c.Table("Bare"); !bare.Policy.Pending || bare.Sidecar.Name != "w" || bare.Customer.Name != "n" || c.Table("Child").Owners[0].Parent != bare {
		t.Errorf("Bare = %+v, want a pending policy that reaches its child", bare)
	}
	if s.Table("Bare").Expires || s.Table("Child").Expires || s.Table("Week").ConfigName != "" {
		t.Error("Configure changed the original")
	}
}

func TestNoPolicyIsAdvisedAboveACycle(t *testing.T) {
	s := schematest.FromDDL(t,
		"CREATE TABLE Root (k INT64, e TIMESTAMP) PRIMARY KEY (k)",
		"CREATE TABLE Tree (k INT64, up INT64, FOREIGN KEY (up) REFERENCES Tree (k) ON DELETE CASCADE) PRIMARY KEY (k), INTERLEAVE IN PARENT Root ON DELETE CASCADE",
	).Schema()
	missing := s.CompareAll(map[string]spannerschema.Setup{"Root": {Column: "e"}})["Root"][0]
	if got := s.Obstacle(s.Table("Root"), missing); !strings.Contains(got, "from Tree to Tree closes a cycle") {
		t.Errorf("Obstacle = %q, want the cycle", got)
	}
}
