package spannerttl_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/bench"
	"github.com/cloudttl/cloudttl/spannerttl"
)

// A load is the rows that one call writes.
type load struct {
	table   string
	columns []string // the key first
	rows    [][]any
}

func newLoad(table string, rows int, key, others []string, body string) load {
	l := load{table: table, columns: slices.Concat(key, others)}
	for i := range rows {
		l.rows = append(l.rows, slices.Concat(slices.Repeat([]any{int64(i)}, len(key)), slices.Repeat([]any{body}, len(others))))
	}
	return l
}

// mutations builds each row's values, as an application does from its own types.
// With a lifetime, it stamps them.
func (l load) mutations(lifetime func(row []any) time.Duration) []*spanner.Mutation {
	columns, now := l.columns, time.Now()
	if lifetime != nil {
		columns = withExpires(columns)
	}
	ms := make([]*spanner.Mutation, len(l.rows))
	for i, row := range l.rows {
		values := append(make([]any, 0, len(columns)), row...)
		if lifetime != nil {
			values = append(values, now.Add(lifetime(row)))
		}
		ms[i] = spanner.InsertOrUpdate(l.table, columns, values)
	}
	return ms
}

func anHour([]any) time.Duration { return time.Hour }

type byHandReader interface {
	Read(ctx context.Context, table string, keys spanner.KeySet, columns []string) *spanner.RowIterator
	Query(ctx context.Context, statement spanner.Statement) *spanner.RowIterator
}

// A finder is the reclaiming read, written by hand. Its rows are an ID and an expiry.
type finder func(context.Context, byHandReader, load) *spanner.RowIterator

func byKey(table, id string) finder {
	columns := []string{id, "expires"}
	return func(ctx context.Context, r byHandReader, l load) *spanner.RowIterator {
		keys := make([]spanner.Key, len(l.rows))
		for i, row := range l.rows {
			keys[i] = row[:1]
		}
		return r.Read(ctx, table, spanner.KeySetFromKeys(keys...), columns)
	}
}

func byKeyAndBody(ctx context.Context, r byHandReader, l load) *spanner.RowIterator {
	ids, bodies := make([]int64, len(l.rows)), make([]string, len(l.rows))
	for i, row := range l.rows {
		ids[i], bodies[i] = row[0].(int64), row[1].(string)
	}
	return r.Query(ctx, spanner.Statement{Params: fields{"ids": ids, "bodies": bodies, "now": time.Now()}, SQL: `
		SELECT id, expires FROM logins WHERE id IN UNNEST(@ids) AND expires <= @now UNION ALL
		SELECT id, expires FROM logins@{FORCE_INDEX=logins_by_body} WHERE body IN UNNEST(@bodies) AND expires <= @now`})
}

func (find finder) deletes(ctx context.Context, r byHandReader, l load) (ms []*spanner.Mutation, err error) {
	now := time.Now()
	err = find(ctx, r, l).Do(func(r *spanner.Row) error {
		live, err := liveByHand(r, now)
		if err == nil && !live {
			var id int64
			err = r.Column(0, &id)
			ms = append(ms, spanner.Delete(l.table, spanner.Key{id}))
		}
		return err
	})
	return ms, err
}

func (find finder) apply(ctx context.Context, c *spanner.Client, l load, lifetime func([]any) time.Duration) error {
	_, err := c.ReadWriteTransaction(ctx, func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
		deletes, err := find.deletes(ctx, tx, l)
		if err != nil {
			return err
		}
		return tx.BufferWrite(append(deletes, l.mutations(lifetime)...))
	})
	return err
}

func apply(ctx context.Context, c *spanner.Client, ms []*spanner.Mutation, opts ...spanner.ApplyOption) error {
	_, err := c.Apply(ctx, ms, opts...)
	return err
}

