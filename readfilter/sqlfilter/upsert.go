package sqlfilter

import (
	"slices"
	"strings"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// updatesOnConflict reports whether the statement is an insert that may change a stored row.
func (w *Write) updatesOnConflict() bool {
	return w.verb == syntax.InsertOrUpdate || w.verb == syntax.InsertOnConflict
}

// overwrites reports whether a stored row that an upsert meets ends up with the
// value that a new row would have in a column.
func (w *Write) overwrites(r row, column string) bool {
	if slices.ContainsFunc(w.conflict, func(name string) bool { return strings.EqualFold(name, column) }) {
		return true
	}
	if c := w.table.column(column); c.Generated != "" {
		return !slices.ContainsFunc(w.inputs(c), func(input *Column) bool { return input.Generated != "" || !w.overwrites(r, input.Name) })
	}
	given := w.given(r, column)
	if w.verb == syntax.InsertOrUpdate {
		return !given.span.IsEmpty() || given.kind != absent
	}
	v, ok := w.set[fold(column)]
	return ok && (w.isExcluded(v, column) || v.isConstant() && v.text == given.text)
}

// isExcluded reports whether v is the value that was proposed for a column.
func (w *Write) isExcluded(v value, column string) bool {
	return v.kind == computed && v.data == "excluded."+fold(column)
}

// isStored reports whether v, a value in SET, is the one that a column has already.
func (w *Write) isStored(v value, column string) bool {
	qualifier, name, qualified := strings.Cut(v.data, ".")
	if !qualified {
		return v.kind == computed && v.data == fold(column)
	}
	return v.kind == computed && name == fold(column) && strings.EqualFold(w.dialect.Quote(qualifier), w.qualifier)
}

// storedRow returns the FROM and WHERE clauses of the live row that an upsert of
// r would meet. It returns "" if r's key is new, and false if it is not known.
func (w *Write) storedRow(r row) (from string, known bool) {
	var terms []string
	worst := absent
	for _, name := range w.conflict {
		v, c := w.written(r, name), w.table.column(name)
		worst = max(worst, v.kind)
		terms = append(terms, equal(w.columnOf(rowAlias, c.Name), w.dialect.Cast(v.text, c.Type), !c.NotNull && w.conflictsOnNull()))
	}
	if worst >= volatile {
		return "", worst == fresh
	}
	c, err := w.filter.condition(w.table, rowAlias, w.Now, nil)
	return "FROM " + w.rowsOf(w.table, strings.Join(append(terms, c.live()), " AND ")), err == nil
}

// conflictsOnNull reports whether NULL meets NULL in the upsert's conflict columns.
func (w *Write) conflictsOnNull() bool {
	return !slices.ContainsFunc(w.table.Uniques, func(u Unique) bool {
		return u.NullFiltered && slices.EqualFunc(u.Columns, w.conflict, strings.EqualFold)
	})
}

// keyOnConflict returns the values that columns have once an upsert has changed a
// stored row, where they are new to that row and are not those of inserted.
func (w *Write) keyOnConflict(r row, columns []string, inserted row) []row {
	if !w.updatesOnConflict() {
		return nil
	}
	key, differs, changes := slices.Clone(inserted), false, false
	for i, column := range columns {
		v, assigned := w.set[fold(column)]
		switch {
		case w.overwrites(r, column):
			changes = true
		case assigned && v.isConstant():
			key[i], differs, changes = v, true, true
		case assigned:
			return nil // computed from both rows: the statement runs as it is
		default:
			from, _ := w.storedRow(r)
			if from == "" {
				return nil
			}
			key[i], differs = value{kind: computed, text: "(SELECT " + w.columnOf(rowAlias, column) + " " + from + ")"}, true
		}
	}
	if differs && changes {
		return []row{key}
	}
	return nil
}
