package sqlfilter_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

// This file checks a plan with none of the rewriter's code. It parses what would
// be sent, and follows each table's expired rows up the tree of joins.

// A reading is what the audit needs of a parsed statement.
type reading struct {
	clauses []clause
	graphs  []string
	// Of an insert.
	into    string
	columns []string
}

// A clause is a FROM, or the target of an UPDATE or DELETE, with its WHERE.
type clause struct {
	from  *source
	where []string // the terms that AND joins, as SQL
}

// A source is a table, or joins sources. Subqueries and CTEs are nil.
type source struct {
	table, alias string
	sides        [2]*source
	outer        [2]bool // the side keeps its rows that have no match
	on           []string
	opaque       bool // no outer condition can remove its rows in time
}

type auditor struct {
	dialect
	tables map[string]sqlfilter.Table
	// unsafe holds the views and graphs through which expired rows could show.
	unsafe map[string]bool
}

func newAuditor(d dialect, s sqlfilter.Schema) *auditor {
	a := &auditor{d, map[string]sqlfilter.Table{}, map[string]bool{}}
	for _, t := range s.Tables {
		for _, name := range append([]string{t.Name}, t.Synonyms...) {
			if t.Expiry != "" || len(t.Parents) > 0 && t.Parents[0].Cascade {
				a.tables[strings.ToLower(name)] = t
			}
		}
	}
	for _, v := range s.Views {
		a.unsafe[v.Name] = v.Name != "plan_names"
	}
	for _, g := range s.Graphs {
		a.unsafe[strings.ToLower(g.Name)] = g.Name != "catalog"
	}
	return a
}

// audit returns an error if the plan for a statement could meet an expired row,
// delete a live one or insert one with no stamp. A refusal is no error.
func audit(d dialect, s sqlfilter.Schema, f *sqlfilter.Filter, sql string) error {
	p, _, err := f.Plan(sql)
	if err != nil {
		if !errors.Is(err, expiry.ErrUnsupported) && !errors.Is(err, expiry.ErrSchemaMismatch) {
			return fmt.Errorf("the refusal matches no sentinel: %w", err)
		}
		return nil
	}
	a := newAuditor(d, s)
	if _, err := d.read(sql); err != nil && p.SQL == sql && p.Write == nil {
		for _, word := range d.words(sql) {
			if _, expires := a.tables[strings.ToLower(word)]; expires || a.unsafe[strings.ToLower(word)] {
				return fmt.Errorf("a statement that does not parse names %s, and passed", word)
			}
		}
		return nil
	}
	sent := []string{p.SQL}
	if w := p.Write; w != nil {
		for _, r := range w.Reclaims {
			err := a.reclaim(r.Table, r.Delete)
			if r.List != nil {
				err = errors.Join(err, a.reclaim(r.Table, r.List.Delete))
			}
			if err != nil {
				return fmt.Errorf("%w in: %s", err, r.Delete)
			}
		}
		if w.Stamps() {
			x := newExecution(w.Table)
			x.scope.Customer = "anyone"
			if sent[0], _, err = w.Stamp(x); err != nil {
				return nil //nolint:nilerr // nothing is sent
			}
			sent = append(sent, x.queries...)
		}
	}
	for _, text := range sent {
		if err := a.statement(text); err != nil {
			return fmt.Errorf("%w in: %s", err, text)
		}
	}
	return nil
}

func (a *auditor) statement(sql string) error {
	r, err := a.read(sql)
	if err != nil {
		return err
	}
	if t := a.tables[strings.ToLower(r.into)]; t.Stamped && !slices.ContainsFunc(r.columns, func(c string) bool { return strings.EqualFold(c, t.Expiry) }) {
		return errors.New("the insert has no stamp")
	}
	for _, name := range r.graphs {
		if a.unsafe[strings.ToLower(name)] {
			return fmt.Errorf("graph %s is queried", name)
		}
	}
	for _, c := range r.clauses {
		showing, err := a.expiredRows(c.from)
		if err != nil {
			return err
		}
		if left := a.unguarded(showing, c.where); len(left) > 0 {
			return fmt.Errorf("table %s is not guarded", left[0].table)
		}
	}
	return nil
}