func BenchmarkApply(b *testing.B) {
	docs, level1 := byKey("docs", "id"), byKey("level1", "id1")
	for _, c := range []struct {
		name   string
		load   load
		find   finder
		stored int // live rows that the reclaiming read finds
		opts   []spanner.ApplyOption
	}{
		{name: "1 row", load: newLoad("docs", 1, idColumn, bodyOnly, smallBody), find: docs},
		{name: "1 row at least once", load: newLoad("docs", 1, idColumn, bodyOnly, smallBody), find: docs, opts: []spanner.ApplyOption{spanner.ApplyAtLeastOnce()}},
		{name: "1,000 rows", load: newLoad("docs", 1000, idColumn, bodyOnly, smallBody), find: docs},
		{name: "1,000 rows over live ones", load: newLoad("docs", 1000, idColumn, bodyOnly, smallBody), find: docs, stored: 1000},
		{name: "100 rows of 100 columns", load: newLoad("wide", 100, idColumn, numbered("c", wideColumns), "x"), find: byKey("wide", "id")},
		{name: "1 MB", load: newLoad("docs", 1, idColumn, bodyOnly, largeBody), find: docs},
		{name: "1 row with a unique index", load: newLoad("logins", 1, idColumn, bodyOnly, smallBody), find: byKeyAndBody},
		{name: "1,000 rows with a unique index", load: newLoad("logins", 1000, idColumn, bodyOnly, smallBody), find: byKeyAndBody},
		{name: "1 row interleaved 2 deep", load: newLoad("level2", 1, numbered("id", 2), bodyOnly, smallBody), find: level1},
		{name: "1 row interleaved 6 deep", load: newLoad("level6", 1, numbered("id", depth), bodyOnly, smallBody), find: level1},
		{name: "1,000 rows interleaved 6 deep", load: newLoad("level6", 1000, numbered("id", depth), bodyOnly, smallBody), find: level1},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, ctx, lifetime := newStubbed(b, stampedHourly("docs", "wide", "logins"), canned{rows: c.stored}.answer()), b.Context(), anHour
			if c.load.columns[0] != "id" {
				lifetime = nil // a child has no expiry of its own
			}
			bench.Compare(b, bench.Pair{
				Target:   bench.Parity,
				Ours:     func() error { return apply(ctx, s.ours.Client, c.load.mutations(nil), c.opts...) },
				Baseline: func() error { return c.find.apply(ctx, s.bare, c.load, lifetime) },
			})
		})
	}
	b.Run("1 row from 64 goroutines", func(b *testing.B) {
		s, ctx, l := newStubbed(b, stampedHourly("docs"), canned{}.answer()), b.Context(), newLoad("docs", 1, idColumn, bodyOnly, smallBody)
		bench.Compare(b, bench.Pair{
			Target:   bench.Parity,
			Ours:     crowd(func() error { return apply(ctx, s.ours.Client, l.mutations(nil)) }),
			Baseline: crowd(func() error { return docs.apply(ctx, s.bare, l, anHour) }),
		})
	})
	b.Run("1,000 rows of 100 customers", func(b *testing.B) {
		l := newLoad("docs", 1000, idColumn, []string{"customer", "body"}, smallBody)
		policy, lifetimes := expiry.PerCustomer{Customers: map[string]expiry.Lifetime{}}, map[string]time.Duration{}
		for i, row := range l.rows {
			customer, d := strconv.Itoa(i%100), time.Duration(1+i%100)*time.Hour
			row[1], policy.Customers[customer], lifetimes[customer] = customer, expiry.After(d), d
		}
		s, ctx := newStubbed(b, spannerttl.Config{Tables: tables{"docs": {Column: "expires", CustomerColumn: "customer", Policy: policy}}}, canned{}.answer()), b.Context()
		bench.Compare(b, bench.Pair{
			Target: bench.Parity,
			Ours:   func() error { return apply(ctx, s.ours.Client, l.mutations(nil)) },
			Baseline: func() error {
				return docs.apply(ctx, s.bare, l, func(row []any) time.Duration { return lifetimes[row[1].(string)] })
			},
		})
	})
	for _, rows := range []int{1, 1000} {
		for _, table := range []string{"docs", "plain"} {
			b.Run(fmt.Sprintf("%d blind, %s", rows, map[string]string{"docs": "NoReclaim", "plain": "no policy"}[table]), func(b *testing.B) {
				s := newStubbed(b, spannerttl.Config{Tables: tables{"docs": {Column: "expires", Policy: expiry.After(time.Hour), NoReclaim: true}}}, nil)
				ctx, l, lifetime := b.Context(), newLoad(table, rows, idColumn, bodyOnly, smallBody), anHour
				if table == "plain" {
					lifetime = nil
				}
				bench.Compare(b, bench.Pair{
					Target:   bench.Parity,
					Ours:     func() error { return apply(ctx, s.ours.Client, l.mutations(nil)) },
					Baseline: func() error { return apply(ctx, s.bare, l.mutations(lifetime)) },
				})
			})
		}
	}
}

