package spannerplan

import (
	"slices"
	"strconv"

	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

const oldAlias = "cloudttl_old"

// find spells where the rows of a search are, with its target under rowAlias,
// and the ordinal of the tuple that led to a row.
func (b *builder) find(s *search) (scans []scan, ordinal string) {
	if s.deleted != nil {
		return b.findBlockers(s.deleted, s.path), "1"
	}
	src := b.source(s.inputs, s.tuples)
	given := make(map[*column]string, len(s.inputs))
	for i, c := range s.inputs {
		given[c] = src.values[i]
	}
	sc, old := scan{from: src.from}, ""
	if s.existing && !s.loose {
		old = oldAlias
		key := keyColumns(s.table)
		sc = b.join(sc, b.item(s.table, old), b.holds(old, key, s.table, key, given, ""))
	}
	written, target, matched := s.columns()
	if s.kind == referrer {
		return []scan{b.join(sc, b.item(target, rowAlias), b.tied(s.link, rowAlias, old))}, src.ordinal
	}
	if s.loose {
		written, matched = slices.Clone(written), slices.Clone(matched)
		for i := len(written) - 1; i >= 0; i-- {
			if _, ok := given[written[i]]; !ok {
				written, matched = slices.Delete(written, i, i+1), slices.Delete(matched, i, i+1)
			}
		}
	}
	on := b.holds(rowAlias, matched, s.table, written, given, old)
	item := b.item(target, rowAlias)
	if s.kind == sameValue {
		on = append(on, b.indexed(s.index)...)
		// Left to choose, the optimizer may scan the table, and so lock all of it.
		if path, ok := b.accessPath(target, s.index.Name); ok && !s.index.Managed {
			item = path.item
		}
	}
	return []scan{b.join(sc, item, on)}, src.ordinal
}

// holds spells that a row's columns hold what a write to t puts in written.
func (b *builder) holds(alias string, columns []*column, t *table, written []*column, given map[*column]string, old string) []string {
	names, values := b.columns(alias, columns), make([]string, len(written))
	for i, c := range written {
		values[i] = b.valueOf(t, c, given, old)
	}
	terms := equal(names, values)
	for i, c := range written {
		if _, ok := given[c]; !ok && values[i] != "" && !c.NotNull && !columns[i].NotNull {
			terms[i] = equalOrBothNull(names[i], values[i])
		}
	}
	return terms
}

// indexed spells that the row under rowAlias has an entry in an index.
func (b *builder) indexed(ix *spannerschema.Index) []string {
	var terms []string
	for _, part := range ix.Key {
		if part.NullFiltered {
			terms = append(terms, b.column(rowAlias, part.Column)+" IS NOT NULL")
		}
	}
	if ix.Filter != "" {
		terms = append(terms, b.substitute(ix.Table, ix.Filter, func(c *column) string { return b.column(rowAlias, c) }))
	}
	return terms
}

// findBlockers follows a path of references down from the deleted rows.
func (b *builder) findBlockers(deleted *keySet, path []*link) []scan {
	scans := b.scans(deleted, b.item(path[0].Parent, oldAlias), oldAlias)
	for i := range scans {
		above := oldAlias
		for depth, l := range path {
			alias := rowAlias
			if depth < len(path)-1 {
				alias = "cloudttl_down" + strconv.Itoa(depth)
			}
			scans[i], above = b.join(scans[i], b.item(l.Child, alias), b.tied(l, alias, above)), alias
		}
	}
	return scans
}
