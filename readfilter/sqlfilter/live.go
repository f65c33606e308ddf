package sqlfilter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// Live returns the condition that a row of a table is live: its own column is
// NULL or later than the cutoff, and each row that it would be cascade-deleted
// with is live. qualifier is the table's alias in the statement and now is an
// expression for the time, usually from [Dialect.Param]; both are SQL text.
//
// The condition is never NULL and can be joined with AND. It is empty where the
// table's rows cannot expire. A cascade cycle is [expiry.ErrUnsupported], and a
// table or parent that the schema lacks is [expiry.ErrSchemaMismatch].
func (f *Filter) Live(table, qualifier, now string) (string, error) {
	t := f.tables[fold(table)]
	if t == nil {
		return "", errUnseen("table " + table)
	}
	c, err := f.condition(t, qualifier, now, nil)
	return c.live(), err
}

// Expired is the opposite of [Filter.Live]. It too is empty where the table's
// rows cannot expire.
func (f *Filter) Expired(table, qualifier, now string) (string, error) {
	t := f.tables[fold(table)]
	if t == nil {
		return "", errUnseen("table " + table)
	}
	c, err := f.condition(t, qualifier, now, nil)
	return c.expired(), err
}

// A condition holds the ways in which a row can be expired.
type condition struct {
	column, cutoff string   // empty without a policy of the table's own
	parents        []string // for each parent, EXISTS of an expired one
}

func (c condition) live() string {
	var terms []string
	if c.column != "" {
		terms = append(terms, "("+c.column+" IS NULL OR "+c.column+" > "+c.cutoff+")")
	}
	for _, p := range c.parents {
		terms = append(terms, "NOT "+p)
	}
	return strings.Join(terms, " AND ")
}

func (c condition) expired() string {
	terms := c.parents
	if c.column != "" {
		terms = append([]string{c.column + " IS NOT NULL AND " + c.column + " <= " + c.cutoff}, terms...)
	}
	if len(terms) == 0 {
		return ""
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}

// condition builds the condition of t. below holds the descendants that led here.
func (f *Filter) condition(t *table, qualifier, now string, below []*table) (condition, error) {
	var c condition
	if t.Err != nil {
		return c, t.Err
	}
	if slices.Contains(below, t) {
		return c, refusal.Errorf("%w: table %s is on a cycle of ON DELETE CASCADE, so no query can tell which of its rows are live; make one foreign key of the cycle NO ACTION",
			expiry.ErrUnsupported, t.Name)
	}
	d := f.dialect
	if t.Expiry != "" {
		c.column, c.cutoff = qualifier+"."+d.Quote(t.Expiry), now
		if days := int64(time.Duration(t.Shift) / (24 * time.Hour)); days > 0 {
			c.cutoff = d.DaysBefore(now, days)
		}
	}
	alias := reserved + "parent" + strconv.Itoa(len(below)+1)
	size := 0
	for _, p := range t.Parents {
		p = f.shortcut(p)
		parent := f.tables[fold(p.Table)]
		switch {
		case !p.Cascade, parent != nil && !parent.expires:
			continue
		case parent == nil:
			return c, errUnseen(fmt.Sprintf("table %s, the parent of %s,", p.Table, t.Name))
		}
		above, err := f.condition(parent, alias, now, append(below, t))
		if err != nil {
			return c, err
		}
		exists := f.expiredParent(link{t, &p}, qualifier, alias, above.expired())
		// Cascades that part and meet again double the text at each step.
		if size += len(exists); size > MaxLength {
			return c, refusal.Errorf("%w: table %s has too many paths of ON DELETE CASCADE for one statement; make some foreign keys NO ACTION",
				expiry.ErrUnsupported, t.Name)
		}
		c.parents = append(c.parents, exists)
	}
	return c, nil
}

// shortcut skips the interleaved ancestors that expire only with their own
// interleaved parent. A row's key starts with that of each ancestor.
func (f *Filter) shortcut(p Parent) Parent {
	for range maxInterleaving {
		parent := f.tables[fold(p.Table)]
		if !p.Interleaved || !p.Cascade || parent == nil || parent.Expiry != "" || parent.Err != nil {
			break
		}
		cascades := slices.DeleteFunc(slices.Clone(parent.Parents), func(p Parent) bool { return !p.Cascade })
		if len(cascades) != 1 || !cascades[0].Interleaved {
			break
		}
		p = cascades[0]
	}
	return p
}

// maxInterleaving is Spanner's limit on the depth of interleaving.
const maxInterleaving = 7

// expiredParent spells the test that the row under qualifier has a parent for
// which expired, a condition on alias, holds.
func (f *Filter) expiredParent(l link, qualifier, alias, expired string) string {
	d, parent := f.dialect, f.tables[fold(l.Table)]
	from := QuoteName(d, parent.Name) + " AS " + alias
	// In GoogleSQL a column of the parent would hide a qualifier of the same name.
	hides := len(l.Columns) > 0 && parent.columns[fold(strings.Trim(qualifier, "`"))] != nil
	var terms, renamed []string
	for i, name := range l.Columns {
		key := alias + "." + d.Quote(l.References[i])
		if hides {
			renamed, key = append(renamed, key+" AS "+columnAlias(i)), alias+"."+columnAlias(i)
		}
		terms = append(terms, equal(key, qualifier+"."+d.Quote(name), l.Interleaved && !l.child.column(name).NotNull))
	}
	if hides {
		from = "(SELECT " + strings.Join(renamed, ", ") + " FROM " + from + " WHERE " + expired + ") AS " + alias
	} else {
		terms = append(terms, expired)
	}
	return "EXISTS (SELECT 1 FROM " + from + " WHERE " + strings.Join(terms, " AND ") + ")"
}

func columnAlias(i int) string { return reserved + "column" + strconv.Itoa(i+1) }

// equal compares two values. With nulls, NULL equals NULL.
func equal(a, b string, nulls bool) string {
	if nulls {
		return "(" + a + " = " + b + " OR " + a + " IS NULL AND " + b + " IS NULL)"
	}
	return a + " = " + b
}

func errUnseen(what string) error {
	return refusal.Errorf("%w: %s is not visible in INFORMATION_SCHEMA, so its rows may be expired; grant the database role SELECT on it",
		expiry.ErrSchemaMismatch, what)
}
