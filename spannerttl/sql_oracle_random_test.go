package spannerttl_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/expiry"
)

var sqlOracleTables = []string{"users", "posts", "notes", "events", "plans", "coupons"}

// An sqlCase is a statement, with what the twin needs in order to stamp its rows.
type sqlCase struct {
	spanner.Statement
	lifetime expiry.Lifetime
	returns  bool // it has rows

	table            string // that it inserts into or updates
	rev              int64
	updates, setsOrg bool
	expires          spanner.NullTime // what it gives
	never            bool             // it gives the literal NULL
}

// sqlDice makes random statements for sqlOracleDDL.
type sqlDice struct {
	*rand.Rand
	postgres bool
	now      time.Time

	rev     int64
	params  map[string]any
	aliases int
}

func (d *sqlDice) pick(options ...string) string { return options[d.IntN(len(options))] }

func (d *sqlDice) either(googleSQL, postgres string) string {
	if d.postgres {
		return postgres
	}
	return googleSQL
}

func (d *sqlDice) begin() { d.params, d.aliases = map[string]any{}, 0 }

func (d *sqlDice) bind(v any) string {
	n := len(d.params) + 1
	d.params[fmt.Sprint("p", n)] = v
	return fmt.Sprint(d.either("@p", "$"), n)
}

func (d *sqlDice) statement(sql string) spanner.Statement {
	return spanner.Statement{SQL: sql, Params: d.params}
}

// number spells a small number as a literal, a parameter or a sum.
func (d *sqlDice) number(below int) string {
	switch n := d.IntN(below); d.IntN(5) {
	case 0, 1:
		return fmt.Sprint(n)
	case 2:
		return fmt.Sprint(n, " + 0")
	default:
		return d.bind(int64(n))
	}
}

func (d *sqlDice) text(options ...string) string {
	switch s := d.pick(options...); d.IntN(5) {
	case 0, 1:
		return "'" + s + d.either("'", "'::text")
	case 2:
		return "LOWER('" + strings.ToUpper(s) + "')"
	default:
		return d.bind(s)
	}
}

func (d *sqlDice) lifetime() expiry.Lifetime {
	return []expiry.Lifetime{{}, {}, {}, expiry.Keep(), expiry.Never(), expiry.After(time.Hour), expiry.After(4 * time.Hour)}[d.IntN(7)]
}

func (d *sqlDice) alias() string {
	d.aliases++
	return fmt.Sprint("t", d.aliases)
}

// source returns something with the columns id and n, and its qualifier.
func (d *sqlDice) source(depth int) (sql, qualifier string) {
	alias := d.alias()
	switch n := d.IntN(12); {
	case n == 0 && depth > 0:
		return "(" + d.selection(depth-1) + ") AS " + alias, alias
	case n == 1:
		return d.pick("members", "feed") + " " + alias, alias
	case n == 2:
		return "users " + d.either("@{FORCE_INDEX=_BASE_TABLE} ", "/*@ FORCE_INDEX=_BASE_TABLE */ ") + alias, alias
	}
	table := d.pick(sqlOracleTables...)
	if d.aliases == 1 && d.IntN(2) == 0 {
		return table, table
	}
	return table + d.pick(" ", " AS ") + alias, alias
}

func (d *sqlDice) joins(sources, depth int) (sql string, qualifiers []string) {
	if sources == 1 {
		sql, qualifier := d.source(depth)
		return sql, []string{qualifier}
	}
	onRight := 1 + d.IntN(sources-1)
	left, lefts := d.joins(sources-onRight, depth)
	right, rights := d.joins(onRight, depth)
	if onRight > 1 {
		right = "(" + right + ")"
	}
	kind := d.pick("INNER", "LEFT", "LEFT OUTER", "RIGHT", "FULL", "CROSS")
	sql = left + " " + kind + " JOIN " + right
	switch {
	case kind == "CROSS":
	case sources == 2 && d.IntN(3) == 0 && (kind != "FULL" || !d.postgres): // which the emulator lacks
		sql += " USING (" + d.pick("id", "n") + ")"
	default:
		sql += " ON " + d.column(lefts) + " = " + d.column(rights)
		if kind != "FULL" && d.IntN(4) == 0 {
			sql += d.pick(" AND ", " OR ") + d.condition(slices.Concat(lefts, rights), 0)
		}
	}
	return sql, append(lefts, rights...)
}

func (d *sqlDice) column(qualifiers []string) string {
	return d.pick(qualifiers...) + d.pick(".id", ".id", ".n")
}

