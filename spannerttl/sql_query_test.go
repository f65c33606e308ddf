package spannerttl_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannerschema/schematest"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/spannerttl"
)

func TestQueriesSkipExpiredRows(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newSQLFixture(t, d)
		f.affects(t.Context(), 2, `INSERT INTO plans (id) VALUES (1), (2)`)
		byIndex := map[spanneremu.Dialect]string{
			spanneremu.GoogleSQL: "@{FORCE_INDEX=by_n}", spanneremu.PostgreSQL: " /*@ FORCE_INDEX=by_n */",
		}[d]
		f.alter(`CREATE INDEX by_n ON users (n)`)
		for sql, want := range map[string][]string{
			`SELECT id FROM users`:                                                        {"2"},
			`SELECT n FROM users` + byIndex:                                               {"20"},
			`SELECT COUNT(*) FROM users`:                                                  {"1"},
			`SELECT id FROM users /*/ a comment */`:                                       {"2"},
			`SELECT id FROM users ORDER BY id LIMIT 1`:                                    {"2"},
			`SELECT id FROM posts`:                                                        {"2"},
			`SELECT id FROM posts AS email`:                                               {"2"},
			`SELECT id FROM feed`:                                                         {"2"},
			`SELECT p.id FROM plans p JOIN users u ON u.id = p.id`:                        {"2"},
			`SELECT p.id, u.n FROM plans p LEFT JOIN users u ON u.id = p.id ORDER BY 1`:   {"1 NULL", "2 20"},
			`SELECT id FROM plans WHERE id NOT IN (SELECT id FROM users)`:                 {"1"},
			`WITH users AS (SELECT 7 AS id) SELECT posts.id + users.id FROM posts, users`: {"9"},
		} {
			f.answers(sql, want...)
			stored := f.rows(f.db.Client.Single().Query(t.Context(), f.sql(sql)))
			if slices.Equal(stored, want) {
				t.Errorf("%s: the bare client has the same answer", sql)
			}
			check(t, "with IncludeExpired, "+sql, f.rows(f.Single().Query(expiry.IncludeExpired(t.Context()), f.sql(sql))), stored)
		}
	})
}

func TestQueryAtTheInstantOfExpiry(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newSQLFixture(t, d)
		f.affects(t.Context(), 1, `INSERT INTO events (id) VALUES (1)`)
		f.clock.Advance(day - time.Microsecond)
		f.answers(`SELECT id FROM events`, "1")
		f.clock.Advance(time.Microsecond)
		f.answers(`SELECT id FROM events`)
		f.stores("events", "id", "1")
	})
}

func TestQueriesOfOneTransactionAgree(t *testing.T) {
	f := newSQLFixture(t, spanneremu.GoogleSQL)
	ids := f.sql(`SELECT id FROM users`)
	snapshot := f.connect().ReadOnlyTransaction() // on the emulator, a client has one transaction at a time
	defer snapshot.Close()
	check(t, "the first query", f.rows(snapshot.Query(t.Context(), ids)), []string{"2"})
	must(t, f.transact(t.Context(), func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
		check(t, "the first query", f.rows(tx.Query(ctx, ids)), []string{"2"})
		f.clock.Advance(day)
		check(t, "the second query", f.rows(tx.Query(ctx, ids)), []string{"2"})
		return nil
	}))
	check(t, "the second query", f.rows(snapshot.Query(t.Context(), ids)), []string{"2"})
	f.answers(ids.SQL)
}

func TestQueryOfANewTable(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newFixture(t, d, nil)
		f.alter(`CREATE SCHEMA sales`,
			`CREATE TABLE sales.orders (id INT64 NOT NULL, expires TIMESTAMP) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`)
		_, err := f.db.Client.Apply(t.Context(), []*spanner.Mutation{
			spanner.InsertMap("sales.orders", fields{"id": 1, "expires": f.clock.Now()}), spanner.InsertMap("sales.orders", fields{"id": 2}),
		})
		must(t, err)
		f.answers(`SELECT orders.id FROM sales.orders`, "2")

		f.alter(`ALTER TABLE sales.orders ADD COLUMN n INT64`)
		f.affects(t.Context(), 1, `INSERT INTO sales.orders (id, n) SELECT o.id - 1, o.id FROM sales.orders AS o`)
		f.stores("sales.orders", "id n", "1 2", "2 NULL")
	})
}

func TestQueryThroughACascadingForeignKey(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		// The emulator takes no foreign key into a table that has a deletion policy.
		f := newFixture(t, d, tables{"owners": {Column: "expires", Policy: expiry.After(time.Hour), AllowMissingPolicy: true}},
			`CREATE TABLE owners (id INT64 NOT NULL, expires TIMESTAMP) PRIMARY KEY (id)`,
			`CREATE TABLE pets (id INT64 NOT NULL, owner INT64, CONSTRAINT pets_cascade FOREIGN KEY (owner) REFERENCES owners (id) ON DELETE CASCADE) PRIMARY KEY (id)`)
		f.affects(t.Context(), 1, `INSERT INTO owners (id) VALUES (1)`)
		f.affects(t.Context(), 2, `INSERT INTO pets (id, owner) VALUES (1, 1), (2, NULL)`)
		f.clock.Advance(time.Hour)
		f.answers(`SELECT id FROM pets`, "2")
		if _, err := f.exec(t.Context(), `UPDATE pets SET owner = 1 WHERE id = 2`); err == nil {
			t.Error("a row came to refer to an expired one")
		}
		f.stores("pets", "id owner", "1 1", "2 NULL")
	})
}

