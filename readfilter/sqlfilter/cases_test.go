package sqlfilter_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

// TestCases runs the files in testdata/DIALECT on the schema in fixture_test.go.
// After a deliberate change, update them with go test -run Cases -rewrite.
//
//	plan [partitioned] [lifetime=keep|DURATION] [answer=(ROW, ...)] [@PARAM=VALUE ...]
//
// A ROW is its values with | between. An empty value is NULL.
func TestCases(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		f := d.filter()
		datadriven.Walk(t, filepath.Join("testdata", d.name), func(t *testing.T, path string) {
			datadriven.RunTest(t, path, func(t *testing.T, c *datadriven.TestData) string {
				if err := audit(d, d.schema(), f, c.Input); err != nil {
					t.Errorf("%s: %v", c.Pos, err)
				}
				var out strings.Builder
				if err := describe(t, &out, f, c); err != nil {
					fmt.Fprintln(&out, "error:", err)
				}
				return out.String()
			})
		})
	})
}

func describe(t *testing.T, out *strings.Builder, f *sqlfilter.Filter, c *datadriven.TestData) error {
	p, _, err := f.Plan(c.Input)
	if err != nil {
		return err
	}
	for _, name := range p.Unknown {
		fmt.Fprintln(out, "unknown:", name)
	}
	sql := p.SQL
	if c.HasArg("partitioned") {
		if sql, err = p.Partitioned(); err != nil {
			return err
		}
	}
	var bindings []sqlfilter.Binding
	if w := p.Write; w != nil {
		if w.Stamps() {
			x := executionOf(t, w.Table, c)
			if sql, bindings, err = w.Stamp(x); err != nil {
				return err
			}
			for _, query := range x.queries {
				fmt.Fprintln(out, "ask:", query)
			}
		}
		for _, r := range w.Reclaims {
			fmt.Fprintln(out, "first:", r.Delete)
			if r.List != nil {
				fmt.Fprintf(out, "   or: %s -- %s = %v\n", r.List.Delete, r.List.Key, r.List.Params)
			}
		}
	}
	if sql == c.Input {
		sql = "unchanged"
	}
	fmt.Fprintln(out, sql)
	for _, b := range bindings {
		switch {
		case b.Customers != nil:
			fmt.Fprintf(out, "  %s = %q\n", b.Key, b.Customers)
		case b.Time == "":
			fmt.Fprintf(out, "  %s = NULL\n", b.Key)
		default:
			fmt.Fprintf(out, "  %s = %s\n", b.Key, b.Time)
		}
	}
	return nil
}

func executionOf(t *testing.T, table string, c *datadriven.TestData) *execution {
	x := newExecution(table)
	for _, arg := range c.CmdArgs {
		switch key, isParam := strings.CutPrefix(arg.Key, "@"); {
		case isParam:
			x.params[key] = strings.Join(arg.Vals, "")
		case key == "answer":
			for _, row := range arg.Vals {
				x.answer = append(x.answer, strings.Split(row, "|"))
			}
		case key == "lifetime" && arg.Vals[0] == "keep":
			x.scope.Lifetime = expiry.Keep()
		case key == "lifetime":
			d, err := time.ParseDuration(arg.Vals[0])
			if err != nil {
				t.Fatal(err)
			}
			x.scope.Lifetime = expiry.After(d)
		}
	}
	return x
}
