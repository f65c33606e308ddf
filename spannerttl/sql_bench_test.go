package spannerttl_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/internal/bench"
)

// The conditions that people write by hand.
const (
	sqlLive      = ` AND (d.expires IS NULL OR d.expires > CURRENT_TIMESTAMP())`
	sqlLiveAtNow = ` AND (d.expires IS NULL OR d.expires > @now)`
	sqlExpired   = ` AND expires <= CURRENT_TIMESTAMP()`
)

func BenchmarkQuery(b *testing.B) {
	const point, child = `SELECT id, body FROM docs d WHERE id = @id`, `SELECT id3, body FROM level3 c WHERE id1 = @id`
	for _, c := range []struct {
		name, sql, byHand string
		rows              int
		crowded           bool
	}{
		{"point", point, point + sqlLive, 1, false},
		{"point, time bound by hand", point, point + sqlLiveAtNow, 1, false},
		{"point, many goroutines", point, point + sqlLive, 1, true},
		{"10000 rows", point, point + sqlLive, 10_000, false},
		{"grandchild", child, child + ` AND EXISTS (SELECT 1 FROM level1 d WHERE d.id1 = c.id1` + sqlLive + `)`, 1, false},
		{"no expiring table", `SELECT id, body FROM plain WHERE id = @id`, `SELECT id, body FROM plain WHERE id = @id`, 1, false},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := newStubbed(b, stampedHourly("docs"), canned{rows: c.rows, body: strings.Repeat("x", 100), queried: []string{"id", "body"}}.answer())
			query := func(client *spanner.Client, sql string) func() error {
				bindsNow := strings.Contains(sql, "@now")
				job := func() error {
					st := spanner.Statement{SQL: sql, Params: fields{"id": 7}}
					if bindsNow {
						st.Params["now"] = time.Now()
					}
					var id int64
					var body string
					return client.Single().Query(b.Context(), st).Do(func(r *spanner.Row) error { return r.Columns(&id, &body) })
				}
				if c.crowded {
					return crowd(job)
				}
				return job
			}
			bench.Compare(b, bench.Pair{Target: bench.Parity, Ours: query(s.ours.Client, c.sql), Baseline: query(s.bare, c.byHand)})
		})
	}
}

// sqlInsert returns an insert of some rows. By hand it is stamped, and follows a
// delete of the expired rows that have its keys.
func sqlInsert(rows int, body string, byHand bool) func() []spanner.Statement {
	columns, stamp := "id, body", ""
	if byHand {
		columns, stamp = "id, body, expires", ", @expires"
	}
	ids, bodies, values := numbered("id", rows), numbered("body", rows), make([]string, rows)
	for i := range values {
		values[i] = fmt.Sprintf("(@%s, @%s%s)", ids[i], bodies[i], stamp)
	}
	sql := "INSERT INTO docs (" + columns + ") VALUES " + strings.Join(values, ", ")
	id := 0
	return func() []spanner.Statement {
		insert, keys := spanner.NewStatement(sql), make([]int64, rows)
		for i := range keys {
			id++
			keys[i], insert.Params[ids[i]], insert.Params[bodies[i]] = int64(id), id, body
		}
		if !byHand {
			return []spanner.Statement{insert}
		}
		insert.Params["expires"] = time.Now().Add(time.Hour)
		return []spanner.Statement{{SQL: `DELETE FROM docs WHERE id IN UNNEST(@keys)` + sqlExpired, Params: fields{"keys": keys}}, insert}
	}
}

// oneDelete merges the deletes of a batch of inserts by hand.
func oneDelete(batch func() []spanner.Statement) func() []spanner.Statement {
	return func() []spanner.Statement {
		pairs := batch()
		merged, keys := pairs[:1:1], []int64{}
		for pair := range slices.Chunk(pairs, 2) {
			merged, keys = append(merged, pair[1]), append(keys, pair[0].Params["keys"].([]int64)...)
		}
		merged[0].Params["keys"] = keys
		return merged
	}
}

func BenchmarkDML(b *testing.B) {
	type work = func() []spanner.Statement
	update := func(guard string) work {
		sql := `UPDATE docs d SET body = @body WHERE id = @id` + guard
		return func() []spanner.Statement {
			return []spanner.Statement{{SQL: sql, Params: fields{"id": 7, "body": "x"}}}
		}
	}
	hundred := func(w work) work {
		return func() (all []spanner.Statement) {
			for range 100 {
				all = append(all, w()...)
			}
			return all
		}
	}
	bound := func(w work) work { // as one must, for a transaction's statements to agree
		return func() []spanner.Statement {
			statements := w()
			statements[0].Params["now"] = time.Now()
			return statements
		}
	}
	short, long := strings.Repeat("x", 100), strings.Repeat("x", 1<<20)
	for _, c := range []struct {
		name         string
		ours, byHand work
	}{
		{"update", update(""), update(sqlLive)},
		{"insert", sqlInsert(1, short, false), sqlInsert(1, short, true)},
		{"insert 400 rows", sqlInsert(400, short, false), sqlInsert(400, short, true)},
		{"insert 1 MB", sqlInsert(1, long, false), sqlInsert(1, long, true)},
		{"batch of 100 updates", hundred(update("")), hundred(update(sqlLive))},
		{"batch of 100 updates, time bound by hand", hundred(update("")), hundred(bound(update(sqlLiveAtNow)))},
		{"batch of 100 inserts", hundred(sqlInsert(1, short, false)), oneDelete(hundred(sqlInsert(1, short, true)))},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := newStubbed(b, stampedHourly("docs"), nil)
			run := func(client *spanner.Client, w work) func() error {
				return func() error {
					_, err := client.ReadWriteTransaction(b.Context(), func(ctx context.Context, tx *spanner.ReadWriteTransaction) (err error) {
						if statements := w(); len(statements) == 1 {
							_, err = tx.Update(ctx, statements[0])
						} else {
							_, err = tx.BatchUpdate(ctx, statements)
						}
						return err
					})
					return err
				}
			}
			bench.Compare(b, bench.Pair{Target: bench.Parity, Ours: run(s.ours.Client, c.ours), Baseline: run(s.bare, c.byHand)})
		})
	}
}
