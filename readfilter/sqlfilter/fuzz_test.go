package sqlfilter_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func FuzzGoogleSQL(f *testing.F) { fuzz(f, googleSQL) }
func FuzzPostgres(f *testing.F)  { fuzz(f, postgreSQL) }

var caseInput = regexp.MustCompile(`(?ms)^plan[^\n]*\n(.*?)\n----`)

// fuzz starts from the cases in testdata, and audits each plan.
func fuzz(f *testing.F, d dialect) {
	paths, _ := filepath.Glob(filepath.Join("testdata", d.name, "*"))
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for _, match := range caseInput.FindAllSubmatch(text, -1) {
			f.Add(string(match[1]))
		}
	}
	schema, filter := d.schema(), d.filter()
	if _, err := d.read("SELECT 1"); err != nil { // a parser may be slow to start
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		if len(sql) > 2000 {
			t.Skip("the audit is not linear")
		}
		if err := audit(d, schema, filter, sql); err != nil {
			t.Fatalf("%q: %v", sql, err)
		}
	})
}
