package sqlfilter

import (
	"strings"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// A Dialect parses and spells one of Spanner's SQL dialects. The two values are
// googlesql.Dialect and postgres.Dialect. A Dialect is safe for concurrent use.
type Dialect interface {
	// Name is "GOOGLE_STANDARD_SQL" or "POSTGRESQL", as the database reports it.
	Name() string
	// Quote quotes one identifier.
	Quote(identifier string) string
	// Param returns how to write the nth parameter that is added to a statement,
	// counted from 1, and its key in the request's parameter map. In PostgreSQL,
	// whose parameters are numbered, n must be past the statement's own.
	Param(n int) (text, key string)
	// DaysBefore spells the instant that is whole days of 24 hours before another.
	DaysBefore(timestamp string, days int64) string
	// Cast spells a conversion to a type, which is named as in [Column].
	Cast(expr, columnType string) string
	// In spells a test of whether an array holds a value.
	In(value, array string) string
	// NameColumns spells a subquery in FROM whose columns take the given names by
	// position. They are bound for columns of the given types.
	NameColumns(query, alias string, names, types []string) string
	// Types returns the names of the types of text and of timestamps.
	Types() (text, timestamp string)

	// Scan splits text into tokens, without spaces and comments. It accepts any
	// text and takes linear time.
	Scan(sql string) syntax.Tokens
	// Parse reports the parts of a statement that rewriting needs. The tokens
	// are those of Scan.
	Parse(sql string, tokens syntax.Tokens) (*syntax.Statement, error)
}

// QuoteName quotes the name of a table, view or index, which may have a schema.
func QuoteName(d Dialect, name string) string {
	if schema, rest, ok := strings.Cut(name, "."); ok {
		return d.Quote(schema) + "." + d.Quote(rest)
	}
	return d.Quote(name)
}
