package spannerttl_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannertest"
)

// eachSQLFixture runs a test on a new fixture in each dialect.
func eachSQLFixture(t *testing.T, test func(*testing.T, *fixture), ddl ...string) {
	t.Helper()
	dialects(t, func(t *testing.T, d spanneremu.Dialect) { test(t, newSQLFixture(t, d, ddl...)) })
}

func TestDMLSkipsExpiredRows(t *testing.T) {
	eachSQLFixture(t, func(t *testing.T, f *fixture) {
		for _, ctx := range []context.Context{t.Context(), expiry.IncludeExpired(t.Context())} {
			f.affects(ctx, 1, `UPDATE users SET n = n + 1 WHERE TRUE`)
			f.affects(ctx, 0, `UPDATE users SET expires = NULL WHERE id = 1`)
			f.affects(ctx, 0, `DELETE FROM posts WHERE id = 1`)
		}
		f.stores("users", "id n expires", "1 10 "+f.at(0), "2 22 "+f.at(23*time.Hour))
		f.affects(t.Context(), 1, `DELETE FROM users WHERE TRUE`)
	})
}

func TestDMLOverAnExpiredRow(t *testing.T) {
	for name, c := range map[string]struct{ sql, want string }{
		"key":            {`INSERT INTO users (id, org) VALUES (1, 'brief')`, "1 NULL NULL"},
		"partial upsert": {`INSERT OR UPDATE INTO users (id, org) VALUES (1, 'brief')`, "1 NULL NULL"},
		"from a query":   {`INSERT INTO users (id, org) SELECT id - 1, org FROM users`, "1 NULL NULL"},
		"unique value":   {`INSERT INTO users (id, org, email) VALUES (0, 'brief', 'old')`, "0 NULL old"},
	} {
		t.Run(name, func(t *testing.T) {
			eachSQLFixture(t, func(t *testing.T, f *fixture) {
				f.affects(t.Context(), 1, c.sql)
				f.sees("users", "id n email", c.want, "2 20 new")
				f.stores("posts", "id", "2")
			})
		})
	}
}

func TestDMLMeetsLiveRowsAsBefore(t *testing.T) {
	eachSQLFixture(t, func(t *testing.T, f *fixture) {
		for sql, want := range map[string]codes.Code{
			`INSERT INTO users (id, org) VALUES (2, 'brief')`:               codes.AlreadyExists,
			`INSERT INTO users (id, org, email) VALUES (1, 'brief', 'new')`: codes.AlreadyExists,
			`INSERT INTO posts (id, post) VALUES (1, 2)`:                    codes.NotFound, // its parent has expired
		} {
			_, err := f.exec(t.Context(), sql)
			failed(t, err, want)
		}
		f.stores("users", "id email", "1 old", "2 new")
		check(t, "transactions left open", f.proxy.Open(), 0)
	})
}

func TestDMLUpsertLifetimes(t *testing.T) {
	eachSQLFixture(t, func(t *testing.T, f *fixture) {
		const upsert = `INSERT OR UPDATE INTO users (id, org) VALUES (2, 'brief')`
		f.affects(f.with(expiry.Keep()), 1, upsert)
		f.sees("users", "expires written", f.at(23*time.Hour)+" "+f.at(-time.Hour))
		f.affects(t.Context(), 1, upsert)
		f.sees("users", "expires written", f.at(2*time.Hour)+" "+f.at(0))
		f.affects(f.with(expiry.Never()), 1, upsert)
		f.sees("users", "expires", "NULL")
	})
}

func TestDMLRefusalsWriteNothing(t *testing.T) {
	eachSQLFixture(t, func(t *testing.T, f *fixture) {
		_, err := f.exec(t.Context(), `INSERT INTO users (id) VALUES (1)`)
		refused(t, err, expiry.ErrNoLifetime, "users")
		_, err = f.exec(t.Context(), `INSERT INTO users (id, org, expires) VALUES (1, 'brief', @p1)`, f.clock.Now())
		refused(t, err, expiry.ErrAlreadyExpired, "users")
		f.stores("users", "id n", "1 10", "2 20")

		f.alter(`ALTER TABLE users DROP ROW DELETION POLICY`)
		refused(t, f.Refresh(t.Context()), expiry.ErrSchemaMismatch)
		_, err = f.exec(t.Context(), `UPDATE users SET n = 0 WHERE TRUE`)
		refused(t, err, expiry.ErrSchemaMismatch, "ALTER TABLE")
		_, err = rowTexts(f.Single().Query(t.Context(), f.sql(`SELECT id FROM feed`)))
		refused(t, err, expiry.ErrSchemaMismatch, "ALTER TABLE")
	})
}

