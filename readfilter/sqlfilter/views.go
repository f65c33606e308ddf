package sqlfilter

import (
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// inline puts a view's guarded definition in its place, if it needs a guard.
func (s *statement) inline(ref *syntax.Table, view *View) {
	if s.err != nil {
		return
	}
	query, err := s.definition(view)
	switch s.fail(err); {
	case query == "":
	case s.Write != nil && s.Write.Table == ref:
		s.fail(refusal.Errorf("%w: %s is a view; write to its table", expiry.ErrUnsupported, view.Name))
	default:
		s.substitute(ref, s.count(query))
		s.namesTables = true
	}
}

// definition returns a view's query with guards, or "" if it needs none.
func (g *guarding) definition(view *View) (string, error) {
	if query, ok := g.inlined[view]; ok {
		return query, nil
	}
	tokens := g.dialect.Scan(view.SQL)
	end := len(view.SQL)
	for tokens.At(len(tokens) - 1).Is(";") {
		tokens, end = tokens[:len(tokens)-1], tokens[len(tokens)-1].Start
	}
	if len(tokens) == 0 {
		return "", errUnseen("the definition of view " + view.Name)
	}
	if g.depth++; g.depth > MaxNesting {
		return "", errLimit("levels of views", MaxNesting)
	}
	defer func() { g.depth-- }()
	s, err := g.statement(view.SQL, tokens)
	if err != nil {
		return "", err
	}
	// A view can be read by a role that cannot see what it reads.
	if len(s.missing) > 0 {
		return "", errUnseen(s.missing[0] + ", which view " + view.Name + " reads,")
	}
	var query string
	if len(s.edits) > 0 {
		query, err = s.edits.apply(view.SQL, syntax.Span{End: end}), checkNames(tokens)
		if end > tokens[len(tokens)-1].End {
			query += "\n" // a comment could swallow the closing parenthesis
		}
	}
	if g.inlined == nil {
		g.inlined = make(map[*View]string)
	}
	g.inlined[view] = query
	return query, err
}
