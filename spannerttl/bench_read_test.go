package spannerttl_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"golang.org/x/sync/errgroup"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/bench"
	"github.com/cloudttl/cloudttl/spannerttl"
)

var (
	smallBody = strings.Repeat("x", 100)
	largeBody = strings.Repeat("x", 1<<20)
	bodyOnly  = []string{"body"}
)

// use is what the application does with a row: it decodes the first n columns.
func use(r *spanner.Row, n int) error {
	var text string
	for i := range n {
		if err := r.Column(i, &text); err != nil {
			return err
		}
	}
	return nil
}

// liveByHand judges a row whose last column is its expiry.
func liveByHand(r *spanner.Row, now time.Time) (bool, error) {
	var expires spanner.NullTime
	err := r.Column(r.Size()-1, &expires)
	return !expires.Valid || expires.Time.After(now), err
}

func withExpires(columns []string) []string { return slices.Concat(columns, []string{"expires"}) }

func readRow(ctx context.Context, c *spanner.Client, table string, key spanner.Key, columns []string) error {
	row, err := c.Single().ReadRow(ctx, table, key, columns)
	if err != nil {
		return err
	}
	return use(row, len(columns))
}

// readRowByHand takes columns that end in the expiry.
func readRowByHand(ctx context.Context, c *spanner.Client, table string, columns []string) error {
	row, err := c.Single().ReadRow(ctx, table, spanner.Key{7}, columns)
	if err != nil {
		return err
	}
	if live, err := liveByHand(row, time.Now()); !live || err != nil {
		return fmt.Errorf("the row is not live: %w", err)
	}
	return use(row, len(columns)-1)
}

// crowd makes a job into many of it at once.
func crowd(job func() error) func() error {
	return func() error {
		var g errgroup.Group
		for range 64 {
			g.Go(job)
		}
		return g.Wait()
	}
}

func BenchmarkReadRow(b *testing.B) {
	for _, c := range []struct {
		name, table, body string
		columns           []string
		wrap              func(func() error) func() error
	}{
		{"small", "docs", smallBody, bodyOnly, nil},
		{"100 columns", "wide", smallBody, numbered("c", wideColumns), nil},
		{"1 MB", "docs", largeBody, bodyOnly, nil},
		{"64 goroutines", "docs", smallBody, bodyOnly, crowd},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, ctx, asked := newStubbed(b, spannerttl.Config{}, canned{rows: 1, body: c.body}.answer()), b.Context(), withExpires(c.columns)
			pair := bench.Pair{
				Target:   bench.Parity,
				Ours:     func() error { return readRow(ctx, s.ours.Client, c.table, spanner.Key{7}, c.columns) },
				Baseline: func() error { return readRowByHand(ctx, s.bare, c.table, asked) },
			}
			if c.wrap != nil {
				pair.Ours, pair.Baseline = c.wrap(pair.Ours), c.wrap(pair.Baseline)
			}
			bench.Compare(b, pair)
		})
	}
	b.Run("no policy", func(b *testing.B) {
		s, ctx := newStubbed(b, spannerttl.Config{}, canned{rows: 1, body: smallBody}.answer()), b.Context()
		bench.Compare(b, bench.Pair{
			Target:   bench.Parity,
			Ours:     func() error { return readRow(ctx, s.ours.Client, "plain", spanner.Key{7}, bodyOnly) },
			Baseline: func() error { return readRow(ctx, s.bare, "plain", spanner.Key{7}, bodyOnly) },
		})
	})
	for _, level := range []int{2, depth} {
		b.Run(fmt.Sprintf("interleaved %d deep", level), func(b *testing.B) {
			s, ctx := newStubbed(b, spannerttl.Config{}, canned{rows: 1, body: smallBody, queried: bodyOnly}.answer()), b.Context()
			table, key, names := fmt.Sprint("level", level), slices.Repeat(spanner.Key{7}, level), numbered("id", level)
			sql := "SELECT c.body FROM " + table + " c JOIN level1 p ON p.id1 = c.id1 WHERE (p.expires IS NULL OR p.expires > @now)"
			for _, name := range names {
				sql += " AND c." + name + " = @" + name
			}
			bench.Compare(b, bench.Pair{
				Target: bench.Parity,
				Ours:   func() error { return readRow(ctx, s.ours.Client, table, key, bodyOnly) },
				Baseline: func() error {
					params := fields{"now": time.Now()}
					for i, name := range names {
						params[name] = key[i]
					}
					it := s.bare.Single().Query(ctx, spanner.Statement{SQL: sql, Params: params})
					defer it.Stop()
					row, err := it.Next()
					if err != nil {
						return err
					}
					return use(row, 1)
				},
			})
		})
	}
}

