// Package googlesql is Spanner's GoogleSQL dialect for package sqlfilter. It
// parses with github.com/cloudspannerecosystem/memefish.
package googlesql

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

// Dialect is GoogleSQL.
var Dialect sqlfilter.Dialect = dialect{}

type dialect struct{}

func (dialect) Name() string { return "GOOGLE_STANDARD_SQL" }

var escaper = strings.NewReplacer(`\`, `\\`, "`", "\\`", "\n", `\n`, "\r", `\r`)

func (dialect) Quote(identifier string) string { return "`" + escaper.Replace(identifier) + "`" }

func (dialect) Param(n int) (text, key string) {
	text = "@cloudttl_" + strconv.Itoa(n)
	return text, text[1:]
}

func (dialect) DaysBefore(timestamp string, days int64) string {
	return "TIMESTAMP_SUB(" + timestamp + ", INTERVAL " + strconv.FormatInt(days, 10) + " DAY)"
}

var (
	// typeOptions matches what a column's type may have and a cast may not, such as (MAX).
	typeOptions = regexp.MustCompile(`\([^)]*\)`)
	protoType   = regexp.MustCompile(`(?:PROTO|ENUM)<([^>]*)>`)
)

func (dialect) Cast(expr, columnType string) string {
	columnType = protoType.ReplaceAllString(typeOptions.ReplaceAllString(columnType, ""), "`$1`")
	return "CAST(" + expr + " AS " + columnType + ")"
}

func (dialect) In(value, array string) string { return value + " IN UNNEST(" + array + ")" }

// NameColumns takes the names from the first branch of a union, which has no rows.
func (d dialect) NameColumns(query, alias string, names, types []string) string {
	columns := make([]string, len(names))
	for i, name := range names {
		columns[i] = d.Cast("NULL", types[i]) + " AS " + name
	}
	return "((SELECT " + strings.Join(columns, ", ") + " LIMIT 0) UNION ALL (" + query + ")) AS " + alias
}

func (dialect) Types() (text, timestamp string) { return "STRING", "TIMESTAMP" }
