package spannerplan

import (
	"errors"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"

	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// ErrInvalid reports a request that, by this schema, Spanner will reject.
var ErrInvalid = errors.New("the request does not fit the schema")

const rowAlias = "cloudttl_row"

// CanSieve reports whether a key read of a table that expires can stay a key
// read, with expired rows dropped from its stream.
func CanSieve(t *table, req *spannerpb.ReadRequest) bool {
	if len(t.Owners) > 0 {
		return false
	}
	if req.GetIndex() != "" {
		if ix := t.Index(req.GetIndex()); ix == nil || !ix.Covers(t.Policy.Column) {
			return false
		}
	}
	// Expired rows would use up a limit, unless it is too high to be reached.
	keys := req.GetKeySet()
	return req.GetLimit() == 0 ||
		req.GetIndex() == "" && !keys.GetAll() && len(keys.GetRanges()) == 0 && int64(len(keys.GetKeys())) <= req.GetLimit()
}

// Read spells a key read of a table that expires as a query for its live rows,
// with the same columns, order and limit. The statement's Types may be shared.
func (p *Planner) Read(t *table, req *spannerpb.ReadRequest, now time.Time) (Statement, error) {
	r, isSimple := simple(t, req)
	if isSimple {
		if q, ok := p.reads.Get(r.form); ok {
			return q.bind(r, now)
		}
	}
	b := p.builder(now)
	path, ok := b.accessPath(t, req.GetIndex())
	if !ok {
		return Statement{}, ErrInvalid
	}
	st, err := b.read(t, path, req)
	if q := (&readQuery{st.SQL, st.Types, b.params, spannerschema.KeyColumns(path.key)}); err == nil && isSimple && q.fits(r) {
		p.reads.Add(r.form, q)
	}
	return st, err
}

func (b *builder) read(t *table, path accessPath, req *spannerpb.ReadRequest) (Statement, error) {
	if len(req.GetColumns()) == 0 || req.GetLimit() < 0 {
		return Statement{}, ErrInvalid
	}
	columns := make([]*column, len(req.GetColumns()))
	for i, name := range req.GetColumns() {
		if columns[i] = t.Column(name); columns[i] == nil || path.index != nil && !path.index.Covers(columns[i]) {
			return Statement{}, ErrInvalid
		}
	}
	keys, ok := parseKeySet(path.key, path.whole, req.GetKeySet())
	if !ok {
		return Statement{}, ErrInvalid
	}
	where := append([]string{b.live(t)}, path.where...)
	scans := b.scans(keys, path.item, rowAlias)
	sql := scans[0].sql(b.columns(rowAlias, columns), where...)
	if len(scans) > 1 {
		inner := union(keys.columns, columns)
		branches := make([]string, len(scans))
		for i, s := range scans {
			branches[i] = s.sql(b.columns(rowAlias, inner), where...)
		}
		sql = scan{from: "(" + strings.Join(branches, " UNION ALL ") + ") AS " + rowAlias}.sql(b.columns(rowAlias, columns))
	}
	if req.GetOrderBy() != spannerpb.ReadRequest_ORDER_BY_NO_ORDER && len(path.key) > 0 {
		sql += " ORDER BY " + b.order(path.key)
	}
	if req.GetLimit() > 0 {
		sql += " LIMIT " + b.bind(int64Type, integer(req.GetLimit()))
	}
	if req.GetLockHint() == spannerpb.ReadRequest_LOCK_HINT_EXCLUSIVE {
		sql = b.hint("LOCK_SCANNED_RANGES=exclusive") + " " + sql
	}
	return b.finish(sql)
}

// An accessPath is the table or index that a key read goes through.
type accessPath struct {
	index *spannerschema.Index
	item  string
	key   []spannerschema.KeyPart // what orders its rows
	whole int                     // how many parts a single key has
	where []string                // which rows it holds
}

func (b *builder) accessPath(t *table, index string) (accessPath, bool) {
	if index == "" {
		return accessPath{item: b.item(t, rowAlias), key: t.Key, whole: len(t.Key)}, true
	}
	ix := t.Index(index)
	if ix == nil || ix.Special || ix.Backfilling {
		return accessPath{}, false
	}
	path := accessPath{index: ix, key: slices.Clone(ix.Key), whole: len(ix.Key), where: b.indexed(ix)}
	for _, part := range t.Key {
		if !slices.Contains(spannerschema.KeyColumns(ix.Key), part.Column) {
			path.key = append(path.key, part)
		}
	}
	_, bare := spannerschema.SplitName(ix.Name)
	hint := "FORCE_INDEX=" + b.name(bare)
	if len(path.where) > 0 {
		// The emulator cannot tell that the query suits the index. Spanner ignores this hint.
		hint += ", spanner_emulator.disable_query_null_filtered_index_check=true"
	}
	path.item = b.name(t.Name) + " " + b.hint(hint) + " AS " + rowAlias
	return path, true
}

func (b *builder) order(key []spannerschema.KeyPart) string {
	terms := make([]string, 0, len(key))
	for _, part := range key {
		term := b.column(rowAlias, part.Column)
		// GoogleSQL sorts NULL below every value, and PostgreSQL above.
		if usual := part.Desc != b.postgres(); !part.NotNull && part.NullsLast != usual {
			if part.NullsLast {
				terms = append(terms, "("+term+" IS NULL)")
			} else {
				terms = append(terms, "("+term+" IS NOT NULL)")
			}
		}
		if part.Desc {
			term += " DESC"
		}
		terms = append(terms, term)
	}
	return strings.Join(terms, ", ")
}