func BenchmarkRead(b *testing.B) {
	for _, c := range []struct {
		name, table, index string
		stored             canned
		columns            []string
	}{
		{"10,000 rows", "docs", "", canned{rows: 10_000, body: smallBody}, bodyOnly},
		{"10,000 rows, 90% expired", "docs", "", canned{rows: 10_000, body: smallBody, deadOf: 9}, bodyOnly},
		{"1,000 rows of 100 columns", "wide", "", canned{rows: 1000, body: "x"}, numbered("c", wideColumns)},
		{"20 rows of 1 MB", "docs", "", canned{rows: 20, body: largeBody}, bodyOnly},
		{"10 rows by an index with the expiry", "docs", "covering", canned{rows: 10, body: smallBody}, bodyOnly},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, ctx, asked := newStubbed(b, spannerttl.Config{}, c.stored.answer()), b.Context(), withExpires(c.columns)
			options := &spanner.ReadOptions{Index: c.index}
			bench.Compare(b, bench.Pair{
				Target: bench.Parity,
				Ours: func() error {
					return s.ours.Single().ReadWithOptions(ctx, c.table, spanner.AllKeys(), c.columns, options).
						Do(func(r *spanner.Row) error { return use(r, len(c.columns)) })
				},
				Baseline: func() error {
					now := time.Now()
					return s.bare.Single().ReadWithOptions(ctx, c.table, spanner.AllKeys(), asked, options).Do(func(r *spanner.Row) error {
						if live, err := liveByHand(r, now); !live || err != nil {
							return err
						}
						return use(r, len(c.columns))
					})
				},
			})
		})
	}
	const live = " AND (expires IS NULL OR expires > @now)"
	for _, c := range []struct {
		name    string
		rows    int
		keys    spanner.KeySet
		options spanner.ReadOptions
		sql     string
		params  func() fields
	}{
		{
			"10 rows by an index without it", 10, spanner.Key{"x"}, spanner.ReadOptions{Index: "narrow"},
			"SELECT body FROM docs@{FORCE_INDEX=narrow} WHERE body = @body" + live + " ORDER BY body, id", func() fields { return fields{"body": "x"} },
		},
		{
			"a range with a limit of 100", 100, spanner.KeyRange{Start: spanner.Key{1}, End: spanner.Key{900}}, spanner.ReadOptions{Limit: 100},
			"SELECT body FROM docs WHERE id >= @first AND id < @end" + live + " ORDER BY id LIMIT @n", func() fields { return fields{"first": 1, "end": 900, "n": 100} },
		},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, ctx := newStubbed(b, spannerttl.Config{}, canned{rows: c.rows, body: smallBody, queried: bodyOnly}.answer()), b.Context()
			each := func(r *spanner.Row) error { return use(r, 1) }
			bench.Compare(b, bench.Pair{
				Target: bench.Parity,
				Ours: func() error {
					return s.ours.Single().ReadWithOptions(ctx, "docs", c.keys, bodyOnly, &c.options).Do(each)
				},
				Baseline: func() error {
					params := c.params()
					params["now"] = time.Now()
					return s.bare.Single().Query(ctx, spanner.Statement{SQL: c.sql, Params: params}).Do(each)
				},
			})
		})
	}
}

func BenchmarkInspect(b *testing.B) {
	s, ctx, columns := newStubbed(b, stampedHourly("docs"), canned{rows: 1}.answer()), b.Context(), []string{"expires"}
	bench.Compare(b, bench.Pair{
		Target: bench.Parity,
		Ours: func() error {
			_, err := s.ours.Inspect(ctx, "docs", spanner.Key{7})
			return err
		},
		Baseline: func() error { return readRowByHand(ctx, s.bare, "docs", columns) },
	})
}

func BenchmarkTouch(b *testing.B) {
	s, ctx, columns := newStubbed(b, stampedHourly("docs"), canned{rows: 1}.answer()), b.Context(), []string{"expires"}
	b.Run("written", func(b *testing.B) {
		bench.Compare(b, bench.Pair{
			Target:   bench.Parity,
			Ours:     func() error { return s.ours.Touch(ctx, "docs", spanner.Key{7}, expiry.After(time.Hour)) },
			Baseline: func() error { return updateByHand(ctx, s.bare, columns, "expires", time.Now().Add(time.Hour)) },
		})
	})
	b.Run("declined", func(b *testing.B) {
		bench.Compare(b, bench.Pair{
			Target: bench.Parity,
			Ours: func() error {
				return s.ours.Touch(ctx, "docs", spanner.Key{7}, expiry.After(time.Hour), expiry.IfRemainingBelow(time.Minute))
			},
			Baseline: func() error { return readRowByHand(ctx, s.bare, "docs", columns) },
		})
	})
}

// TestReadsStreamInConstantMemory reads 200 MB, of which half is expired.
func TestReadsStreamInConstantMemory(t *testing.T) {
	const rows, limit = 20_000, 64 << 20
	s := newStubbed(t, spannerttl.Config{}, canned{rows: rows, body: strings.Repeat("x", 10_000), deadOf: 5}.answer())
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before, seen := heap(), 0
	must(t, s.ours.Single().Read(t.Context(), "docs", spanner.AllKeys(), bodyOnly).Do(func(*spanner.Row) error {
		if seen++; seen%(rows/10) == 1 || seen == rows/2 {
			if grown := heap() - before; grown > limit {
				return fmt.Errorf("at row %d the heap has grown by %d MB", seen, grown>>20)
			}
		}
		return nil
	}))
	check(t, "live rows", seen, rows/2)
}