func (d *sqlDice) condition(qualifiers []string, depth int) string {
	column := d.column(qualifiers)
	switch n := d.IntN(8); {
	case n == 0:
		return column + d.pick(" IS NULL", " IS NOT NULL")
	case n == 1:
		return d.condition(qualifiers, depth) + " OR " + d.condition(qualifiers, 0)
	case n > 4 || depth == 0:
		return column + d.pick(" = ", " < ", " > ", " <> ") + d.number(8)
	}
	from, inner := d.source(depth - 1)
	if d.IntN(2) == 0 {
		return column + d.pick(" IN", " NOT IN") + " (SELECT " + inner + ".id FROM " + from + ")"
	}
	return d.pick("", "NOT ") + "EXISTS (SELECT 1 FROM " + from + " WHERE " + inner + ".id = " + column + ")"
}

// selection returns a query with the columns id and n.
func (d *sqlDice) selection(depth int) string {
	from, qualifiers := d.joins(1+d.IntN(2+depth), depth)
	if d.IntN(2) == 0 {
		from += " WHERE " + d.condition(qualifiers, depth)
	}
	id := d.column(qualifiers)
	switch d.IntN(6) {
	case 0:
		return "SELECT " + id + " AS id, COUNT(*) AS n FROM " + from + " GROUP BY 1"
	case 1:
		table, inner := d.source(0)
		return "SELECT " + id + " AS id, (SELECT MAX(" + inner + ".id) FROM " + table + ") AS n FROM " + from
	}
	return "SELECT " + d.pick("", "DISTINCT ") + id + " AS id, " + d.column(qualifiers) + " AS n FROM " + from
}

func (d *sqlDice) query() sqlCase {
	d.begin()
	var sql string
	switch d.IntN(8) {
	case 0:
		from, _ := d.joins(1+d.IntN(2), 1)
		sql = "SELECT * FROM " + from
	case 1:
		sql = d.selection(1) + d.pick(" UNION ALL ", " EXCEPT DISTINCT ", " INTERSECT DISTINCT ") + d.selection(1)
	case 2:
		sql = "WITH " + d.pick("users", "posts", "members") + " AS (" + d.selection(0) + ") "
		sql += strings.NewReplacer("@{FORCE_INDEX=_BASE_TABLE}", "", "/*@ FORCE_INDEX=_BASE_TABLE */", "").Replace(d.selection(1))
	case 3:
		sql = d.selection(1) + " ORDER BY 1, 2 LIMIT 3"
	default:
		sql = d.selection(2)
	}
	return sqlCase{Statement: d.statement(sql), returns: true}
}

func (d *sqlDice) dml(lifetime expiry.Lifetime, mayReturn bool) sqlCase {
	d.begin()
	d.rev++
	s := sqlCase{lifetime: lifetime, rev: d.rev, table: d.pick(append([]string{"users", "users", "posts"}, sqlOracleTables...)...)}
	var sql string
	switch n := d.IntN(12); {
	case n < 8:
		sql = d.insert(&s)
	case n < 11:
		sql = d.update(&s, true) + " WHERE " + d.condition([]string{d.target(s.table)}, 1)
	default:
		sql = "DELETE FROM " + s.table + " WHERE id = " + d.number(8) + " AND (" + d.condition([]string{d.target(s.table)}, 1) + ")"
	}
	// Of an insert that skips some rows, the emulator returns the wrong ones.
	skips := strings.Contains(sql, "IGNORE") || strings.Contains(sql, "NOTHING")
	if s.returns = mayReturn && d.IntN(4) == 0 && !skips; s.returns {
		sql += d.either(" THEN RETURN", " RETURNING") + " id, n"
	}
	s.Statement = d.statement(sql)
	return s
}

// target returns the qualifier of a table that is written, which no source may then take.
func (d *sqlDice) target(table string) string {
	d.aliases++
	return table
}

func (d *sqlDice) partitionedDML(lifetime expiry.Lifetime) sqlCase {
	d.begin()
	d.rev++
	s := sqlCase{lifetime: lifetime, rev: d.rev, table: d.pick("users", "events")}
	sql := "DELETE FROM " + s.table
	if d.IntN(3) > 0 {
		sql = d.update(&s, false)
	}
	s.Statement = d.statement(sql + " WHERE id > " + d.number(8) + " AND n > 3")
	return s
}

