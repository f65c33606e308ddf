package sqlfilter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cloudttl/cloudttl/internal/bench"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

const typical = `SELECT u.id, u.email, p.post, p.body FROM users AS u LEFT JOIN posts AS p ON p.id = u.id
	WHERE u.org = 'acme' AND u.id > 1000 ORDER BY u.id, p.post LIMIT 100`

func BenchmarkCachedPlan(b *testing.B) {
	for _, d := range dialects {
		f := d.filter()
		plan := func() {
			if _, _, err := f.Plan(typical); err != nil {
				b.Error(err)
			}
		}
		plan()
		b.Run(d.name, func(b *testing.B) {
			for b.Loop() {
				plan()
			}
		})
		b.Run(d.name+"/parallel", func(b *testing.B) {
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					plan()
				}
			})
		})
	}
}

// uncached returns a job that plans and stamps a statement that is new each time.
func uncached(f *sqlfilter.Filter, sql string, times int) func() error {
	serial := 0
	return func() error {
		for range times {
			serial++
			p, _, err := f.Plan(fmt.Sprintf("%s -- %d", sql, serial))
			if err == nil && p.Write != nil {
				_, _, err = p.Write.Stamp(newExecution(p.Write.Table))
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func BenchmarkFirstPlan(b *testing.B) {
	for _, d := range dialects {
		b.Run(d.name, func(b *testing.B) {
			job := uncached(d.filter(), typical, 1)
			for _ = job(); b.Loop(); {
				if err := job(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkGrowth times one statement against ten that are a tenth as long.
func BenchmarkGrowth(b *testing.B) {
	const linear bench.Target = 1.2
	for _, shape := range []struct {
		name, first, each string
		usual             int
	}{
		{"joins", "SELECT 1 FROM docs d", " LEFT JOIN users u%d ON u%[1]d.id = d.id", 5},
		{"unions", "SELECT 0 FROM docs", " UNION ALL SELECT id FROM titles WHERE id = %d", 20},
		{"terms", "SELECT 1 FROM docs WHERE id = 0", " OR id = %d", 100},
		{"many terms", "SELECT 1 FROM docs WHERE id > 0", " AND id <> %d", 1000},
		{"rows", "INSERT INTO users (id, org, email) VALUES (0, 'acme', '')", ", (%d, 'org%[1]d', 'e%[1]d')", 100},
		{"many rows", "INSERT INTO users (id, org, email) VALUES (0, 'acme', '')", ", (%d, 'org%[1]d', 'e%[1]d')", 1000},
	} {
		text := func(n int) string {
			var sql strings.Builder
			sql.WriteString(shape.first)
			for i := range n {
				fmt.Fprintf(&sql, shape.each, i+1)
			}
			return sql.String()
		}
		for _, d := range dialects {
			b.Run(d.name+"/"+shape.name, func(b *testing.B) {
				f := d.filter()
				bench.Compare(b, bench.Pair{Target: linear, Baseline: uncached(f, text(shape.usual), 10), Ours: uncached(f, text(10*shape.usual), 1)})
			})
		}
	}
}