// updateByHand reads columns, of which the last is the expiry, and sets one if the row is live.
func updateByHand(ctx context.Context, c *spanner.Client, columns []string, set string, value any) error {
	_, err := c.ReadWriteTransaction(ctx, func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
		row, err := tx.ReadRow(ctx, "docs", spanner.Key{7}, columns)
		if err != nil {
			return err
		}
		if live, err := liveByHand(row, time.Now()); !live || err != nil {
			return fmt.Errorf("the row is not live: %w", err)
		}
		return tx.BufferWrite([]*spanner.Mutation{spanner.Update("docs", []string{"id", set}, []any{7, value})})
	})
	return err
}

func BenchmarkBufferWrite(b *testing.B) {
	s, ctx, asked := newStubbed(b, stampedHourly("docs"), canned{rows: 1, body: smallBody}.answer()), b.Context(), withExpires(bodyOnly)
	bench.Compare(b, bench.Pair{
		Target: bench.Parity,
		Ours: func() error {
			_, err := s.ours.ReadWriteTransaction(ctx, func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
				if _, err := tx.ReadRow(ctx, "docs", spanner.Key{7}, bodyOnly); err != nil {
					return err
				}
				return tx.BufferWrite([]*spanner.Mutation{spanner.Update("docs", []string{"id", "body"}, []any{7, smallBody})})
			})
			return err
		},
		Baseline: func() error { return updateByHand(ctx, s.bare, asked, "body", smallBody) },
	})
}

func batchWrite(ctx context.Context, c *spanner.Client, ms []*spanner.Mutation) error {
	groups := make([]*spanner.MutationGroup, len(ms))
	for i := range groups {
		groups[i] = &spanner.MutationGroup{Mutations: ms[i : i+1]}
	}
	return c.BatchWrite(ctx, groups).Do(func(*spannerpb.BatchWriteResponse) error { return nil })
}

func BenchmarkBatchWrite(b *testing.B) {
	for _, groups := range []int{1, 1000} {
		b.Run(fmt.Sprint(groups, " groups"), func(b *testing.B) {
			s, ctx := newStubbed(b, stampedHourly("docs"), canned{}.answer()), b.Context()
			l, find := newLoad("docs", groups, idColumn, bodyOnly, smallBody), byKey("docs", "id")
			bench.Compare(b, bench.Pair{
				Target: bench.Parity,
				Ours:   func() error { return batchWrite(ctx, s.ours.Client, l.mutations(nil)) },
				Baseline: func() error {
					if deletes, err := find.deletes(ctx, s.bare.Single(), l); err != nil || len(deletes) > 0 {
						return fmt.Errorf("%d rows are in the way: %w", len(deletes), err)
					}
					return batchWrite(ctx, s.bare, l.mutations(anHour))
				},
			})
		})
	}
}
