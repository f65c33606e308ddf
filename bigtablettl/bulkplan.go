package bigtablettl

import (
	"context"
	"errors"
	"slices"

	"cloud.google.com/go/bigtable"
	"golang.org/x/sync/errgroup"

	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btrow"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

const (
	// keyBytesPerRead leaves room for a filter in the 512 KB of a read request.
	keyBytesPerRead = 400 << 10
	// guardedAtOnce is how many conditional writes one bulk call has in flight.
	guardedAtOnce = 32
)

// rowEntries are the entries for one row that depend on what it holds. They
// are planned together and sent as one, because Bigtable may reorder entries.
type rowEntries struct {
	key     string
	entries []entry
	seen    bigtable.Row
}

type entry struct {
	index int
	ops   []btrow.Op
}

func (e entry) needsGuard() bool { return btrow.NeedsGuard(e.ops) }

// waiting is the rows that must be read, in the order of their first entries.
type waiting struct {
	rows  []rowEntries
	byKey map[string]int
	// Room for the rows' first entries, and for the entries' operations.
	entries []entry
	ops     []btrow.Op
}

// add takes a copy of an entry, which is the first of at most left.
func (w *waiting) add(key string, index int, ops []btrow.Op, left int) {
	const opsAtOnce = 1024
	if w.byKey == nil {
		w.rows, w.byKey, w.entries = make([]rowEntries, 0, left), make(map[string]int, left), make([]entry, left)
	}
	if len(w.ops) < len(ops) {
		w.ops = make([]btrow.Op, max(len(ops), min(left*len(ops), opsAtOnce)))
	}
	copied := w.ops[:copy(w.ops, ops)]
	w.ops = w.ops[len(copied):]
	n, ok := w.byKey[key]
	if !ok {
		n = len(w.rows)
		w.byKey[key], w.rows = n, append(w.rows, rowEntries{key: key, entries: w.entries[n : n : n+1]})
	}
	w.rows[n].entries = append(w.rows[n].entries, entry{index, copied})
}

// planWaiting reads the waiting rows. Then it makes their entries ready or,
// where they need a guard, writes them.
func (b *bulk) planWaiting(ctx context.Context) (err error) {
	if len(b.waiting.rows) == 0 {
		return nil
	}
	purpose := purposeOf(b.waiting.rows[0].entries[0].ops)
	ctx, span := b.telemetry.Start(ctx, b.name, purpose)
	defer func() { span.End(err) }()
	if err := b.readWaiting(ctx, purpose); err != nil {
		return err
	}
	var guarded errgroup.Group
	guarded.SetLimit(guardedAtOnce)
	for i := range b.waiting.rows {
		row := &b.waiting.rows[i]
		if slices.ContainsFunc(row.entries, entry.needsGuard) || !b.planUnguarded(row, len(b.waiting.rows)-i-1) {
			b.wrote = true
			guarded.Go(func() error {
				b.writeGuarded(ctx, row, purpose)
				return nil
			})
		}
	}
	return guarded.Wait()
}

func (b *bulk) readWaiting(ctx context.Context, purpose telemetry.Op) error {
	for rest := b.waiting.rows; len(rest) > 0; {
		var needs btrow.Needs
		keys := make(bigtable.RowList, 0, min(len(rest), keyBytesPerRead/16))
		for size := 0; len(rest) > 0 && size < keyBytesPerRead; rest = rest[1:] {
			row := &rest[0]
			row.addNeeds(&needs)
			if row.key != "" { // which the write will fail on, alone
				keys, size = append(keys, row.key), size+len(row.key)+4
			}
		}
		b.telemetry.ExtraRPC(ctx, b.name, purpose)
		err := b.bare.ReadRows(ctx, keys, func(r bigtable.Row) bool {
			b.waiting.rows[b.waiting.byKey[r.Key()]].seen = r
			return true
		}, bigtable.RowFilter(btclient.Filter(needs.Filter(b.now))))
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *rowEntries) addNeeds(needs *btrow.Needs) {
	for _, e := range r.entries {
		needs.Ops(e.ops)
	}
}

func (b *bulk) plan(row *btrow.Row, entries []entry) {
	for _, e := range entries {
		b.errs[e.index] = row.Apply(e.ops)
	}
}

// planUnguarded makes a row's entries ready. It declines if the plan depends on
// stored versions, and a guard can be had. more is how many rows will follow.
func (b *bulk) planUnguarded(r *rowEntries, more int) bool {
	if only := r.entries[0]; r.seen == nil && len(r.entries) == 1 && btrow.BlindWhereEmpty(only.ops) {
		b.ready[only.index], b.errs[only.index] = b.batch.Build(only.ops, more)
		return true
	}
	row := btrow.Load(r.seen, b.now, b.format)
	if b.plan(row, r.entries); row.Crowded && b.editor.Guards() {
		return false
	}
	var planned []int
	for _, e := range r.entries {
		if b.errs[e.index] == nil {
			planned = append(planned, e.index)
		}
	}
	if len(planned) > 0 {
		b.ready[planned[0]], b.errs[planned[0]] = row.Unguarded()
	}
	if len(planned) > 1 {
		if b.merged == nil {
			b.merged = map[int][]int{}
		}
		b.merged[planned[0]] = planned[1:]
	}
	return true
}

func (b *bulk) writeGuarded(ctx context.Context, r *rowEntries, purpose telemetry.Op) {
	var needs btrow.Needs
	r.addNeeds(&needs)
	edit := b.edit(r.key, purpose, &needs, func(row *btrow.Row) error {
		b.plan(row, r.entries)
		return nil
	})
	if edit.Seen = r.seen; r.seen == nil {
		edit.Seen = bigtable.Row{} // it was read, and nothing was found
	}
	edit.Optional = !slices.ContainsFunc(r.entries, entry.needsGuard)
	edit.Idempotent = !slices.ContainsFunc(r.entries, func(e entry) bool { return !btrow.Idempotent(e.ops) })
	err := b.editor.Run(ctx, edit)
	for _, e := range r.entries {
		if b.errs[e.index] == nil {
			b.errs[e.index] = err
		}
	}
	if errors.Is(err, btrow.ErrRouting) {
		// The row's other entries can do without a guard.
		if r.entries = slices.DeleteFunc(r.entries, entry.needsGuard); len(r.entries) > 0 && !edit.Optional {
			b.writeGuarded(ctx, r, purpose)
		}
	}
}
