package spannerjobs

import (
	"context"
	"slices"
	"time"

	"cloud.google.com/go/spanner"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// inherit gives rows the expiry of their ancestors, where that is earlier.
func (t *table) inherit(ctx context.Context, from source, rows []row, now time.Time) error {
	for _, parent := range t.parents {
		err := parent.join(ctx, from, rows, func(found []row, of [][]int) error {
			if err := parent.inherit(ctx, from, found, now); err != nil {
				return err
			}
			for i := range found {
				for _, child := range of[i] {
					rows[child].descendFrom(parent.table, &found[i], now)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *row) descendFrom(t *table, parent *row, now time.Time) {
	if expiry.Compare(parent.expires, r.expires) < 0 {
		if r.expires, r.ancestor = parent.expires, parent.ancestor; r.ancestor == nil {
			r.ancestor = t
		}
	}
	if r.unheld == nil {
		if r.unheld = parent.unheld; !parent.item.Expires.IsZero() && !parent.item.Policy.IsHold() {
			r.unheld = t
		}
	}
	switch {
	case parent.expired(now) && parent.item.Protected():
		r.above = parent.item.Today
	case parent.above.Protected():
		r.above = parent.above
	}
}

// below returns, for each row, the hold or lack of a name that protects a row
// which would be deleted with it. That is the zero value where there is none.
func (t *table) below(ctx context.Context, from source, rows []row) ([]judge.Today, error) {
	if t.unseenHold != nil && len(rows) > 0 {
		return nil, t.unseenHold
	}
	protected := make([]judge.Today, len(rows))
	for _, child := range t.children {
		err := child.join(ctx, from, rows, func(found []row, of [][]int) error {
			deeper, err := child.below(ctx, from, found)
			for i, today := range deeper {
				today = spannerschema.Firmer(today, found[i].item.Today)
				for _, parent := range of[i] {
					protected[parent] = spannerschema.Firmer(protected[parent], today)
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return protected, nil
}

// join reads the relative's rows that are linked to the given ones, and hands them
// to visit a chunk at a time. of[i] lists the given rows that found[i] is linked to.
func (rel relative) join(ctx context.Context, from source, rows []row, visit func(found []row, of [][]int) error) error {
	linked := map[string][]int{}
	var tuples [][]*structpb.Value
	for i := range rows {
		tuple := rows[i].pick(rel.mine)
		if !rel.interleaved && slices.ContainsFunc(tuple, spannerplan.IsNull) {
			continue
		}
		id := identity(tuple)
		if linked[id] = append(linked[id], i); len(linked[id]) == 1 {
			tuples = append(tuples, tuple)
		}
	}
	if len(tuples) == 0 {
		return nil
	}
	var found []row
	var of [][]int
	flush := func() error {
		defer func() { found, of = nil, nil }()
		if err := rel.ask(ctx, found); err != nil {
			return err
		}
		return visit(found, of)
	}
	err := rel.find(ctx, from(), rel.theirs, tuples).Do(func(stored *spanner.Row) error {
		var r row
		rel.decode(stored, &r)
		if given := linked[identity(r.pick(rel.theirs))]; given != nil {
			found, of = append(found, r), append(of, given)
		}
		if len(found) < chunkRows {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

func (r *row) pick(places []int) []*structpb.Value {
	tuple := make([]*structpb.Value, len(places))
	for i, place := range places {
		tuple[i] = r.values[place]
	}
	return tuple
}
