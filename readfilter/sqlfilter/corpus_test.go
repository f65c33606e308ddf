package sqlfilter_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

// TestCorpus rewrites each query and DML statement in memefish's own tests, with
// every table that it names expiring and stamped.
func TestCorpus(t *testing.T) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/cloudspannerecosystem/memefish").Output()
	if err != nil {
		t.Fatal(err)
	}
	total, refused, guarded := map[string]int{}, map[string]int{}, 0
	for _, folder := range []string{"query", "dml", "gql"} {
		paths, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "testdata", "inputs", folder, "*.sql"))
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			sql, kind := string(text), folder
			read, err := readGoogleSQL(sql)
			switch {
			case err != nil:
				kind = "invalid"
			case len(read.graphs) > 0:
				kind = "graph"
			}
			schema := schemaFor(sql, read)
			f := sqlfilter.New(googleSQL.Dialect, schema)
			if err := audit(googleSQL, schema, f, sql); err != nil {
				t.Errorf("%s: %v", filepath.Base(path), err)
			}
			total[kind]++
			switch p, _, err := f.Plan(sql); {
			case err != nil:
				refused[kind]++
				if kind == folder {
					t.Logf("%s: %v", filepath.Base(path), err)
				}
			case p.SQL != sql || p.Write != nil:
				guarded++
			}
		}
	}
	t.Logf("statements: %v; refused: %v; rewritten: %d", total, refused, guarded)
	if total["query"] < 100 || total["dml"] < 40 || guarded < 100 {
		t.Error("the corpus is smaller than it was")
	}
	if plain := total["query"] + total["dml"]; 100*(refused["query"]+refused["dml"]) >= plain {
		t.Error("1% or more of the plain statements are refused")
	}
}

// schemaFor makes a table of each name in a statement that is, or could be, one.
func schemaFor(sql string, read *reading) (s sqlfilter.Schema) {
	var names []string
	key := []string{"Id"}
	if read == nil {
		names = googleSQLWords(sql)
	} else {
		var collect func(*source)
		collect = func(from *source) {
			if from != nil {
				names = append(names, from.table)
				collect(from.sides[0])
				collect(from.sides[1])
			}
		}
		for _, c := range read.clauses {
			collect(c.from)
		}
		if read.into != "" {
			names, key = append(names, read.into), read.columns[:1]
		}
		for _, name := range read.graphs {
			names, s.Graphs = append(names, "Nodes"), append(s.Graphs, sqlfilter.Graph{Name: name, Tables: []string{"Nodes"}})
		}
	}
	for _, name := range names {
		if alias, _, dotted := strings.Cut(name, "."); name == "" || dotted && strings.Contains(sql, " AS "+alias) {
			continue // a join, or an array in another source
		}
		table := sqlfilter.Table{Name: name, Key: key, Expiry: "ExpiresAt", Sidecar: "WrittenAt", Stamped: true}
		for _, word := range append(googleSQLWords(sql), key...) {
			table.Columns = append(table.Columns, sqlfilter.Column{Name: word, Type: "INT64"})
		}
		s.Tables = append(s.Tables, table)
	}
	return s
}
