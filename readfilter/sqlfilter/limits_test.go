package sqlfilter_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

func nest(open, inner, closing string, n int) string {
	return strings.Repeat(open, n) + inner + strings.Repeat(closing, n)
}

func where(condition string) string { return "SELECT id FROM docs WHERE " + condition }

func TestWithinLimits(t *testing.T) {
	const deep, long = sqlfilter.MaxNesting, sqlfilter.MaxChain - 10
	eachDialect(t, func(t *testing.T, d dialect) {
		f := d.filter()
		for name, sql := range map[string]string{
			"brackets":   where(nest("(", "TRUE", ")", deep)),
			"calls":      where(nest("ABS(", "id", ")", deep)),
			"subqueries": nest("SELECT id FROM docs WHERE id IN (", "SELECT 1", ")", deep),
			"cases":      where(nest("CASE WHEN a THEN ", "b", " END", deep)),
			"sums":       where("id" + strings.Repeat(" + 1", long/2)),
			"negations":  where(strings.Repeat("NOT ", long) + "a"),
			"both":       nest("SELECT id FROM docs WHERE id IN (", where(strings.Repeat("NOT ", long-4*deep)+"a"), ")", deep),
			"unions":     where("TRUE") + strings.Repeat(" UNION ALL SELECT 1 FROM docs", long),
			"joins":      "SELECT 1 FROM docs" + strings.Repeat(" LEFT JOIN docs d ON a", long),
			"options":    where("id = 0" + strings.Repeat(" OR id = 1", 10_000)),
			"list":       where("id IN (0" + strings.Repeat(", 1", 10_000) + ")"),
			"text":       where("body = '" + strings.Repeat("é", 1<<20) + "'"),
		} {
			if p, _, err := f.Plan(sql); err != nil || p.NowKey == "" {
				t.Errorf("%s: not guarded: %.200v", name, err)
			}
		}
	})
}

func TestPastLimits(t *testing.T) {
	const many = 200_000
	eachDialect(t, func(t *testing.T, d dialect) {
		f := d.filter()
		for name, sql := range map[string]string{
			"length":                where("body = '" + strings.Repeat("x", sqlfilter.MaxLength) + "'"),
			"one level too many":    where(nest("(", "TRUE", ")", sqlfilter.MaxNesting+1)),
			"open brackets":         where(strings.Repeat("(", many)),
			"false closers":         where(strings.Repeat("f(END, ], ", many)),
			"cases":                 where(strings.Repeat("CASE WHEN ", many)),
			"types":                 where("CAST(a AS " + strings.Repeat("ARRAY<", many)),
			"sums":                  where("id" + strings.Repeat(" + 1", many)),
			"one negation too many": where(strings.Repeat("NOT ", sqlfilter.MaxChain) + "a"),
			"signs":                 where(strings.Repeat("- ", many) + "1"),
			"betweens":              where("a" + strings.Repeat(" BETWEEN b AND c", many)),
			"joins":                 "SELECT 1 FROM docs" + strings.Repeat(" JOIN d", many),
			"sums in sums":          where(nest("(", "1", strings.Repeat(" + 1", 100)+")", 100)),
		} {
			if _, _, err := f.Plan(sql); !errors.Is(err, expiry.ErrUnsupported) || !strings.Contains(err.Error(), "the statement has over") {
				t.Errorf("%s: got %.200v, want a limit", name, err)
			}
		}
	})
}

// Each view reads the one before it twice, so the last would be terabytes long.
func TestViewsThatMultiply(t *testing.T) {
	s := googleSQL.schema()
	s.Views = []sqlfilter.View{{Name: "v0", SQL: "SELECT 1 FROM docs"}, {Name: "endless", SQL: "SELECT 1 FROM endless"}}
	for i := range 40 {
		s.Views = append(s.Views, sqlfilter.View{Name: fmt.Sprint("v", i+1), SQL: fmt.Sprintf("SELECT 1 FROM v%d a, v%[1]d b", i)})
	}
	for _, view := range []string{"v40", "endless"} {
		if _, _, err := sqlfilter.New(googleSQL.Dialect, s).Plan("SELECT 1 FROM " + view); !errors.Is(err, expiry.ErrUnsupported) {
			t.Errorf("%s: got %v, want a limit", view, err)
		}
	}
}

func TestStampsStayWithinSpannersParameters(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		const own = 949
		rows := make([]string, own)
		for i := range rows {
			text, _ := d.Param(i + 1)
			rows[i] = "(" + text + ")"
		}
		p, _, err := d.filter().Plan("INSERT INTO blind (id) VALUES " + strings.Join(rows, ", "))
		if err != nil {
			t.Fatal(err)
		}
		sql, bindings, err := p.Write.Stamp(newExecution("blind"))
		if stamps := strings.Count(sql, "'2030-01-01T01:00:00Z'"); err != nil || len(bindings) > 0 || stamps != own {
			t.Errorf("got %d bindings, %d literal stamps and error %v", len(bindings), stamps, err)
		}
	})
}

func TestCacheIsBounded(t *testing.T) {
	for name, c := range map[string]struct{ statements, size int }{"by count": {10_001, 0}, "by size": {17, 1 << 20}} {
		t.Run(name, func(t *testing.T) {
			f := googleSQL.filter()
			cached := func(i int) bool {
				_, cached, err := f.Plan(where(fmt.Sprintf("id = %d -- %s", i, strings.Repeat("x", c.size))))
				if err != nil {
					t.Fatal(err)
				}
				return cached
			}
			cached(-1)
			for i := range c.statements {
				if cached(i) || !cached(-1) {
					t.Fatalf("statement %d was cached before its first use, or pushed out one in use", i)
				}
			}
			if !cached(c.statements-1) || cached(0) {
				t.Error("the newest statement should be cached, and the oldest not")
			}
		})
	}
}

func TestConcurrentUse(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		f := d.filter()
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for i := range 20 {
					if err := audit(d, d.schema(), f, fmt.Sprintf("INSERT INTO users (id, org) SELECT id, body FROM titles LIMIT %d", i)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
	})
}