func TestDMLAfterTheIntervalIsRaised(t *testing.T) {
	eachSQLFixture(t, func(t *testing.T, f *fixture) {
		f.alter(`ALTER TABLE users REPLACE ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 30 DAY))`)
		f.affects(t.Context(), 1, `INSERT OR UPDATE INTO users (id, org) VALUES (1, 'daily')`)
		f.stores("posts", "id", "1", "2")
		f.sees("users", "id expires", "1 "+f.at(-29*day), "2 "+f.at(23*time.Hour))
	})
}

func TestBatchDML(t *testing.T) {
	eachSQLFixture(t, func(t *testing.T, f *fixture) {
		must(t, f.transact(f.with(expiry.After(time.Minute)), func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
			counts, err := tx.BatchUpdate(ctx, []spanner.Statement{
				f.sql(`INSERT INTO users (id, org) VALUES (1, 'held'), (3, 'daily')`),
				f.sql(`UPDATE users SET n = 0 WHERE TRUE`), // it must see the customers of the first
				f.sql(`INSERT INTO users (id) VALUES (4)`),
				f.sql(`DELETE FROM users WHERE TRUE`),
			})
			check(t, "counts", counts, []int64{2, 3})
			failed(t, err, codes.FailedPrecondition)
			return nil
		}))
		f.sees("users", "id n expires", "1 0 NULL", "2 0 "+f.at(time.Minute), "3 0 "+f.at(time.Minute))
	})
}

func TestBatchOfOneStatement(t *testing.T) {
	eachSQLFixture(t, func(t *testing.T, f *fixture) {
		batch := func(sql string, rows ...[]any) (steps int) {
			statements := make([]spanner.Statement, len(rows))
			for i, args := range rows {
				statements[i] = f.sql(sql, args...)
			}
			for _, call := range f.proxy.During(func() {
				must(t, f.transact(t.Context(), func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
					counts, err := tx.BatchUpdate(ctx, statements)
					check(t, "counts", counts, slices.Repeat([]int64{1}, len(rows)))
					return err
				}))
			}) {
				req, _ := call.Request.(*spannerpb.ExecuteBatchDmlRequest)
				steps += len(req.GetStatements())
			}
			return steps
		}
		steps := batch(`INSERT INTO users (id, org, email) VALUES (@p1, 'brief', @p2)`, []any{3, "c"}, []any{4, spanner.NullString{}}, []any{1, "a"})
		check(t, "three inserts, and one reclaim for each index", steps, 5)
		f.sees("users", "id n", "1 NULL", "2 20", "3 NULL", "4 NULL")

		// The table is not stamped, so the first row can be born expired.
		batch(`INSERT INTO coupons (id, rev, expires) VALUES (@p1, @p2, @p3)`, []any{1, 1, f.clock.Now()}, []any{1, 2, spanner.NullTime{}})
		f.stores("coupons", "id rev", "1 2")
	})
}

// The emulator parses partitioned DML as GoogleSQL in either dialect.
func TestPartitionedDML(t *testing.T) {
	f := newSQLFixture(t, spanneremu.GoogleSQL)
	n, err := f.PartitionedUpdate(f.with(expiry.After(time.Minute)), f.sql(`UPDATE users SET n = 0 WHERE TRUE`))
	must(t, err)
	check(t, "rows updated", n, 1)
	f.stores("users", "id n expires", "1 10 "+f.at(0), "2 0 "+f.at(time.Minute))
	for _, sql := range []string{`UPDATE posts SET n = 0 WHERE TRUE`, `UPDATE users SET email = 'old' WHERE id = 2`} {
		_, err = f.PartitionedUpdate(t.Context(), f.sql(sql))
		refused(t, err, expiry.ErrUnsupported, "ordinary transaction")
	}
	_, err = f.PartitionedUpdate(t.Context(), f.sql(`DELETE FROM posts WHERE TRUE`))
	must(t, err)
	f.stores("posts", "id")
}

