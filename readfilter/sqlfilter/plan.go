package sqlfilter

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// A Plan is how to run one statement so that it meets no expired row. Plans are
// shared: do not change one.
type Plan struct {
	// SQL is the statement with its guards. Where NowKey is not empty, bind the
	// time to judge at, as a TIMESTAMP, under that key.
	SQL, NowKey string
	// Unknown lists what the statement names and the schema lacks: tables, views,
	// graphs, and the columns of an insert. They are not guarded: read the schema
	// again before trusting the plan.
	Unknown []string
	// DML is set for a statement that writes. Write is then set too, unless SQL
	// is all that there is to run.
	DML   bool
	Write *Write

	// partitioned is SQL without the guards that look at parent tables, and child
	// is a table that has such a guard. Both are empty where none has.
	partitioned, child string
}

// Plan rewrites a query or DML statement, and reports whether the answer came
// from the cache. A statement that reaches no expiring table comes back as it is.
// Errors match [expiry.ErrUnsupported] or [expiry.ErrSchemaMismatch].
func (f *Filter) Plan(sql string) (p *Plan, cached bool, err error) {
	if len(sql) > MaxLength {
		return nil, false, errLimit("bytes", MaxLength)
	}
	o, cached := f.cache.get(sql)
	if !cached {
		sql = strings.Clone(sql) // it may be a small part of something large
		o.plan, o.err = f.plan(sql)
		o.size = len(sql) + o.plan.size()
		f.cache.add(sql, o)
	}
	return o.plan, cached, o.err
}

var writeKeywords = []string{"INSERT", "UPDATE", "DELETE", "SET", "REMOVE", "MERGE"}

// MayWrite reports, without parsing it, whether a statement could be DML.
func MayWrite(d Dialect, sql string) bool {
	if len(sql) > MaxLength {
		return true
	}
	if first, _, _ := strings.Cut(sql, " "); strings.EqualFold(first, "SELECT") {
		return false
	} else if slices.ContainsFunc(writeKeywords, func(k string) bool { return strings.EqualFold(first, k) }) {
		return true
	}
	tokens := d.Scan(sql)
	for i := range tokens {
		if tokens.Keyword(i, writeKeywords...) && !tokens.Keyword(i-1, "FOR") {
			return true
		}
	}
	return false
}

func (p *Plan) size() int {
	if p == nil {
		return 0
	}
	return len(p.SQL) + len(p.partitioned) + p.Write.size()
}

// Partitioned returns the statement for a partitioned query or partitioned DML,
// which cannot look at a parent table. A DELETE then takes rows whose parents
// have expired too. Any other statement that needs to look is refused.
func (p *Plan) Partitioned() (string, error) {
	switch {
	case p.child == "":
		return p.SQL, nil
	case p.partitioned != "":
		return p.partitioned, nil
	}
	return "", refusal.Errorf("%w: rows of %s expire with their parents, which partitioned work cannot look at; run the statement in an ordinary transaction",
		expiry.ErrUnsupported, p.child)
}

func (f *Filter) plan(sql string) (*Plan, error) {
	tokens := f.dialect.Scan(sql)
	params := f.freeParam(tokens)
	g := &guarding{Filter: f}
	var nowKey string
	g.now, nowKey = f.dialect.Param(params)
	s, err := g.statement(sql, tokens)
	if err != nil {
		return nil, err
	}
	p := &Plan{SQL: sql, Unknown: s.missing, child: g.child}
	if len(s.edits) > 0 {
		p.SQL, p.NowKey = s.edits.apply(sql, syntax.Span{End: len(sql)}), nowKey
	}
	if s.Statement != nil && s.Write != nil {
		p.DML = true
		if s.Write.Verb == syntax.Delete && g.child != "" && len(s.Scopes) == 1 {
			p.partitioned = sql
		}
		if t := f.tables[fold(s.Write.Table.Name)]; t != nil {
			for _, name := range s.Write.Columns {
				if t.columns[fold(name)] == nil {
					p.Unknown = append(p.Unknown, t.Name+"."+name)
				}
			}
			if p.Write, err = f.planWrite(t, s, p.SQL, params); err != nil {
				return nil, err
			}
		}
	}
	if p.NowKey != "" || p.Write != nil {
		if err := checkNames(tokens); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// freeParam returns the number of the first parameter from which on a statement uses none.
func (f *Filter) freeParam(tokens syntax.Tokens) int {
	_, first := f.dialect.Param(1)
	prefix, free := strings.TrimSuffix(first, "1"), 1
	for _, t := range tokens {
		if t.Kind != syntax.Param {
			continue
		}
		if digits, ok := strings.CutPrefix(fold(t.Value), prefix); ok {
			if n, err := strconv.ParseInt(digits, 10, 32); err == nil {
				free = max(free, int(n)+1)
			}
		}
	}
	return free
}

// checkNames refuses a name that could stand for one that rewriting adds.
func checkNames(tokens syntax.Tokens) error {
	for _, t := range tokens {
		if t.IsName() && len(t.Value) > len(reserved) && t.Value[len(reserved)-1] == '_' && reservedName.MatchString(t.Value) {
			return refusal.Errorf("%w: the name %s is kept for rewriting; choose another", expiry.ErrUnsupported, t.Value)
		}
	}
	return nil
}
