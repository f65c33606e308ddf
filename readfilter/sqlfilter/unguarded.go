package sqlfilter

import (
	"strings"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

const wayOut = "or use expiry.IncludeExpired to read expired rows too"

// passUnparsed lets a statement that does not parse pass if none of its
// identifiers could lead to an expiring table.
func (s *statement) passUnparsed(cause error) error {
	seen, ctes := make(map[string]bool), make(map[string]bool)
	for i, t := range s.tokens {
		if !t.IsName() {
			continue
		}
		if t.Opaque {
			return refusal.Errorf("%w: the statement cannot be rewritten (%w), and one of its names cannot be read; spell the name plainly", expiry.ErrUnsupported, cause)
		}
		if s.tokens.At(i+1).Is("AS") && s.tokens.At(i+2).Is("(") {
			ctes[fold(t.Value)] = true
		}
		names := []string{t.Value}
		if s.tokens.At(i+1).Is(".") && s.tokens.At(i+2).IsName() {
			names = append(names, t.Value+"."+s.tokens[i+2].Value)
		}
		for _, name := range names {
			if table := s.reach(name, seen); table != "" {
				return refusal.Errorf("%w: the statement may read expired rows of %s, and it cannot be rewritten: %w; write it as a plain SELECT, INSERT, UPDATE or DELETE, %s",
					expiry.ErrUnsupported, table, cause, wayOut)
			}
		}
		if name := names[len(names)-1]; s.depth == 0 && looksLikeTable(s.tokens, i) && !s.knows(name) && !ctes[fold(name)] {
			s.noteMissing(name)
		}
	}
	return nil
}

// looksLikeTable guesses whether the ith token starts the name of a table or graph.
// Each wrong guess makes the caller read the schema again, every time.
func looksLikeTable(tokens syntax.Tokens, i int) bool {
	if tokens.Keyword(i-1, "FROM", "JOIN") {
		return !tokens.At(i+1).Is("(") && !tokens.Keyword(i-2, "DISTINCT") && !tokens.Keyword(i-4, "EXTRACT")
	}
	return tokens.Keyword(i-1, "INTO", "UPDATE", "TABLE", "GRAPH") && !tokens.Keyword(i, "SET")
}

// passGraph lets a query of a graph pass if no row of the graph can expire.
func (s *statement) passGraph(name string) error {
	if s.graphs[fold(name)] == nil {
		s.noteMissing(name)
	}
	if table := s.reach(name, make(map[string]bool)); table != "" {
		return refusal.Errorf("%w: graph %s may hold expired rows of %s, and graph queries cannot be rewritten; query its tables with SELECT and JOIN, %s",
			expiry.ErrUnsupported, name, table, wayOut)
	}
	return nil
}

// reach returns an expiring table that a name may lead to, or a view or graph
// that cannot be seen into, or else "". It skips the names in seen.
func (g *guarding) reach(name string, seen map[string]bool) string {
	key := fold(name)
	if seen[key] {
		return ""
	}
	seen[key] = true
	if t := g.tables[key]; t != nil && t.expires {
		return t.Name
	}
	if v := g.views[key]; v != nil {
		if query, err := g.definition(v); query != "" || err != nil {
			return "view " + v.Name
		}
	}
	graph := g.graphs[key]
	if graph == nil {
		return ""
	}
	if len(graph.Tables) == 0 && g.expiring {
		return "the tables of graph " + graph.Name
	}
	for _, element := range graph.Tables {
		if !g.knows(element) {
			return element
		}
		if table := g.reach(element, seen); table != "" {
			return table
		}
	}
	return ""
}

func (f *Filter) knows(name string) bool {
	key := fold(name)
	return f.tables[key] != nil || f.views[key] != nil || f.graphs[key] != nil
}

// noteMissing records a name that the schema lacks, unless it is that of a
// system table or of an array in a column.
func (s *statement) noteMissing(name string) {
	switch first, _, dotted := strings.Cut(fold(name), "."); {
	case dotted && (first == "information_schema" || first == "spanner_sys" || s.arrayRoots[first]):
	case strings.HasPrefix(first, "pg_") && s.dialect.Name() == "POSTGRESQL":
	default:
		s.missing = append(s.missing, name)
	}
}
