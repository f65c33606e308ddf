package spannerttl_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/expiry"
)

// dice make the oracle's histories. Every domain is small, so that writes collide.
type dice struct{ *rand.Rand }

func oneOf[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// hours are whole, so the clock often lands exactly on an expiry.
func (d dice) hours(most int) time.Duration { return time.Duration(1+d.IntN(most)) * time.Hour }

func (d dice) value(column string) any {
	switch column {
	case "id":
		return d.Int64N(4)
	case "seq", "tag", "team", "tenant":
		return d.Int64N(2)
	case "account":
		return d.Int64N(4)
	case "customer":
		return oneOf(d, "short", "short", "long", "other", "held")
	default:
		return oneOf(d, "a", "b", "é c")
	}
}

func (d dice) table() *oracleTable {
	return oracleTables[oneOf(d, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8)]
}

func (d dice) change(m *model) change {
	c := change{op: oneOf(d, "insert", "insert", "upsert", "upsert", "upsert", "upsert", "update", "update", "replace", "delete"), table: d.table(), fields: fields{}}
	if c.op == "delete" {
		c.ids[0] = d.Int64N(4)
		c.ids[1] = c.ids[0] + oneOf[int64](d, 0, 0, 1)
		return c
	}
	for _, column := range c.table.key {
		c.fields[column] = d.value(column)
	}
	for _, column := range c.table.columns {
		switch stamp := column == "expires" || column == "written"; {
		case column == "created":
			c.fields[column] = m.now.Add(d.hours(8) - m.shifts["logs"])
		case stamp && d.oneIn(8):
			c.fields[column] = m.now.Add(d.hours(8) - time.Hour - m.shifts[c.table.name])
		case stamp && d.oneIn(7):
			c.fields[column] = time.Time{}
		case d.oneIn(10):
			c.fields[column] = nil
		case !stamp && (d.oneIn(2) || column == "customer" && !d.oneIn(3)):
			c.fields[column] = d.value(column)
		}
	}
	return c
}

func (d dice) changes(m *model) []change {
	changes := make([]change, oneOf(d, 1, 1, 1, 2, 2, 3))
	for i := range changes {
		if changes[i] = d.change(m); i > 0 && d.oneIn(2) && changes[i].op != "delete" && changes[i-1].op != "delete" {
			changes[i].fields["id"] = changes[i-1].fields["id"]
		}
	}
	return changes
}

func (d dice) lifetime() expiry.Lifetime {
	return oneOf(d, expiry.Lifetime{}, expiry.Lifetime{}, expiry.Keep(), expiry.Keep(), expiry.After(d.hours(3)), expiry.After(d.hours(9)), expiry.After(d.hours(20)), expiry.Never())
}

func (d dice) policy() expiry.PerCustomer {
	return expiry.PerCustomer{Default: expiry.After(d.hours(8)), Customers: map[string]expiry.Lifetime{
		"short": expiry.After(d.hours(3)), "long": expiry.After(d.hours(30)), "held": oneOf(d, expiry.Hold(), expiry.After(time.Hour)),
	}}
}

// A lookup is a key read.
type lookup struct {
	table   string
	keys    spanner.KeySet
	columns []string
	options spanner.ReadOptions
}

var oracleIndexes = []struct {
	name         string
	key, columns []string
}{
	{"users_by_email", []string{"email"}, []string{"id", "email"}},
	{"users_by_nick", []string{"team", "nick"}, []string{"id", "team", "nick", "expires"}},
	{"users_by_note", []string{"note", "team"}, []string{"id", "note", "team"}},
}

func (d dice) lookup() lookup {
	t := d.table()
	l, key := lookup{table: t.name, columns: t.all()}, t.key
	if t.name == "users" && !d.oneIn(3) {
		index := oneOf(d, oracleIndexes...)
		l.options.Index, key, l.columns = index.name, index.key, slices.Clone(index.columns)
	}
	d.Shuffle(len(l.columns), func(i, j int) { l.columns[i], l.columns[j] = l.columns[j], l.columns[i] })
	l.columns = l.columns[:1+d.IntN(len(l.columns))]
	l.options.Limit = oneOf(d, 0, 0, 0, 1, 2)
	parts := func(n int) spanner.Key {
		k := make(spanner.Key, n)
		for i := range k {
			if k[i] = d.value(key[i]); l.options.Index == "users_by_note" && d.oneIn(3) {
				k[i] = spanner.NullString{}
			}
		}
		return k
	}
	var sets []spanner.KeySet
	for range d.IntN(6) {
		switch d.IntN(4) {
		case 0:
			sets = append(sets, parts(1).AsPrefix())
		case 1:
			// The emulator takes only bounds that differ in their last part.
			start := parts(1 + d.IntN(len(key)))
			end := append(slices.Clone(start[:len(start)-1]), parts(len(start))[len(start)-1])
			kind := oneOf(d, spanner.ClosedOpen, spanner.ClosedClosed, spanner.OpenClosed, spanner.OpenOpen)
			sets = append(sets, spanner.KeyRange{Start: start, End: end[:len(end)-d.IntN(2)], Kind: kind})
		default:
			sets = append(sets, parts(len(key)))
		}
	}
	if l.keys = spanner.KeySets(sets...); d.oneIn(4) {
		l.keys = spanner.AllKeys()
	}
	return l
}

// lookupOf reads the row that a write is about to meet.
func lookupOf(c change) lookup {
	var key spanner.Key
	for _, column := range c.table.key {
		key = append(key, c.fields[column])
	}
	return lookup{table: c.table.name, keys: key, columns: c.table.all()}
}

type keyReader interface {
	ReadWithOptions(ctx context.Context, table string, keys spanner.KeySet, columns []string, opts *spanner.ReadOptions) *spanner.RowIterator
}

// answer returns the rows, and then the names and types of the columns.
func (l lookup) answer(ctx context.Context, r keyReader) ([]string, error) {
	it := r.ReadWithOptions(ctx, l.table, l.keys, l.columns, &l.options)
	rows, err := rowTexts(it)
	for _, f := range it.Metadata.GetRowType().GetFields() {
		rows = append(rows, fmt.Sprint(f.GetName(), ":", f.GetType().GetCode()))
	}
	return rows, err
}
