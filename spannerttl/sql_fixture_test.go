package spannerttl_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
)

// newSQLFixture returns a database of sqlOracleDDL and more. User 1 has expired,
// with a post, and is still stored. User 2 and its post are live for 23 hours.
func newSQLFixture(t *testing.T, d spanneremu.Dialect, more ...string) *fixture {
	t.Helper()
	f := newFixture(t, d, tables{
		"users":  {Column: "expires", Sidecar: "written", CustomerColumn: "org", Policy: sqlOraclePolicy},
		"events": {Column: "expires"},
	}, slices.Concat(sqlOracleDDL, more)...)
	f.affects(f.with(expiry.After(time.Hour)), 1, `INSERT INTO users (id, n, org, email) VALUES (1, 10, 'daily', 'old')`)
	f.affects(t.Context(), 1, `INSERT INTO users (id, n, org, email) VALUES (2, 20, 'daily', 'new')`)
	f.affects(t.Context(), 2, `INSERT INTO posts (id, post) VALUES (1, 1), (2, 1)`)
	f.clock.Advance(time.Hour)
	f.stores("users", "id", "1", "2")
	return f
}

var (
	googleSQLParam  = regexp.MustCompile(`@p(\d)`)
	googleSQLUpsert = regexp.MustCompile(`INSERT OR UPDATE( INTO \w+ \(([^)]*)\).*)`)
	sqlWord         = regexp.MustCompile(`\w+`)
)

// sql returns a GoogleSQL statement in the fixture's dialect. An upsert's key is id.
func (f *fixture) sql(text string, args ...any) spanner.Statement {
	if f.db.Dialect == spanneremu.PostgreSQL {
		if m := googleSQLUpsert.FindStringSubmatch(text); m != nil {
			text = "INSERT" + m[1] + " ON CONFLICT (id) DO UPDATE SET " + sqlWord.ReplaceAllString(m[2], "$0 = excluded.$0")
		}
		text = googleSQLParam.ReplaceAllString(text, "$$$1")
	}
	s := spanner.NewStatement(text)
	for i, arg := range args {
		s.Params[fmt.Sprint("p", i+1)] = arg
	}
	return s
}

func (f *fixture) transact(ctx context.Context, work func(context.Context, *spanner.ReadWriteTransaction) error) error {
	_, err := f.ReadWriteTransaction(ctx, work)
	return err
}

func (f *fixture) exec(ctx context.Context, sql string, args ...any) (n int64, err error) {
	err = f.transact(ctx, func(ctx context.Context, tx *spanner.ReadWriteTransaction) (err error) {
		n, err = tx.Update(ctx, f.sql(sql, args...))
		return err
	})
	return n, err
}

// affects runs DML and checks its count, and answers runs a query and checks its rows.
func (f *fixture) affects(ctx context.Context, want int64, sql string, args ...any) {
	f.t.Helper()
	n, err := f.exec(ctx, sql, args...)
	must(f.t, err)
	check(f.t, sql, n, want)
}

func (f *fixture) answers(sql string, want ...string) {
	f.t.Helper()
	check(f.t, sql, f.rows(f.Single().Query(f.t.Context(), f.sql(sql))), want)
}