func TestDMLWithCommitTimestamps(t *testing.T) {
	eachSQLFixture(t, func(t *testing.T, f *fixture) {
		pending := map[spanneremu.Dialect]string{spanneremu.PostgreSQL: "spanner."}[f.db.Dialect] + "PENDING_COMMIT_TIMESTAMP()"
		insert := func(ids ...int64) {
			must(t, f.transact(t.Context(), func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
				for _, id := range ids {
					if _, err := tx.Update(ctx, f.sql(`INSERT INTO audits (id, seen, expires) VALUES (@p1, `+pending+`, @p2)`, id, f.clock.Now().Add(time.Hour))); err != nil {
						return err
					}
				}
				return nil
			}))
		}
		insert(1, 2, 3)
		f.clock.Advance(time.Hour)
		insert(4, 2, 5, 3)
		f.sees("audits", "id", "2", "3", "4", "5")
		f.stores("audits", "id", "1", "2", "3", "4", "5")
	}, `CREATE TABLE audits (id INT64 NOT NULL, seen TIMESTAMP OPTIONS (allow_commit_timestamp = true), expires TIMESTAMP) PRIMARY KEY (id)`+byExpires)
}

func TestDMLWithGeneratedKeys(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newFixture(t, d, stampedHourly("tags").Tables,
			`CREATE TABLE tags (id INT64 NOT NULL, name STRING(MAX), folded STRING(MAX) AS (LOWER(name)) STORED, expires TIMESTAMP NOT NULL) PRIMARY KEY (id)`+byExpires,
			`CREATE UNIQUE INDEX by_folded ON tags (folded)`)
		f.affects(t.Context(), 1, `INSERT INTO tags (id, name) VALUES (1, 'go')`)
		f.clock.Advance(time.Hour)
		f.affects(f.with(expiry.Never()), 1, `INSERT INTO tags (id, name) VALUES (2, @p1)`, "GO")
		f.stores("tags", "id expires", "2 9999-12-31T00:00:00Z")
	})
}

func TestCallsOfDML(t *testing.T) {
	f := newSQLFixture(t, spanneremu.GoogleSQL)
	for sql, want := range map[string][]string{
		`UPDATE users SET n = 1 WHERE id = 2`:                           {"ExecuteSql"},
		`DELETE FROM events WHERE id = 1`:                               {"ExecuteSql"},
		`INSERT INTO plans (id) VALUES (1)`:                             {"ExecuteSql"},
		`INSERT INTO users (id, org, email) VALUES (3, 'brief', 'any')`: {"ExecuteBatchDml"},
		`INSERT INTO posts (id, post) VALUES (2, 2) THEN RETURN id`:     {"ExecuteBatchDml", "ExecuteSql"},
	} {
		calls := spannertest.Methods(f.proxy.During(func() {
			_, err := f.exec(t.Context(), sql)
			must(t, err)
		}))
		check(t, sql, calls, append(want, "Commit"))
	}
}

// Each call of a transaction fails once, before or after its work, while the clock moves.
func TestDMLUnderFaults(t *testing.T) {
	f := newSQLFixture(t, spanneremu.GoogleSQL)
	for _, code := range []codes.Code{codes.Unavailable, codes.Aborted} {
		for nth := int64(1); ; nth++ {
			f.affects(t.Context(), 1, `INSERT INTO users (id, org, n) VALUES (1, 'daily', 0)`)
			f.clock.Advance(day)
			var points atomic.Int64
			f.proxy.Run(spannertest.Script{Fail: func(p spannertest.Point) error {
				inTransaction := slices.Contains([]string{"ExecuteSql", "ExecuteBatchDml"}, p.Method) || p.Method == "Commit" && p.Stage == spannertest.Arrived
				if !inTransaction || points.Add(1) != nth {
					return nil
				}
				f.clock.Advance(time.Second)
				return spannertest.Retryable(code)
			}})
			must(t, f.transact(t.Context(), func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
				for _, sql := range []string{`INSERT INTO users (id, org, n) VALUES (1, 'brief', 1)`, `UPDATE users SET n = n + 1 WHERE id = 1`} {
					if _, err := tx.Update(expiry.WithLifetime(ctx, expiry.After(time.Hour)), f.sql(sql)); err != nil {
						return err
					}
				}
				_, err := tx.BatchUpdate(ctx, []spanner.Statement{f.sql(`INSERT INTO posts (id, post) VALUES (1, 9)`), f.sql(`UPDATE users SET n = n + 1 WHERE id = 1`)})
				return err
			}))
			f.proxy.Run(spannertest.Script{})
			f.answers(`SELECT u.n, p.post, TIMESTAMP_DIFF(u.expires, u.written, SECOND) FROM users u JOIN posts p USING (id)`, "3 9 3600")
			if f.clock.Advance(day); points.Load() < nth {
				break
			}
		}
	}
}
