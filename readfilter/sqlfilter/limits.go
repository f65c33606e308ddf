package sqlfilter

import (
	"regexp"
	"strings"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// The limits on a statement. Past one it is refused before it is parsed.
const (
	// MaxLength is the most bytes that a statement may have. Spanner allows a
	// million characters, and a character has up to four bytes.
	MaxLength = 4 << 20
	// MaxNesting is how deeply brackets and CASE may nest, and views over views.
	// Spanner allows 75 nested calls and 60 nested subqueries.
	MaxNesting = 200
	// MaxChain is the most tokens that may build on one another, as those of
	// a + b + c or of a run of joins do. Lists, AND and OR do not count. Spanner
	// allows 75 nested operators, 20 joins and 200 unions. PostgreSQL's parser runs
	// out of stack at about four times this limit.
	MaxChain = 1000
)

// reserved starts every name that rewriting adds to a statement.
const reserved = "cloudttl_"

var reservedName = regexp.MustCompile(`(?i)^` + reserved + `(parent\d+|with\d+|column\d+|row|source|inputs)$`)

func errLimit(what string, limit int) error {
	return refusal.Errorf("%w: the statement has over %d %s; split it, and bind long values and lists as parameters",
		expiry.ErrUnsupported, limit, what)
}

// A level is an open bracket, or the statement itself, while its depth is measured.
type level struct {
	closer  string // the token that ends it
	between bool   // the next AND belongs to BETWEEN
	joins   int    // joins and set operations so far
	run     int    // tokens since the last comma, AND, OR or start of a clause
	inner   int    // the height of the tallest bracket in that run
	height  int    // of the tallest run so far
}

func (l *level) endRun() {
	l.height, l.run, l.inner = max(l.height, l.run+l.inner), 0, 0
}

// closerOf returns the token that ends the level that token i opens, or "".
func closerOf(tokens syntax.Tokens, i int) string {
	switch t := tokens[i]; {
	case t.Opens():
		n := strings.Index("([{", t.Value)
		return ")]}"[n : n+1]
	case t.Is("<") && (tokens.At(i-1).Is("ARRAY") || tokens.At(i-1).Is("STRUCT")):
		return ">"
	case tokens.Keyword(i, "CASE"):
		return "END"
	}
	return ""
}

// checkDepth bounds the height of a statement's tree, and with it the stack
// that parsers need, from its tokens alone.
func checkDepth(tokens syntax.Tokens) error {
	levels := make([]level, 1, 8)
	pop := func() int {
		l := &levels[len(levels)-1]
		l.endRun()
		levels = levels[:len(levels)-1]
		return l.height + l.joins
	}
	for i, t := range tokens {
		l := &levels[len(levels)-1]
		l.run++
		switch closer := closerOf(tokens, i); {
		case t.Kind > syntax.Word:
		case closer != "":
			if levels = append(levels, level{closer: closer}); len(levels) > MaxNesting+1 {
				return errLimit("levels of nesting", MaxNesting)
			}
		case t.Is(l.closer) && (t.Kind == syntax.Symbol || tokens.Keyword(i, "END")):
			height := pop()
			l = &levels[len(levels)-1]
			l.inner = max(l.inner, height)
		case tokens.Keyword(i, "BETWEEN"):
			l.between = true
		case l.between && tokens.Keyword(i, "AND"):
			l.between = false
		case t.Is(","), tokens.Keyword(i, "AND", "OR", "WHEN", "THEN", "ELSE", "WHERE", "ON", "HAVING"):
			l.endRun()
		case tokens.Keyword(i, "JOIN", "UNION", "INTERSECT", "EXCEPT"):
			l.joins++
			l.endRun()
		}
	}
	height := 0
	for len(levels) > 0 {
		height += pop()
	}
	if height > MaxChain {
		return errLimit("tokens in one chain of operators", MaxChain)
	}
	return nil
}
