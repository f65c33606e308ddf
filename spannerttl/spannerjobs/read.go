package spannerjobs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// A reader is a transaction.
type reader interface {
	ReadWithOptions(context.Context, string, spanner.KeySet, []string, *spanner.ReadOptions) *spanner.RowIterator
	QueryWithOptions(context.Context, spanner.Statement, spanner.QueryOptions) *spanner.RowIterator
}

// A source gives the transaction for the next read.
type source func() reader

// latest reads outside any transaction.
func (db *Database) latest() reader { return db.client.Single() }

// A width says which columns a read fetches.
type width bool

const (
	narrow width = false // those that judge a row
	wide   width = true  // all, to learn its size
)

func (t *table) fetched(w width) []*spannerschema.Column {
	columns := slices.Clone(t.columns)
	for _, c := range t.Columns {
		// A generated column may not be stored, and a token list cannot be read.
		if w == wide && c.Generated == "" && c.Type != "TOKENLIST" && c.Type != "spanner.tokenlist" && !slices.Contains(t.columns, c) {
			columns = append(columns, c)
		}
	}
	return columns
}

func (t *table) read(ctx context.Context, tx reader, keys spanner.KeySet, w width, limit int) *spanner.RowIterator {
	return tx.ReadWithOptions(ctx, t.Name, keys, spannerschema.ColumnNames(t.fetched(w)), &spanner.ReadOptions{Limit: limit, Priority: priority})
}

// reread returns the scanned rows as they are now, and asks the policy again.
// was[i] is rows[i] as it was scanned, and gone are those that are no longer stored.
func (t *table) reread(ctx context.Context, tx reader, scanned []row, w width) (rows []row, was, gone []*row, err error) {
	missing := make(map[string]*row, len(scanned))
	for i := range scanned {
		missing[t.id(&scanned[i])] = &scanned[i]
	}
	rows = make([]row, 0, len(scanned))
	err = t.read(ctx, tx, t.keys(scanned), w, 0).Do(func(stored *spanner.Row) error {
		r := row{values: make([]*structpb.Value, 0, len(t.columns))}
		t.decode(stored, &r)
		if id := t.id(&r); missing[id] != nil { // else it is a new row whose key only compares equal, as 0 and -0 do
			rows, was = append(rows, r), append(was, missing[id])
			delete(missing, id)
		}
		return nil
	})
	if err != nil {
		return nil, nil, nil, err
	}
	return rows, was, slices.Collect(maps.Values(missing)), t.ask(ctx, rows)
}

func (t *table) keys(rows []row) spanner.KeySet {
	keys := make([]spanner.Key, len(rows))
	for i := range rows {
		keys[i] = keyOf(t.key(&rows[i]))
	}
	return spanner.KeySetFromKeys(keys...)
}

// find streams the rows that have one of the tuples at the given places, and
// perhaps some others.
func (t *table) find(ctx context.Context, tx reader, places []int, tuples [][]*structpb.Value) *spanner.RowIterator {
	keyPrefix := len(places) <= len(t.Key)
	for i, place := range places {
		keyPrefix = keyPrefix && place == i
	}
	if keyPrefix {
		sets := make([]spanner.KeySet, len(tuples))
		for i, tuple := range tuples {
			if sets[i] = keyOf(tuple); len(tuple) < len(t.Key) {
				sets[i] = keyOf(tuple).AsPrefix()
			}
		}
		return t.read(ctx, tx, spanner.KeySets(sets...), narrow, 0)
	}
	// Only a foreign key comes here, and an index backs it.
	conditions, params := make([]string, len(places)), map[string]any{}
	for i, place := range places {
		column, values := t.columns[place], new(structpb.ListValue)
		for _, tuple := range tuples {
			values.Values = append(values.Values, tuple[i])
		}
		conditions[i] = t.dialect.In(t.dialect.Quote(column.Name), t.dialect.Param(i+1))
		params[fmt.Sprint("p", i+1)] = spanner.GenericColumnValue{
			Type:  &spannerpb.Type{Code: spannerpb.TypeCode_ARRAY, ArrayElementType: column.Wire},
			Value: structpb.NewListValue(values),
		}
	}
	return tx.QueryWithOptions(ctx, spanner.Statement{
		SQL:    fmt.Sprintf("SELECT %s FROM %s WHERE %s", t.dialect.QuoteColumns(t.columns), t.dialect.Quote(t.Name), strings.Join(conditions, " AND ")),
		Params: params,
	}, spanner.QueryOptions{Priority: priority})
}
