package sqlfilter

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// guarding is the work on one statement and on the views that it reaches.
type guarding struct {
	*Filter
	now     string
	child   string           // a table whose guard looks at a parent
	inlined map[*View]string // guarded definitions; empty where a view needs no guard
	depth   int              // of views
	added   int              // bytes of guards so far
}

// A statement is one text being guarded: the caller's, or a view's definition.
type statement struct {
	*guarding
	*syntax.Statement // nil where the text does not parse
	sql               string
	tokens            syntax.Tokens

	mentioned   map[string]bool // see mentions
	missing     []string        // names that the schema lacks
	edits       edits
	cteRefs     []*syntax.Table
	namesTables bool // the edits name tables, which a CTE could capture
	err         error
}

func (g *guarding) statement(sql string, tokens syntax.Tokens) (*statement, error) {
	if err := checkDepth(tokens); err != nil {
		return nil, err
	}
	s := &statement{guarding: g, sql: sql, tokens: tokens}
	parsed, err := g.dialect.Parse(sql, tokens)
	if err != nil {
		return s, s.passUnparsed(err)
	}
	s.Statement = parsed
	for _, name := range s.Graphs {
		s.fail(s.passGraph(name))
	}
	for _, scope := range s.Scopes {
		s.scope(scope)
	}
	if w := s.Write; w != nil && w.Verb < syntax.Update && g.tables[fold(w.Table.Name)] == nil {
		s.reference(w.Table) // it is in no scope
	}
	if s.namesTables {
		s.renameCTEs()
	}
	return s, s.err
}

func (s *statement) fail(err error) { s.err = cmp.Or(s.err, err) }

// A guard is a reference to an expiring table whose expired rows are still to be removed.
type guard struct {
	ref   *syntax.Table
	table *table
}

func (s *statement) scope(scope *syntax.Scope) {
	var guards []guard
	for _, source := range scope.Sources {
		guards = append(guards, s.source(source)...)
	}
	if scope.Keyword == "" {
		s.isolate(guards)
	} else {
		s.and(scope.Where, scope.Keyword, guards)
	}
}

// source returns the guards that a source leaves to the clauses around it.
//
// An expired row can be removed at any later point, unless an outer join asks
// whether it matches: then the join's own condition must remove it. After a left
// or right join that is enough. A full join keeps the row, as one with no match,
// so the guard is needed again, and it must pass the rows that are all NULL.
func (s *statement) source(source syntax.Source) []guard {
	switch source := source.(type) {
	case *syntax.Table:
		return s.reference(source)
	case *syntax.Join:
		left, right := s.source(source.Left), s.source(source.Right)
		var matched, kept []guard
		switch source.Kind {
		case syntax.Left:
			matched, kept = right, left
		case syntax.Right:
			matched, kept = left, right
		case syntax.Full:
			matched = s.isolateChildren(append(left, right...))
			kept = matched
		default:
			kept = append(left, right...)
		}
		if source.On.IsEmpty() || source.Isolated && source.Kind == syntax.Full {
			s.isolate(matched)
			if source.Kind == syntax.Full {
				return nil
			}
		} else {
			s.and(source.On, "", matched)
		}
		if source.Isolated {
			s.isolate(kept)
			return nil
		}
		return kept
	}
	return nil
}

func (s *statement) reference(ref *syntax.Table) []guard {
	if ref.CTE != nil {
		s.cteRefs = append(s.cteRefs, ref)
		return nil
	}
	name := fold(ref.Name)
	t, view := s.tables[name], s.views[name]
	switch {
	case t != nil && t.expires && ref.Isolated:
		s.isolate([]guard{{ref, t}})
	case t != nil && t.expires:
		return []guard{{ref, t}}
	case view != nil:
		s.inline(ref, view)
	case t == nil && !ref.Correlated:
		s.noteMissing(ref.Name)
	}
	return nil
}

// and adds guards to a condition or, where that is empty, starts one with keyword.
func (s *statement) and(condition syntax.Span, keyword string, guards []guard) {
	if len(guards) == 0 {
		return
	}
	terms := make([]string, len(guards))
	for i, g := range guards {
		terms[i] = s.live(g.table, g.ref.Qualifier)
	}
	all := strings.Join(terms, " AND ")
	if condition.IsEmpty() {
		s.edits.insert(condition.End, " "+keyword+" "+all)
		return
	}
	s.edits.insert(condition.Start, "(")
	s.edits.insert(condition.End, ") AND "+all)
}

func (s *statement) live(t *table, qualifier string) string {
	if s.err != nil {
		return ""
	}
	c, err := s.condition(t, qualifier, s.now, nil)
	s.fail(err)
	if len(c.parents) > 0 {
		s.child, s.namesTables = t.Name, true
	}
	return s.count(c.live())
}

// count returns text that is about to be added, and fails once there is too much.
func (s *statement) count(text string) string {
	if s.added += len(text); s.added > 4*MaxLength {
		s.fail(errLimit("bytes of views and guards to add", 4*MaxLength))
		return ""
	}
	return text
}

// renameCTEs renames each CTE that has the name of a table or view, so that
// the text that was added cannot refer to it.
func (s *statement) renameCTEs() {
	renamed := make(map[*syntax.CTE]string)
	for i, cte := range s.CTEs {
		if name := fold(cte.Name); s.tables[name] != nil || s.views[name] != nil {
			renamed[cte] = reserved + "with" + strconv.Itoa(i+1)
			s.edits.replace(cte.Span, renamed[cte])
		}
	}
	for _, ref := range s.cteRefs {
		name, ok := renamed[ref.CTE]
		if !ok {
			continue
		}
		s.edits.replace(ref.Span, name+s.sql[ref.Path.End:ref.Span.End]+aliasOf(ref))
	}
}
