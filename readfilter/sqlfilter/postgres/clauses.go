package postgres

import (
	"strings"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// clauses finds where clauses start and end, which PostgreSQL's tree does not
// record. It relies on the statement having parsed. Its ints index the tokens.
type clauses struct {
	syntax.Tokens
	sql      string
	partners []int
	conflict int // where ON CONFLICT starts, or -1
}

// span covers the tokens from first up to end, and the last one's hint. With none,
// it is the empty span before end.
func (c clauses) span(first, end int) syntax.Span {
	s := syntax.Span{Start: c.At(first).Start, End: c.hint(end - 1).End}
	if first >= end {
		s.Start = s.End
	}
	return s
}

// hint returns the hint that follows token i, or the empty span at its end. To
// PostgreSQL a hint is a comment, but to Spanner it is part of the grammar.
func (c clauses) hint(i int) syntax.Span {
	end := c.At(i).End
	for at := end; at < len(c.sql); {
		rest := c.sql[at:]
		switch t, n := special(rest); {
		case strings.HasPrefix(rest, "/*@"):
			return syntax.Span{Start: at, End: at + n}
		case t.Kind == syntax.None:
			at += n
		case rest[0] <= ' ':
			at++
		default:
			at = len(c.sql)
		}
	}
	return syntax.Span{Start: end, End: end}
}

// until returns the first token from i on that stop accepts, passing over those in
// brackets, or else the end of the enclosing brackets or of the statement.
func (c clauses) until(i int, stop func(int) bool) int {
	for i < len(c.Tokens) && !c.At(i).Closes() && !c.At(i).Is(";") && !stop(i) {
		i = c.partners[i] + 1
	}
	return i
}

// before returns the nearest token before i that stop accepts, or -1. It passes
// over closed brackets and steps out of open ones.
func (c clauses) before(i int, stop func(int) bool) int {
	for i--; i >= 0 && !stop(i); i-- {
		i = min(i, c.partners[i])
	}
	return i
}

// isFrom reports whether token i, which follows a select list or is in it, starts FROM.
func (c clauses) isFrom(i int) bool {
	return c.Keyword(i, "FROM") && (!c.Keyword(i-1, "DISTINCT") || !c.Keyword(i-2, "IS", "NOT"))
}

// startsClause reports whether token i starts WHERE or a clause that may follow it.
func (c clauses) startsClause(i int) bool {
	return i == c.conflict ||
		c.Keyword(i, "WHERE", "HAVING", "WINDOW", "ORDER", "LIMIT", "OFFSET", "FETCH", "UNION", "INTERSECT", "EXCEPT", "RETURNING") ||
		c.Keyword(i, "GROUP") && c.At(i+1).Is("BY") ||
		c.Keyword(i, "FOR") && !c.At(i+1).Is("(")
}

// where returns the condition of the clause that token i is in or, if it has
// none, the place for one.
func (c clauses) where(i int) syntax.Span {
	i = c.until(i, c.startsClause)
	if !c.Keyword(i, "WHERE") {
		return c.span(i, i)
	}
	return c.span(i+1, c.until(i+1, c.startsClause))
}

// on returns the join condition that holds token i.
func (c clauses) on(i int) syntax.Span {
	first := c.before(i, func(i int) bool { return c.Keyword(i, "ON") }) + 1
	return c.span(first, c.until(first, func(i int) bool {
		return c.startsClause(i) || c.At(i).Is(",") || c.Keyword(i, "ON", "USING") || i > first && c.startsJoin(i)
	}))
}

// startsJoin tells the words of a join from functions of the same names, such as left.
func (c clauses) startsJoin(i int) bool {
	for c.Keyword(i, "NATURAL", "CROSS", "INNER", "LEFT", "RIGHT", "FULL", "OUTER") {
		i++
	}
	return c.Keyword(i, "JOIN")
}

// list splits the tokens from i on at commas. It also returns where the list ends.
func (c clauses) list(i int, stop func(int) bool) (items []syntax.Span, end int) {
	for {
		end = c.until(i, func(i int) bool { return c.At(i).Is(",") || stop(i) })
		items = append(items, c.span(i, end))
		if !c.At(end).Is(",") {
			return items, end
		}
		i = end + 1
	}
}

func never(int) bool { return false }
