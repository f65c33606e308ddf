package sqlfilter_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/googlesql"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/postgres"
)

// A dialect is one that is under test, with the tests' own way to read it.
type dialect struct {
	sqlfilter.Dialect
	name  string
	types *strings.Replacer
	// read parses a statement, and words lists its identifiers.
	read  func(sql string) (*reading, error)
	words func(sql string) []string
}

var (
	googleSQL  = dialect{googlesql.Dialect, "googlesql", strings.NewReplacer(), readGoogleSQL, googleSQLWords}
	postgreSQL = dialect{
		postgres.Dialect, "postgres",
		strings.NewReplacer("INT64", "bigint", "STRING(MAX)", "character varying", "TIMESTAMP", "timestamp with time zone", "GENERATE_UUID", "spanner.generate_uuid"),
		readPostgres, postgresWords,
	}
	dialects = []dialect{googleSQL, postgreSQL}
)

func eachDialect(t *testing.T, test func(*testing.T, dialect)) {
	t.Helper()
	for _, d := range dialects {
		t.Run(d.name, func(t *testing.T) { test(t, d) })
	}
}

func (d dialect) filter() *sqlfilter.Filter { return sqlfilter.New(d.Dialect, d.schema()) }

// schema is the database of the cases in testdata.
func (d dialect) schema() sqlfilter.Schema {
	type columns = []sqlfilter.Column
	typed := func(name, typ string) sqlfilter.Column {
		return sqlfilter.Column{Name: name, Type: d.types.Replace(typ)}
	}
	number := func(name string) sqlfilter.Column { return typed(name, "INT64") }
	text := func(name string) sqlfilter.Column { return typed(name, "STRING(MAX)") }
	key := func(name string) sqlfilter.Column {
		c := number(name)
		c.NotNull = true
		return c
	}
	id, expires, byID := key("id"), typed("expires", "TIMESTAMP"), []string{"id"}
	words, token, shard := typed("words", "TOKENLIST"), text("id"), key("shard")
	words.Hidden, token.NotNull, token.Default, shard.Generated = true, true, d.types.Replace("GENERATE_UUID()"), "MOD(id, 8)"
	cascade := func(table, column string) []sqlfilter.Parent {
		return []sqlfilter.Parent{{Table: table, Columns: []string{column}, References: byID, Cascade: true, Interleaved: column == "id"}}
	}
	return sqlfilter.Schema{
		Tables: []sqlfilter.Table{
			{
				Name: "users", Synonyms: []string{"people"}, Key: byID,
				Columns: columns{id, text("org"), text("email"), expires, typed("written", "TIMESTAMP")},
				Uniques: []sqlfilter.Unique{{Name: "by_email", Columns: []string{"email"}, NullFiltered: true}},
				Expiry:  "expires", Stamped: true, Customer: "org", Sidecar: "written",
			},
			{Name: "posts", Key: []string{"id", "post"}, Columns: columns{id, key("post"), text("body")}, Parents: cascade("users", "id")},
			{
				Name: "replies", Key: []string{"id", "post"}, Columns: columns{id, key("post")},
				Parents: []sqlfilter.Parent{{Table: "posts", Columns: []string{"id", "post"}, References: []string{"id", "post"}, Cascade: true, Interleaved: true}},
			},
			{Name: "likes", Key: byID, Columns: columns{id, number("fan"), expires}, Expiry: "expires", Parents: cascade("users", "fan")},
			{Name: "docs", Synonyms: []string{"a_name_of_sixty_three_bytes_which_is_all_that_postgresql_reads_"}, Key: byID, Columns: columns{id, text("body"), words, expires}, Expiry: "expires"},
			{Name: "events", Key: []string{"shard", "id"}, Columns: columns{id, expires, shard}, Expiry: "expires", Shift: expiry.Shift(48 * time.Hour)},
			{Name: "tokens", Key: byID, Columns: columns{token, number("n"), expires}, Expiry: "expires", Stamped: true},
			{Name: "blind", Key: byID, Columns: columns{id, expires}, Expiry: "expires", Stamped: true, NoReclaim: true},
			{Name: "sales.orders", Key: byID, Columns: columns{id, expires}, Expiry: "expires"},
			{Name: "plans", Key: byID, Columns: columns{id, text("name")}},
			{
				Name: "coupons", Key: byID, Columns: columns{id, number("plan"), expires}, Expiry: "expires",
				Parents: []sqlfilter.Parent{{Table: "plans", Columns: []string{"plan"}, References: byID}},
			},
			{Name: "ring", Key: byID, Columns: columns{id, number("up"), expires}, Expiry: "expires", Parents: cascade("ring", "up")},
			{Name: "orphans", Key: byID, Columns: columns{id}, Parents: cascade("unseen", "id")},
		},
		Views: []sqlfilter.View{
			{Name: "titles", SQL: "SELECT d.id, d.body FROM docs AS d"},
			{Name: "noted", SQL: "SELECT d.id FROM docs AS d -- all of them"},
			{Name: "first_titles", SQL: "SELECT t.body FROM titles AS t WHERE t.id < 10"},
			{Name: "plan_names", SQL: "SELECT p.name FROM plans AS p"},
			{Name: "secret"},
			{Name: "window_on_unseen", SQL: "SELECT u.id FROM unseen AS u"},
		},
		Graphs: []sqlfilter.Graph{{Name: "social", Tables: []string{"plans", "users"}}, {Name: "catalog", Tables: []string{"plans"}}},
	}
}

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// An execution stamps rows at now: for an hour, but for the customers that the policy names.
type execution struct {
	rule    expiry.Rule
	scope   expiry.Scope
	params  map[string]string
	answer  [][]string // to every query
	queries []string
}

func newExecution(table string) *execution {
	return &execution{params: map[string]string{}, rule: expiry.Rule{
		NeedsCustomer: table == "users",
		Policy: expiry.PerCustomer{Default: expiry.After(time.Hour), Customers: map[string]expiry.Lifetime{
			"daily": expiry.After(24 * time.Hour), "held": expiry.Hold(),
		}},
	}}
}

func (x *execution) Param(key string) (string, bool) {
	v, ok := x.params[key]
	return v, ok
}

func (x *execution) Query(sql string) ([][]string, error) {
	x.queries = append(x.queries, sql)
	return x.answer, nil
}

func (x *execution) Restamps() bool { return !x.scope.Lifetime.IsZero() && !x.scope.Lifetime.IsKeep() }

func (x *execution) Choose(customer string, own expiry.Lifetime) (expiry.Choice, error) {
	return x.rule.Choose(context.Background(), x.scope, expiry.Target{Customer: customer}, own)
}

func (x *execution) Stored(_ string, c expiry.Choice) (string, error) {
	at, err := c.Expiry(now, now)
	if at.IsZero() {
		return "", err
	}
	return at.Format(time.RFC3339), nil
}
