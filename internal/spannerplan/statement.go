package spannerplan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

// A Statement is SQL with its parameters, as the API takes them.
type Statement struct {
	SQL    string
	Params *structpb.Struct
	Types  map[string]*spannerpb.Type
}

// A builder collects the parameters of one statement. Values never enter its text.
type builder struct {
	*Planner
	Statement
	at      time.Time
	nowText string
	params  []string // the keys of Params, in the order of binding
	err     error    // the first
}

func (p *Planner) builder(now time.Time) *builder {
	return &builder{Planner: p, at: now, Statement: Statement{
		Params: &structpb.Struct{Fields: map[string]*structpb.Value{}},
		Types:  map[string]*spannerpb.Type{},
	}}
}

func (b *builder) finish(sql string) (Statement, error) {
	b.SQL = sql
	return b.Statement, b.err
}

func (b *builder) postgres() bool { return b.schema.Dialect == spannerschema.PostgreSQL }

func (b *builder) name(qualified string) string {
	return sqlfilter.QuoteName(b.filter.Dialect(), qualified)
}

func (b *builder) column(alias string, c *column) string {
	return alias + "." + b.filter.Dialect().Quote(c.Name)
}

func (b *builder) columns(alias string, columns []*column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = b.column(alias, c)
	}
	return names
}

func (b *builder) hint(text string) string {
	if b.postgres() {
		return "/*@ " + text + " */"
	}
	return "@{" + text + "}"
}

// bind adds a parameter and returns its placeholder.
func (b *builder) bind(t *spannerpb.Type, v *structpb.Value) string {
	text, key := b.filter.Dialect().Param(len(b.Types) + 1)
	b.Params.Fields[key], b.Types[key], b.params = v, t, append(b.params, key)
	return text
}

func (b *builder) bindArray(t *spannerpb.Type, values []*structpb.Value) string {
	return b.bind(&spannerpb.Type{Code: spannerpb.TypeCode_ARRAY, ArrayElementType: t},
		structpb.NewListValue(&structpb.ListValue{Values: values}))
}

var (
	int64Type     = &spannerpb.Type{Code: spannerpb.TypeCode_INT64}
	timestampType = &spannerpb.Type{Code: spannerpb.TypeCode_TIMESTAMP}
)

func (b *builder) now() string {
	if b.nowText == "" {
		b.nowText = b.bind(timestampType, Timestamp(b.at))
	}
	return b.nowText
}

// A fate asks for the condition that the row under rowAlias is expired, or live.
type fate struct {
	table   *table
	now     string
	expired bool
}

// live and expired spell the fate of a row of a table that expires.
func (b *builder) live(t *table) string    { return b.condition(fate{t, b.now(), false}) }
func (b *builder) expired(t *table) string { return b.condition(fate{t, b.now(), true}) }

func (b *builder) condition(f fate) string {
	if text, ok := b.conditions.Load(f); ok {
		return text.(string)
	}
	text, err := b.spell(f)
	if err != nil {
		b.err = cmp.Or(b.err, err)
		return ""
	}
	b.conditions.Store(f, text)
	return text
}

const rootAlias = "cloudttl_root"

// spell skips the tables between a row and the ancestor that decides its fate.
func (b *builder) spell(f fate) (string, error) {
	root := b.hazards[f.table].root
	switch {
	case root == nil && f.expired:
		return b.filter.Expired(f.table.Name, rowAlias, f.now)
	case root == nil:
		return b.filter.Live(f.table.Name, rowAlias, f.now)
	}
	expired, err := b.filter.Expired(root.Parent.Name, rootAlias, f.now)
	exists := "EXISTS (" + scan{b.item(root.Parent, rootAlias), b.tied(root, rowAlias, rootAlias)}.sql([]string{"1"}, expired) + ")"
	if !f.expired {
		exists = "NOT " + exists
	}
	return exists, err
}

