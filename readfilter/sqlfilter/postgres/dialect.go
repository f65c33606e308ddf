// Package postgres is Spanner's PostgreSQL dialect for package sqlfilter. It
// parses with PostgreSQL's own parser, compiled to WebAssembly, so it needs no cgo.
// The parser is linked only into programs that import this package, and it takes a
// second or two to start, at the first statement.
package postgres

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

// Dialect is PostgreSQL.
var Dialect sqlfilter.Dialect = dialect{}

type dialect struct{}

func (dialect) Name() string { return "POSTGRESQL" }

func (dialect) Quote(identifier string) string {
	return `"` + strings.ReplaceAll(identifier, `"`, `""`) + `"`
}

func (dialect) Param(n int) (text, key string) { return "$" + strconv.Itoa(n), "p" + strconv.Itoa(n) }

// DaysBefore avoids the minus operator, whose days follow daylight saving time.
func (dialect) DaysBefore(timestamp string, days int64) string {
	return "spanner.timestamptz_subtract(" + timestamp + ", '" + strconv.FormatInt(days*24, 10) + " hour')"
}

// typeOptions matches what a column's type may have and a cast may not.
var typeOptions = regexp.MustCompile(`(?i)\([^)]*\)| vector length \d+`)

func (dialect) Cast(expr, columnType string) string {
	if columnType == "spanner.commit_timestamp" {
		columnType = "timestamptz"
	}
	return "CAST(" + expr + " AS " + typeOptions.ReplaceAllString(columnType, "") + ")"
}

func (dialect) In(value, array string) string { return value + " = ANY(" + array + ")" }

func (dialect) NameColumns(query, alias string, names, _ []string) string {
	return "(" + query + ") AS " + alias + " (" + strings.Join(names, ", ") + ")"
}

func (dialect) Types() (text, timestamp string) { return "text", "timestamptz" }
