package sqldriver_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/postgres"
	"github.com/cloudttl/cloudttl/spannerttl"
	"github.com/cloudttl/cloudttl/spannerttl/sqldriver"
)

var ddl = map[spanneremu.Dialect][]string{
	spanneremu.GoogleSQL: {
		`CREATE TABLE sessions (id INT64 NOT NULL, tenant STRING(MAX), token STRING(MAX), deleted_at TIMESTAMP, expires_at TIMESTAMP) PRIMARY KEY (id),
			ROW DELETION POLICY (OLDER_THAN(expires_at, INTERVAL 0 DAY))`,
		`CREATE UNIQUE NULL_FILTERED INDEX by_token ON sessions (token)`,
		`CREATE TABLE tenants (name STRING(MAX) NOT NULL) PRIMARY KEY (name)`,
	},
	spanneremu.PostgreSQL: {
		`CREATE TABLE sessions (id bigint PRIMARY KEY, tenant text, token text, deleted_at timestamptz, expires_at timestamptz) TTL INTERVAL '0 days' ON expires_at`,
		`CREATE UNIQUE INDEX by_token ON sessions (token) WHERE token IS NOT NULL`,
		`CREATE TABLE tenants (name text PRIMARY KEY)`,
	},
}

// A fixture is a database on the emulator, opened through a proxy.
type fixture struct {
	*sql.DB

	t     *testing.T
	db    *spanneremu.Database
	proxy *spannertest.Proxy
	clock *emulatortest.Clock
	cfg   spannerttl.Config
	dsn   string
}

func newFixture(t *testing.T, d spanneremu.Dialect) *fixture {
	t.Helper()
	f := &fixture{t: t, db: spanneremu.New(t, d, ddl[d]...), clock: emulatortest.NewClock(time.Now().Truncate(time.Second))}
	f.proxy = spannertest.NewProxy(t, f.db.Addr())
	f.dsn = f.proxy.Addr() + "/" + f.db.Name + ";usePlainText=true"
	f.cfg = spannerttl.Config{Now: f.clock.Now, Tables: map[string]spannerttl.Table{"sessions": {
		Column: "expires_at", CustomerColumn: "tenant",
		Policy: expiry.PerCustomer{Default: expiry.After(time.Hour), Customers: map[string]expiry.Lifetime{"slow": expiry.After(5 * time.Hour)}},
	}}}
	if d == spanneremu.PostgreSQL {
		f.cfg.Dialect = postgres.Dialect
	}
	var err error
	f.DB, err = sqldriver.Open(t.Context(), f.dsn, f.cfg)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func dialects(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	t.Run("GoogleSQL", func(t *testing.T) { test(t, newFixture(t, spanneremu.GoogleSQL)) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, newFixture(t, spanneremu.PostgreSQL)) })
}

var toPostgres = strings.NewReplacer("'", `"`, "THEN RETURN", "RETURNING")

// spell puts a statement in the fixture's dialect. ' stands for the quote of a name.
func (f *fixture) spell(text string) string {
	if f.db.Dialect == spanneremu.PostgreSQL {
		return toPostgres.Replace(text)
	}
	return strings.ReplaceAll(text, "'", "`")
}

type execer interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

// affects runs DML and checks its count.
func (f *fixture) affects(ctx context.Context, on execer, want int64, text string, args ...any) {
	f.t.Helper()
	result, err := on.ExecContext(ctx, f.spell(text), args...)
	must(f.t, err)
	n, err := result.RowsAffected()
	must(f.t, err)
	check(f.t, text, n, want)
}

// numbers returns the one column of a query.
func (f *fixture) numbers(text string, args ...any) (numbers []int64) {
	f.t.Helper()
	rows, err := f.QueryContext(f.t.Context(), f.spell(text), args...)
	must(f.t, err)
	defer rows.Close()
	for rows.Next() {
		var n int64
		must(f.t, rows.Scan(&n))
		numbers = append(numbers, n)
	}
	must(f.t, rows.Err())
	return numbers
}

// stores checks, through the bare client, each session's ID and how long it has left.
func (f *fixture) stores(want ...string) {
	f.t.Helper()
	var got []string
	must(f.t, f.db.Client.Single().Read(f.t.Context(), "sessions", spanner.AllKeys(), []string{"id", "expires_at"}).Do(func(r *spanner.Row) error {
		var id int64
		var expires time.Time
		err := r.Columns(&id, &expires)
		got = append(got, fmt.Sprint(id, " ", expires.Sub(f.clock.Now()).Hours(), "h"))
		return err
	}))
	check(f.t, "stored sessions", got, want)
}

func (f *fixture) lasting(hours int, tables ...string) context.Context {
	return expiry.WithLifetime(f.t.Context(), expiry.After(time.Duration(hours)*time.Hour), tables...)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func check[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
