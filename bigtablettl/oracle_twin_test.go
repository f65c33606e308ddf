package bigtablettl_test

import (
	"cmp"
	"context"
	"slices"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
)

// A twin is a bare table from which expired cells are really deleted. Its cells
// have the timestamps that the wrapper should show. A ledger, which shares no
// code with the wrapper, remembers when each is to go.
type twin struct {
	table    *bigtable.Table
	families families
	ledger   map[place][]version
}

type place struct{ row, family, qualifier string }

// A version's times are Unix milliseconds.
type version struct{ written, expires int64 }

const (
	neverMillis = 365_250 * 24 * 3600 * 1000
	plainMaxAge = 10 * time.Minute // of family "p"; "q" has no rule
)

func (v version) never() bool { return v.expires > neverMillis }

func (v version) expiry() time.Time {
	if v.never() {
		return time.Time{}
	}
	return time.UnixMilli(v.expires)
}

// shown returns the timestamp that a reader sees.
func (w *twin) shown(p place, v version) bigtable.Timestamp {
	f, configured := w.families[p.family]
	if configured && !f.Sidecar {
		return bigtable.Timestamp(v.expires-f.MaxAge.Milliseconds()) * 1000
	}
	return bigtable.Timestamp(v.written) * 1000
}

// newestFirst returns a copy of a column's versions.
func (w *twin) newestFirst(p place) []version {
	return slices.SortedFunc(slices.Values(w.ledger[p]), func(a, b version) int { return cmp.Compare(w.shown(p, b), w.shown(p, a)) })
}

func (w *twin) add(ctx context.Context, p place, v version, value []byte) error {
	w.ledger[p] = append(w.ledger[p], v)
	m := bigtable.NewMutation()
	m.Set(p.family, p.qualifier, w.shown(p, v), value)
	return w.table.Apply(ctx, p.row, m)
}

func (w *twin) remove(ctx context.Context, p place, gone func(version) bool) error {
	m, some := bigtable.NewMutation(), false
	w.ledger[p] = slices.DeleteFunc(w.ledger[p], func(v version) bool {
		if gone(v) {
			m.DeleteTimestampRange(p.family, p.qualifier, w.shown(p, v), w.shown(p, v)+1000)
			some = true
		}
		return gone(v)
	})
	if !some {
		return nil
	}
	return w.table.Apply(ctx, p.row, m)
}

func (w *twin) removeWhere(ctx context.Context, gone func(place, version) bool) error {
	for p := range w.ledger {
		if err := w.remove(ctx, p, func(v version) bool { return gone(p, v) }); err != nil {
			return err
		}
	}
	return nil
}

func (w *twin) value(ctx context.Context, p place, v version) ([]byte, error) {
	row, err := w.table.ReadRow(ctx, p.row, bigtable.RowFilter(bigtable.ChainFilters(
		bigtable.ColumnRangeFilter(p.family, p.qualifier, p.qualifier+"\x00"),
		bigtable.TimestampRangeFilterMicros(w.shown(p, v), w.shown(p, v)+1000))))
	if err != nil {
		return nil, err
	}
	return row[p.family][0].Value, nil
}

// free returns the nearest expiry at or before the given one that no version has.
func (w *twin) free(p place, expires int64) int64 {
	for slices.ContainsFunc(w.ledger[p], func(v version) bool { return v.expires == expires }) {
		expires--
	}
	return expires
}

func expiryOf(l expiry.Lifetime, from, written int64) int64 {
	if d, ok := l.Duration(); ok {
		return from + d.Milliseconds()
	}
	if t, ok := l.Time(); ok {
		return t.UnixMilli()
	}
	return written + neverMillis
}

// write stores a value. With keep, l is for a column that has nothing.
func (w *twin) write(ctx context.Context, p place, written int64, l expiry.Lifetime, keep bool, value []byte) error {
	v := version{written, expiryOf(l, written, written)}
	versions := w.families[p.family].Versions
	if keep && len(w.ledger[p]) > 0 {
		newest := w.newestFirst(p)[0]
		if v.expires = newest.expires; versions == bigtablettl.KeepAll && newest.never() {
			v.expires = written + neverMillis
		}
	}
	err := w.remove(ctx, p, func(old version) bool {
		return versions == bigtablettl.KeepLatest || versions == bigtablettl.KeepPerExpiry && old.expires == v.expires ||
			versions != bigtablettl.KeepPerExpiry && old.written == written
	})
	if versions == bigtablettl.KeepAll {
		// Which of two versions with one expiry moves is not promised, and no reader here looks that closely.
		v.expires = w.free(p, v.expires)
	}
	return cmp.Or(err, w.add(ctx, p, v, value))
}

// touch gives versions a lifetime, where decide agrees.
func (w *twin) touch(ctx context.Context, p place, versions []version, now int64, l expiry.Lifetime, decide func(current, next version) bool) error {
	var moved []version
	var values [][]byte
	for _, v := range versions {
		from := v.written
		if f := w.families[p.family]; !f.Sidecar {
			from = v.expires - f.MaxAge.Milliseconds() // all that is known of it
		}
		next := version{v.written, expiryOf(l, now, from)}
		if next.expiry().Equal(v.expiry()) || !decide(v, next) {
			continue
		}
		value, err := w.value(ctx, p, v)
		if err = cmp.Or(err, w.remove(ctx, p, func(old version) bool { return old == v })); err != nil {
			return err
		}
		moved, values = append(moved, next), append(values, value)
	}
	for i, v := range moved {
		v.expires = w.free(p, v.expires)
		if err := w.add(ctx, p, v, values[i]); err != nil {
			return err
		}
	}
	return nil
}
