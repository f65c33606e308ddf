package schematest

import (
	"regexp"
	"slices"

	"cloud.google.com/go/spanner/admin/database/apiv1/databasepb"
)

var toPostgres = []struct {
	from *regexp.Regexp
	to   string
}{
	{regexp.MustCompile(`\)\s*PRIMARY KEY (\([^)]*\))`), `, PRIMARY KEY $1)`},
	{regexp.MustCompile(`(PRIMARY KEY \([^)]*) DESC`), `$1`},
	{regexp.MustCompile(`,\s*INTERLEAVE`), ` INTERLEAVE`},
	{regexp.MustCompile(`REPLACE ROW DELETION`), `ALTER ROW DELETION`},
	{regexp.MustCompile(`,?\s*ROW DELETION POLICY \(OLDER_THAN\((\w+), INTERVAL (\d+) DAY\)\)`), ` TTL INTERVAL '$2 days' ON $1`},
	{regexp.MustCompile(`ROW DELETION POLICY`), `TTL`},
	{regexp.MustCompile(`NULL_FILTERED (INDEX \w+ ON \w+ \((\w+)\).*)`), `$1 WHERE $2 IS NOT NULL`},
	{regexp.MustCompile(`NULL_FILTERED (INDEX \w+ ON \w+ \((\w+), (\w+).*)`), `$1 WHERE $2 IS NOT NULL AND $3 IS NOT NULL`},
	{regexp.MustCompile(`STORING`), `INCLUDE`},
	{regexp.MustCompile(`TIMESTAMP OPTIONS \(allow_commit_timestamp = true\)`), `spanner.commit_timestamp`},
	{regexp.MustCompile(`ARRAY<STRING\(MAX\)>`), `text[]`},
	{regexp.MustCompile(`STRING\(MAX\)`), `text`},
	{regexp.MustCompile(`BYTES\(MAX\)`), `bytea`},
	{regexp.MustCompile(`INT64`), `bigint`},
	{regexp.MustCompile(`FLOAT64`), `float8`},
	{regexp.MustCompile(`\bTIMESTAMP\b`), `timestamptz`},
	{regexp.MustCompile(` AS (\(.*\) STORED)`), ` GENERATED ALWAYS AS $1`},
}

// InDialect returns GoogleSQL DDL in the given dialect. It translates only as much
// as this module's tests use.
func InDialect(d databasepb.DatabaseDialect, ddl ...string) []string {
	out := slices.Clone(ddl)
	if d != databasepb.DatabaseDialect_POSTGRESQL {
		return out
	}
	for i := range out {
		for _, rule := range toPostgres {
			out[i] = rule.from.ReplaceAllString(out[i], rule.to)
		}
	}
	return out
}