func TestSearchSkipsExpiredRows(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, stampedHourly("docs").Tables,
		`CREATE TABLE docs (id INT64 NOT NULL, body STRING(MAX), words TOKENLIST AS (TOKENIZE_FULLTEXT(body)) HIDDEN, expires TIMESTAMP) PRIMARY KEY (id)`+byExpires,
		`CREATE SEARCH INDEX by_words ON docs (words)`)
	f.affects(t.Context(), 2, `INSERT INTO docs (id, body, expires) VALUES (1, 'a cat', DEFAULT), (2, 'the cat', NULL)`)
	f.clock.Advance(time.Hour)
	f.answers(`SELECT id FROM docs WHERE SEARCH(words, 'cat')`, "2")
	f.stores("docs", "id", "1", "2")
}

func TestPartitionedQuery(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newSQLFixture(t, d)
		tx, err := f.BatchReadOnlyTransaction(t.Context(), spanner.StrongRead())
		must(t, err)
		defer tx.Close()
		_, err = tx.PartitionQuery(t.Context(), f.sql(`SELECT id FROM posts`), spanner.PartitionOptions{})
		refused(t, err, expiry.ErrUnsupported, "posts", "ordinary transaction")

		partitions, err := tx.PartitionQuery(t.Context(), f.sql(`SELECT id FROM users`), spanner.PartitionOptions{})
		must(t, err)
		f.clock.Advance(day)
		var rows []string
		worker := f.connect().BatchReadOnlyTransactionFromID(tx.ID)
		for _, p := range partitions {
			rows = append(rows, f.rows(worker.Execute(t.Context(), p))...)
		}
		check(t, "rows", rows, []string{"2"})
	})
}

func TestPlanAndProfile(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newSQLFixture(t, d)
		check(t, "profiled rows", f.rows(f.Single().QueryWithStats(t.Context(), f.sql(`SELECT id FROM users`))), []string{"2"})
		must(t, f.transact(t.Context(), func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
			for sql, want := range map[string][]string{
				`SELECT n FROM users WHERE id = @p1`:                          {"p1"},
				`INSERT INTO users (id, org, expires) VALUES (@p1, @p2, @p3)`: {"p1", "p2", "p3"},
				`INSERT INTO users (id) VALUES (1)`:                           nil,
			} {
				it := tx.QueryWithOptions(ctx, f.sql(sql), spanner.QueryOptions{Mode: spannerpb.ExecuteSqlRequest_PLAN.Enum()})
				f.rows(it)
				var params []string
				for _, p := range it.Metadata.GetUndeclaredParameters().GetFields() {
					params = append(params, p.GetName())
				}
				check(t, "parameters of "+sql, params, want)
			}
			return nil
		}))
		f.stores("users", "id n", "1 10", "2 20")
	})
}

// The emulator has no synonyms, graphs, pipes or FOR UPDATE.
func TestStatementsThatTheEmulatorLacks(t *testing.T) {
	stub := spannertest.NewStub(t, schematest.FromDDL(t,
		`CREATE TABLE users (id INT64 NOT NULL, expires TIMESTAMP, SYNONYM (people)) PRIMARY KEY (id)`+byExpires,
		`CREATE TABLE plans (id INT64 NOT NULL) PRIMARY KEY (id)`,
		`CREATE PROPERTY GRAPH social NODE TABLES (users)`,
		`CREATE PROPERTY GRAPH catalog NODE TABLES (plans)`), nil)
	c, err := spannerttl.NewClient(t.Context(), spannertest.Database, spannerttl.Config{}, stub.ClientOptions()...)
	must(t, err)
	defer c.Close()
	send := func(ctx context.Context, sql string) (sent string, err error) {
		for _, call := range stub.During(func() { _, err = rowTexts(c.Single().Query(ctx, spanner.NewStatement(sql))) }) {
			if req, ok := call.Request.(*spannerpb.ExecuteSqlRequest); ok {
				sent = req.GetSql()
			}
		}
		return sent, err
	}
	const guard = "(`people`.`expires` IS NULL OR `people`.`expires` > @cloudttl_1)"
	for sql, want := range map[string]string{
		`SELECT id FROM people FOR UPDATE`:    `SELECT id FROM people WHERE ` + guard + ` FOR UPDATE`,
		`GRAPH catalog MATCH (p) RETURN p.id`: `GRAPH catalog MATCH (p) RETURN p.id`,
		`FROM plans |> AGGREGATE COUNT(*)`:    `FROM plans |> AGGREGATE COUNT(*)`,
	} {
		sent, err := send(t.Context(), sql)
		must(t, err)
		check(t, sql, sent, want)
	}
	for _, sql := range []string{`GRAPH social MATCH (u) RETURN u.id`, `FROM people |> AGGREGATE COUNT(*)`} {
		sent, err := send(t.Context(), sql)
		refused(t, err, expiry.ErrUnsupported, "users", "IncludeExpired")
		check(t, "what was sent", sent, "")
		sent, err = send(expiry.IncludeExpired(t.Context()), sql)
		must(t, err)
		check(t, "what was sent with IncludeExpired", sent, sql)
	}
	_, err = c.ReadWriteTransaction(expiry.IncludeExpired(t.Context()), func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
		_, err := tx.Update(ctx, spanner.NewStatement(`UPDATE users SET n = 1 WHERE id IN (FROM plans |> AGGREGATE MAX(id))`))
		return err
	})
	refused(t, err, expiry.ErrUnsupported, "users")
	_, err = send(t.Context(), strings.Repeat("(", 1000)+"SELECT 1"+strings.Repeat(")", 1000))
	refused(t, err, expiry.ErrUnsupported, "nesting")
}
