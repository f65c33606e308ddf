package spannerplan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// A derivation says what a write will put in some columns, which it need not
// give: they may be generated, take a default, or keep what the row has.
type derivation struct {
	inputs   []*column // those that the write gives
	given    bool      // the write gives every column itself
	keepsOld bool      // some value is the stored row's
	fresh    bool      // some value comes from a sequence or the like, so no stored row has it
}

// freshValue matches the defaults that make a new value each time.
var freshValue = regexp.MustCompile(`(?i)\b(get_next_sequence_value|nextval|\w*uuid\w*|pending_commit_timestamp)\s*\(`)

// derive analyses columns for a new row or, with existing, for a stored one.
func (p *Planner) derive(s *Shape, columns []*column, existing bool) derivation {
	d := derivation{given: true}
	var visit func(c *column) string
	visit = func(c *column) string {
		switch {
		case s.index(c) >= 0:
			if !slices.Contains(d.inputs, c) {
				d.inputs = append(d.inputs, c)
			}
			return ""
		case c.Generated != "":
			p.substitute(s.Table, c.Generated, visit)
		case existing:
			d.keepsOld = true
		case c.Identity || freshValue.MatchString(c.Default):
			d.fresh = true
		}
		d.given = false
		return ""
	}
	for _, c := range columns {
		visit(c)
	}
	return d
}

// valueOf spells what derive analysed. given has the expressions of its inputs,
// and old is the stored row's alias, if there is one. NULL is empty.
func (b *builder) valueOf(t *table, c *column, given map[*column]string, old string) string {
	text, ok := given[c]
	switch {
	case ok:
		return text
	case c.Generated != "":
		return b.substitute(t, c.Generated, func(input *column) string {
			if text := b.valueOf(t, input, given, old); text != "" {
				return text
			}
			return b.filter.Dialect().Cast("NULL", input.Type)
		})
	case old != "":
		return b.column(old, c)
	case c.Default != "":
		return "(" + c.Default + ")"
	default:
		return ""
	}
}

// substitute returns an expression of t's definition, in parentheses, with each
// column that it names replaced.
func (p *Planner) substitute(t *table, expr string, replace func(*column) string) string {
	var out strings.Builder
	done := 0
	tokens := p.filter.Dialect().Scan(expr)
	for i, token := range tokens {
		if c := t.Column(token.Value); c != nil && namesColumn(tokens, i) {
			out.WriteString(expr[done:token.Start] + "(" + replace(c) + ")")
			done = token.End
		}
	}
	return "(" + out.String() + expr[done:] + ")"
}

// namesColumn rules out the functions, fields, types and typed literals that
// happen to share a column's name.
func namesColumn(tokens []syntax.Token, i int) bool {
	if i > 0 && (tokens[i-1].Is(".") || tokens[i-1].Is(":") || tokens[i-1].Is("AS")) {
		return false
	}
	if i+1 < len(tokens) && (tokens[i+1].Is("(") || tokens[i+1].Kind == syntax.String) {
		return false
	}
	return tokens[i].IsName()
}