// given returns a value for the column expires, or "" to leave it out.
func (d *sqlDice) given(s *sqlCase) string {
	at := d.now.Add(time.Duration(1+d.IntN(6)) * time.Hour).UTC()
	if s.table == "events" {
		at = at.Add(-day)
	}
	stamped, n := s.table == "users" || s.table == "events", d.IntN(12)
	switch {
	case s.table == "posts" || s.table == "plans", n > 5 && (stamped || s.updates):
		return ""
	case n == 0:
		s.never = true
		return d.either("NULL", "NULL::timestamptz")
	case n == 1:
		return d.bind(spanner.NullTime{})
	case n == 2 && stamped:
		return d.bind(time.Time{})
	}
	s.expires = spanner.NullTime{Time: at, Valid: true}
	switch n {
	case 3:
		return d.either("TIMESTAMP ", "TIMESTAMPTZ ") + at.Format("'2006-01-02 15:04:05+00'")
	case 4:
		return "COALESCE(" + d.bind(at) + ", " + d.bind(at) + ")"
	}
	return d.bind(at)
}

func (d *sqlDice) org() string { return d.text("brief", "brief", "daily", "held", "other") }

func (d *sqlDice) email() string { return d.text("a", "b", "c", "d", "e", "f") }

func (d *sqlDice) update(s *sqlCase, unique bool) string {
	s.updates = true
	sql := fmt.Sprint("UPDATE ", s.table, " SET rev = ", s.rev, ", n = ", d.pick("id", "7 - id", "3"))
	if s.setsOrg = s.table == "users" && d.IntN(4) == 0; s.setsOrg {
		sql += ", org = " + d.org()
	}
	if s.table == "users" && unique && d.IntN(3) == 0 {
		sql += ", email = CASE WHEN id = " + d.number(8) + " THEN " + d.email() + " ELSE email END"
	}
	if given := d.given(s); given != "" {
		sql += ", expires = " + given
	}
	return sql
}

func (d *sqlDice) insert(s *sqlCase) string {
	columns, key := []string{"id", "n", "rev"}, "id"
	if s.table == "posts" || s.table == "notes" {
		columns, key = append(columns, "post"), "id, post"
	}
	if s.setsOrg = s.table == "users" && d.IntN(5) > 0; s.setsOrg {
		columns = append(columns, "org")
	}
	fromQuery := d.IntN(4) == 0
	if s.table == "users" && !fromQuery && d.IntN(2) == 0 {
		columns = append(columns, "email")
	}
	given := d.given(s)
	if given != "" {
		columns = append(columns, "expires")
	}
	row := func(id, n string) string {
		values := []string{id, n, fmt.Sprint(s.rev)}
		for _, column := range columns[3:] {
			switch {
			case column == "post" && d.IntN(3) > 0:
				values = append(values, "0")
			case column == "post":
				values = append(values, d.number(2))
			case column == "org" && fromQuery && d.IntN(2) == 0:
				values = append(values, "CASE WHEN "+id+" < 3 THEN 'held' WHEN "+id+" < 6 THEN 'brief' ELSE 'other' END")
			case column == "org":
				values = append(values, d.org())
			case column == "email":
				values = append(values, d.email())
			default:
				values = append(values, given)
			}
		}
		return strings.Join(values, ", ")
	}
	sql := " INTO " + s.table + " (" + strings.Join(columns, ", ") + ") "
	if fromQuery {
		from, qualifier := d.source(0)
		sql += "SELECT " + row("q.id", "q.id") + " FROM (SELECT DISTINCT " + qualifier + ".id FROM " + from + ") AS q WHERE " + d.pick("q.id < ", "q.id = ") + d.number(8)
	} else if d.IntN(2) == 0 {
		sql += "VALUES (" + row(d.number(4), d.number(8)) + "), (" + row("4 + "+d.number(4), d.number(8)) + ")"
	} else {
		sql += "VALUES (" + row(d.number(8), d.number(8)) + ")"
	}
	switch n := d.IntN(5); {
	case n == 0:
		return "INSERT" + sql
	case !d.postgres:
		return d.pick("INSERT OR IGNORE", "INSERT OR UPDATE") + sql
	case n < 3:
		return "INSERT" + sql + " ON CONFLICT (" + key + ") DO NOTHING"
	}
	for i, column := range columns {
		columns[i] = column + " = excluded." + column
	}
	return "INSERT" + sql + " ON CONFLICT (" + key + ") DO UPDATE SET " + strings.Join(columns, ", ")
}
