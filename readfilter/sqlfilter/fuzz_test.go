package sqlfilter_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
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
			f.Add(string(match[1]), []byte{})
		}
	}
	schema, filter := d.schema(), d.filter()
	if _, err := d.read("SELECT 1"); err != nil { // a parser may be slow to start
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, sql string, grafts []byte) {
		if len(sql) > 2000 || len(grafts) > 16 {
			t.Skip("the audit is not linear")
		}
		if sql = graft(sql, grafts); strings.Contains(sql, "/*/") && d.name == googleSQL.name {
			t.Skip("the audit's parser ends this comment early")
		}
		if err := audit(d, schema, filter, sql); err != nil {
			t.Fatalf("%q: %v", sql, err)
		}
	})
}

var fragments = strings.Split("docs|posts p|titles|users|sales.orders|(|)|,|AS x|-- c\n|/* c */|@{a=b}|/*@ a=b */|$2|@p|NULL|DEFAULT|"+
	", likes|JOIN users USING (id)|LEFT JOIN docs ON a|RIGHT JOIN posts ON a OR b|FULL JOIN events e ON a = b|FULL JOIN likes USING (id)|"+
	"LEFT JOIN (titles CROSS JOIN posts) ON a|NATURAL JOIN docs|, UNNEST(a) WITH OFFSET|, LATERAL (SELECT 1 FROM docs) l|"+
	"TABLESAMPLE RESERVOIR (1 ROWS)|TABLESAMPLE BERNOULLI (1)|WHERE a OR b|OR a|OR NOT a IS TRUE|AND a BETWEEN -1 AND +2|OR a IN (SELECT 1 FROM posts)|"+
	"OR a IS DISTINCT FROM b|OR CASE WHEN a THEN b END|OR a[OFFSET(0)].b|OR a IN UNNEST([1])|OR CAST(a AS ARRAY<INT64>)|OR a::text LIKE 'a'|"+
	"OR INTERVAL 1 DAY|OR EXTRACT(DAY FROM a)|OR COUNT(*) FILTER (WHERE a)|OR NEW a {b: 1}|OR WITH(a AS 1, a)|OR STRUCT(1 AS a)|OR DATE '1'|OR a COLLATE b|"+
	"(SELECT 1 FROM docs)|EXISTS (SELECT 1 FROM titles)|UNION ALL SELECT 1 FROM users|WITH users AS (SELECT 1 FROM posts)|WITH docs AS (SELECT 1)|"+
	"GROUP BY 1|HAVING a|ORDER BY 1|LIMIT 1|FOR UPDATE|THEN RETURN *|RETURNING *|, expires|, expires = a|, org = b|, (1, 2)|"+
	"ON CONFLICT (email) DO UPDATE SET org = excluded.org WHERE a|ON CONFLICT DO NOTHING|OR UPDATE|ASSERT_ROWS_MODIFIED 1|SELECT|FROM", "|")

// graft puts fragments of SQL between words, since a change of single bytes seldom
// leaves a statement that parses. Each pair of bytes picks a place and a fragment.
func graft(sql string, grafts []byte) string {
	words := strings.Split(sql, " ")
	for ; len(grafts) >= 2; grafts = grafts[2:] {
		words = slices.Insert(words, int(grafts[0])%(len(words)+1), fragments[int(grafts[1])%len(fragments)])
	}
	return strings.Join(words, " ")
}
