package sqlfilter

import (
	"slices"
	"strings"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// A Reclaim finds expired rows of one table that could be in a write's way. It
// may find other expired rows too, and never a live one.
type Reclaim struct {
	Table string
	// Delete is the statement that deletes the rows, and Params holds the keys of
	// the parameters that it uses, as it spells them.
	Delete string
	Params []string
	// List, if it is set, may run in place of Delete.
	List *KeyList
}

// A KeyList is a [Reclaim] by one column whose values are all parameters. Its text
// is the same for any number of them, so it can serve many statements at once.
type KeyList struct {
	// Delete takes the time under [Write.NowKey] and, under Key, an array of the
	// values of Params. Its elements have the type of Column.
	Delete, Key, Column string
	Params              []string
}

// Exists turns a reclaim's Delete into an expression that is true if it has rows to delete.
func Exists(deleteSQL string) string {
	return "EXISTS (SELECT 1" + strings.TrimPrefix(deleteSQL, "DELETE") + ")"
}

// planReclaims finds the constraints on which the write could meet an expired row.
func (w *Write) planReclaims() error {
	t := w.table
	if t.NoReclaim {
		return nil
	}
	if w.verb == syntax.Delete {
		return w.reclaimReferrers(t, w.from, w.qualifier, make(map[*Parent]bool))
	}
	type constraint struct {
		table           *table
		stored, written []string
		nulls           bool // NULL meets NULL
	}
	constraints := []constraint{{t, t.Key, t.Key, true}}
	for _, u := range t.Uniques {
		constraints = append(constraints, constraint{t, u.Columns, u.Columns, !u.NullFiltered})
	}
	for _, p := range t.Parents {
		constraints = append(constraints, constraint{w.filter.tables[fold(p.Table)], p.References, p.Columns, p.Interleaved})
	}
	for _, c := range constraints {
		if c.table == nil || !c.table.expires || w.verb == syntax.Update && !w.changes(c.written) {
			continue
		}
		keys, known := w.keys(c.written, c.nulls)
		if !known && w.verb != syntax.Insert && w.verb != syntax.Update && c.table == t {
			return refusal.Errorf("%w: the upsert into %s has a key that is random or read from the clock, so it could bring back an expired row; bind the key as a parameter",
				expiry.ErrUnsupported, t.Name)
		}
		before := len(w.Reclaims)
		if err := w.reclaim(c.table, w.meets(c.table, c.stored, keys, w.from, c.nulls)); err != nil {
			return err
		}
		if len(w.Reclaims) > before && len(c.stored) == 1 {
			w.Reclaims[before].List = w.keyList(c.table, c.table.column(c.stored[0]), keys, c.nulls)
		}
	}
	if w.verb == syntax.Update {
		return w.reclaimReferrers(t, w.from, w.qualifier, nil)
	}
	return nil
}

// keys returns what each row writes to the columns. It leaves out keys that can
// meet no row, and reports false if it left out one that is not known.
func (w *Write) keys(columns []string, nulls bool) (keys []row, known bool) {
	known = true
	for _, r := range w.rows {
		key := make(row, len(columns))
		for i, column := range columns {
			key[i] = w.written(r, column)
		}
		for _, key := range append(w.keyOnConflict(r, columns, key), key) {
			worst, meets := absent, true
			for _, v := range key {
				worst, meets = max(worst, v.kind), meets && (nulls || v.kind != null)
			}
			if meets && worst < volatile {
				keys = append(keys, key)
			}
			known = known && (!meets || worst != volatile)
		}
	}
	return keys, known
}

// meets returns a condition on rowAlias that holds for each row of t with one of
// the keys, or "" for no keys. It tests each column apart, which keeps the text
// small and within Spanner's limit on operators however many keys there are.
func (w *Write) meets(t *table, columns []string, keys []row, from string, nulls bool) string {
	if len(keys) == 0 {
		return ""
	}
	terms := []string{"TRUE"} // for a table whose key has no column
	if len(columns) > 0 {
		terms = nil
	}
	for i, name := range columns {
		c, column := t.column(name), w.columnOf(rowAlias, name)
		var listed, tests []string
		seen, mayBeNull := make(map[string]bool), false
		for _, key := range keys {
			v := key[i]
			mayBeNull = mayBeNull || v.kind != literal
			switch {
			case seen[v.text], v.kind == null && nulls && !c.NotNull:
			case v.isConstant():
				listed = append(listed, v.text)
			case from == "":
				listed = append(listed, w.dialect.Cast(v.text, c.Type))
			default:
				tests = append(tests, column+" IN (SELECT "+w.dialect.Cast(v.text, c.Type)+" FROM "+from+")")
			}
			seen[v.text] = true
		}
		if len(listed) > 0 {
			tests = append(tests, column+" IN ("+strings.Join(listed, ", ")+")")
		}
		if mayBeNull && nulls && !c.NotNull {
			tests = append(tests, column+" IS NULL")
		}
		terms = append(terms, "("+strings.Join(tests, " OR ")+")")
	}
	return strings.Join(terms, " AND ")
}

func (w *Write) rowsOf(t *table, where string) string {
	return QuoteName(w.dialect, t.Name) + " AS " + rowAlias + " WHERE " + where
}

func (w *Write) deleteExpired(t *table, where string) (string, error) {
	c, err := w.filter.condition(t, rowAlias, w.Now, nil)
	return "DELETE FROM " + w.rowsOf(t, where+" AND "+c.expired()), err
}

// keyList returns the list for the latest reclaim, or nil unless each key is a parameter.
func (w *Write) keyList(t *table, c *Column, keys []row, nulls bool) *KeyList {
	l := &KeyList{Column: c.Name}
	for _, key := range keys {
		if key[0].kind != parameter {
			return nil
		}
		l.Params = append(l.Params, key[0].data)
	}
	var array string
	array, l.Key = w.dialect.Param(w.lastParam + len(w.Reclaims))
	where := w.dialect.In(w.columnOf(rowAlias, c.Name), array)
	if nulls && !c.NotNull {
		where = "(" + where + " OR " + w.columnOf(rowAlias, c.Name) + " IS NULL)"
	}
	l.Delete, _ = w.deleteExpired(t, where) // the reclaim had the same error, or none
	return l
}

// reclaim adds a Reclaim for the expired rows of t that meet a condition, if there is one.
func (w *Write) reclaim(t *table, where string) error {
	if where == "" {
		return nil
	}
	sql, err := w.deleteExpired(t, where)
	if err == nil && !slices.ContainsFunc(w.Reclaims, func(r Reclaim) bool { return r.Delete == sql }) {
		w.Reclaims = append(w.Reclaims, Reclaim{Table: t.Name, Delete: sql, Params: paramsOf(w.dialect.Scan(sql))})
	}
	return err
}

// reclaimReferrers finds the expired rows that refer to some rows of t, and so
// would stop their being updated or, where seen is not nil, deleted.
func (w *Write) reclaimReferrers(t *table, from, qualifier string, seen map[*Parent]bool) error {
	for _, l := range t.children {
		cascades := seen != nil && l.Cascade
		if seen[l.Parent] || seen == nil && !w.changes(l.References) || !cascades && !l.child.expires {
			continue
		}
		key := make(row, len(l.References))
		for i, name := range l.References {
			key[i] = value{kind: computed, text: w.columnOf(qualifier, name)}
		}
		var err error
		if where := w.meets(l.child, l.Columns, []row{key}, from, l.Interleaved); !cascades {
			err = w.reclaim(l.child, where)
		} else if len(where) < MaxLength {
			seen[l.Parent] = true
			err = w.reclaimReferrers(l.child, w.rowsOf(l.child, where), rowAlias, seen)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
