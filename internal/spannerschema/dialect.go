package spannerschema

import (
	"strconv"
	"strings"
)

// A Dialect is the SQL dialect of a database.
type Dialect uint8

// The dialects.
const (
	GoogleSQL Dialect = iota
	PostgreSQL
)

const publicSchema = "public"

// String returns "GoogleSQL" or "PostgreSQL".
func (d Dialect) String() string { return d.pick("GoogleSQL", "PostgreSQL") }

var (
	googleEscaper   = strings.NewReplacer("`", "\\`", `\`, `\\`)
	postgresEscaper = strings.NewReplacer(`"`, `""`)
)

// Quote returns a name as SQL text. A dot separates a schema from its object.
func (d Dialect) Quote(name string) string {
	quote, escaper := "`", googleEscaper
	if d == PostgreSQL {
		quote, escaper = `"`, postgresEscaper
	}
	return quote + strings.ReplaceAll(escaper.Replace(name), ".", quote+"."+quote) + quote
}

// Param returns the placeholder of the nth parameter, counted from 1. In both
// dialects its value is bound under the name "p" and n.
func (d Dialect) Param(n int) string { return d.pick("@p", "$") + strconv.Itoa(n) }

func (d Dialect) pick(google, postgres string) string {
	if d == PostgreSQL {
		return postgres
	}
	return google
}

// In returns the test of whether an array holds a value. Both are SQL text.
func (d Dialect) In(value, array string) string {
	return value + d.pick(" IN UNNEST(", " = ANY(") + array + ")"
}