// A source yields tuples to a query, one row each.
type source struct {
	from    string   // empty for a single tuple, which needs no FROM item
	values  []string // an expression for each column; empty where it is NULL throughout
	ordinal string   // of the tuple, from 1
}

// source binds tuples that have their NULLs in the same places. Many travel as
// one array a column, so neither the text nor the count of parameters grows.
func (b *builder) source(columns []*column, tuples []tuple) source {
	s := source{values: make([]string, len(tuples[0])), ordinal: "1"}
	if len(tuples) > 1 {
		ordinals := make([]*structpb.Value, len(tuples))
		for i := range ordinals {
			ordinals[i] = structpb.NewStringValue(strconv.Itoa(i + 1))
		}
		s.ordinal = "cloudttl_n"
		s.from = "UNNEST(" + b.bindArray(int64Type, ordinals) + ") AS " + s.ordinal
	}
	for i, first := range tuples[0] {
		if isFloat(columns[i]) && !b.postgres() && slices.ContainsFunc(tuples, func(t tuple) bool { return isNaN(t[i]) }) {
			b.err = cmp.Or(b.err, refusal.Errorf("%w: column %s is NaN, which no query can find, so the rows that expiry bears on cannot be told; use NULL or a number",
				expiry.ErrUnsupported, columns[i].Name))
		}
		switch {
		case IsNull(first):
		case len(tuples) == 1:
			s.values[i] = b.bind(columns[i].Wire, first)
		default:
			values := make([]*structpb.Value, len(tuples))
			for j, t := range tuples {
				values[j] = t[i]
			}
			s.values[i] = b.element(b.bindArray(columns[i].Wire, values), s.ordinal)
		}
	}
	return s
}

func (b *builder) element(array, ordinal string) string {
	if b.postgres() {
		return "(" + array + ")[" + ordinal + "]"
	}
	return array + "[ORDINAL(" + ordinal + ")]"
}

// A scan is the FROM and WHERE of a query, built a table at a time.
type scan struct {
	from  string
	where []string
}

// join adds a table. Each row so far seeks its own: the hint keeps the optimizer
// from scanning, and so locking, the whole table.
func (b *builder) join(s scan, item string, on []string) scan {
	if s.from == "" {
		return scan{item, append(s.where, on...)}
	}
	s.from += " JOIN " + b.hint("JOIN_METHOD=APPLY_JOIN") + " " + item + " ON " + and(on)
	return s
}

func (b *builder) item(t *table, alias string) string { return b.name(t.Name) + " AS " + alias }

func (s scan) sql(columns []string, more ...string) string {
	return "SELECT " + strings.Join(columns, ", ") + " FROM " + s.from + " WHERE " + and(append(more, s.where...))
}

// equal spells that columns hold values, of which an empty one is NULL.
func equal(columns, values []string) []string {
	terms := make([]string, len(values))
	for i, v := range values {
		if terms[i] = columns[i] + " = " + v; v == "" {
			terms[i] = columns[i] + " IS NULL"
		}
	}
	return terms
}

func equalOrBothNull(a, b string) string {
	return "(" + a + " = " + b + " OR " + a + " IS NULL AND " + b + " IS NULL)"
}

// tied spells that a child row refers to a parent row.
func (b *builder) tied(l *link, child, parent string) []string {
	children, parents := b.columns(child, l.Columns), b.columns(parent, l.ParentColumns)
	terms := equal(children, parents)
	for i, c := range l.Columns {
		if l.Interleaved && !c.NotNull {
			terms[i] = equalOrBothNull(children[i], parents[i])
		}
	}
	return terms
}

func and(terms []string) string {
	if len(terms) == 0 {
		return "TRUE"
	}
	return strings.Join(terms, " AND ")
}

// nullPattern tells apart the tuples that cannot share a source.
func nullPattern(b []byte, values tuple) []byte {
	for _, v := range values {
		b = strconv.AppendBool(b, IsNull(v))
	}
	return b
}