// expiredRows returns the tables whose expired rows come out of a source.
func (a *auditor) expiredRows(s *source) (showing []*source, err error) {
	if s == nil {
		return nil, nil
	}
	if a.unsafe[strings.ToLower(s.table)] {
		return nil, fmt.Errorf("view %s is read", s.table)
	}
	if _, expires := a.tables[strings.ToLower(s.table)]; expires && !parentAlias.MatchString(s.alias) {
		showing = append(showing, s)
	}
	for i, side := range s.sides {
		below, err := a.expiredRows(side)
		if err != nil {
			return nil, err
		}
		matching := a.unguarded(below, s.on)
		if len(matching) > 0 && s.outer[1-i] {
			return nil, fmt.Errorf("expired rows of %s are matches in an outer join", matching[0].table)
		}
		if s.outer[i] {
			matching = below
		}
		showing = append(showing, matching...)
	}
	if s.opaque && len(showing) > 0 {
		return nil, fmt.Errorf("table %s is sampled or renamed before it is guarded", showing[0].table)
	}
	return showing, nil
}

var (
	parentAlias = regexp.MustCompile(`^cloudttl_parent\d+$`)
	nowParam    = regexp.MustCompile(`@cloudttl_\d+|\$\d+`)
	unquote     = strings.NewReplacer("`", "", `"`, "", `\`, "")
)

func normal(sql string) string {
	return strings.ToLower(unquote.Replace(nowParam.ReplaceAllString(sql, "NOW")))
}

func (a *auditor) cutoff(t sqlfilter.Table) string {
	if t.Shift == 0 {
		return "now"
	}
	return map[string]string{"googlesql": "timestamp_sub(now, interval 2 day)", "postgres": "spanner.timestamptz_subtract(now, '48 hour')"}[a.name]
}

// unguarded returns the tables for which terms lack a guard.
func (a *auditor) unguarded(tables []*source, terms []string) []*source {
	has := func(pattern string) bool {
		return slices.ContainsFunc(terms, func(term string) bool { return like(normal(term), pattern) })
	}
	return slices.DeleteFunc(slices.Clone(tables), func(s *source) bool {
		t, alias := a.tables[strings.ToLower(s.table)], normal(s.alias)
		column := alias + "." + strings.ToLower(t.Expiry)
		guarded := t.Expiry == "" || has(column+" is null or "+column+" > "+a.cutoff(t))
		for _, p := range t.Parents {
			if p.Cascade {
				// Every cascade of the schema starts at users.
				guarded = guarded && has("not exists\x00from users \x00 = "+alias+"."+p.Columns[0]+"\x00)")
			}
		}
		return guarded
	})
}

// like matches text with a pattern in which NUL stands for any text.
func like(text, pattern string) bool {
	parts := strings.Split(pattern, "\x00")
	text, ok := strings.CutPrefix(text, parts[0])
	for _, part := range parts[1:] {
		if ok {
			_, text, ok = strings.Cut(text, part)
		}
	}
	return ok && (len(parts) > 1 || text == "")
}

// reclaim checks that a reclaim's last term lets only expired rows go.
func (a *auditor) reclaim(table, sql string) error {
	read, err := a.read(sql)
	if err != nil {
		return err
	}
	t, terms := a.tables[strings.ToLower(table)], read.clauses[0].where
	last := normal(terms[len(terms)-1])
	own := "cloudttl_row." + strings.ToLower(t.Expiry) + " <= " + a.cutoff(t)
	if t.Expiry != "" && strings.Contains(last, own) || t.Expiry == "" && like(last, "exists\x00cloudttl_parent1.expires <= now") {
		return nil
	}
	return errors.New("the delete is not limited to expired rows")
}

func TestAuditFindsLeaks(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		param, _ := d.Param(1)
		guard := "(d.expires IS NULL OR d.expires > " + param + ")"
		a := newAuditor(d, d.schema())
		for _, sql := range []string{
			"SELECT 1 FROM docs d",
			"SELECT 1 FROM titles",
			"SELECT 1 FROM posts",
			"SELECT (SELECT 1 FROM docs e) FROM docs d WHERE GUARD",
			"SELECT 1 FROM docs d WHERE a OR b AND GUARD",
			"SELECT 1 FROM plans LEFT JOIN docs d ON a WHERE GUARD",
			"SELECT 1 FROM docs d LEFT JOIN plans ON GUARD",
			"SELECT 1 FROM docs d FULL JOIN plans ON GUARD",
			"WITH docs AS (SELECT 1 FROM docs) SELECT 1 FROM docs",
			"UPDATE docs AS d SET a = 1 WHERE TRUE",
			"INSERT INTO tokens (id) VALUES ('a')",
		} {
			sql = strings.ReplaceAll(sql, "GUARD", guard)
			if _, err := d.read(sql); err != nil || a.statement(sql) == nil {
				t.Errorf("the audit finds no leak in %s (parsing: %v)", sql, err)
			}
		}
	})
}
