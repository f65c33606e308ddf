package bigtablettl

import (
	"context"
	"fmt"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btrow"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

var errNoLiveCell = fmt.Errorf("%w: the column has no live cell", expiry.ErrNotFound)

// Touch gives a column's newest version another lifetime, counted from now.
// The zero Lifetime takes the context's or the policy's, and a hold outranks l.
// It changes no value or write time, and never undoes a concurrent write or
// delete. It returns nil if an option declines, and [expiry.ErrNotFound] if the
// column has no live cell. It needs single-cluster routing.
func (t *Table) Touch(ctx context.Context, row, family, column string, l expiry.Lifetime, opts ...expiry.TouchOption) error {
	c := t.begin(ctx)
	f := c.family(family)
	if !f.IsManaged() {
		return t.refused(ctx, f.refuse(fmt.Errorf("%w: it is not configured, so its cells have no lifetime to change; add it to Config.Families", expiry.ErrUnsupported)))
	}
	if f.broken != nil {
		return t.refused(ctx, f.broken)
	}
	var needs btrow.Needs
	if f.Versions == btformat.KeepLatest {
		needs.Newest(&f.Family, column, true)
	} else {
		needs.Whole(&f.Family, column)
	}
	s := stamper{call: &c, key: row}
	edit := c.edit(row, telemetry.Touch, &needs, func(r *btrow.Row) error {
		col := r.Column(&f.Family, column)
		newest, ok := col.Newest()
		if !ok {
			return f.refuse(errNoLiveCell)
		}
		return s.touch(ctx, col, []btrow.Version{newest}, l, opts)
	})
	edit.Idempotent = true
	return t.refused(ctx, t.run(ctx, edit))
}

// TouchRow is [Table.Touch] for every live version in a row's configured
// families, atomically. The options judge each version by itself.
func (t *Table) TouchRow(ctx context.Context, row string, l expiry.Lifetime, opts ...expiry.TouchOption) error {
	c := t.begin(ctx)
	if c.managed == (btfilter.Set{}) {
		return t.refused(ctx, refusal.Errorf("%w: no family is configured, so no cell has a lifetime to change; set Config.Families", expiry.ErrUnsupported))
	}
	if err := c.check(c.managed); err != nil {
		return t.refused(ctx, err)
	}
	s := stamper{call: &c, key: row}
	edit := c.edit(row, telemetry.Touch, new(btrow.Needs), func(r *btrow.Row) error {
		found := false
		for _, col := range r.Columns() {
			if versions := col.Movable(); len(versions) > 0 {
				found = true
				if err := s.touch(ctx, col, versions, l, opts); err != nil {
					return err
				}
			}
		}
		if !found {
			return refusal.Errorf("%w: the row has no live cell in a configured family", expiry.ErrNotFound)
		}
		return nil
	})
	managed := c.onlyManaged()
	edit.Read, edit.Idempotent = btfilter.Chain(c.live(managed), managed), true
	return t.refused(ctx, t.run(ctx, edit))
}

// touch plans the new lifetime of some of a column's versions.
func (s *stamper) touch(ctx context.Context, col *btrow.Column, versions []btrow.Version, l expiry.Lifetime, opts []expiry.TouchOption) error {
	f := s.family(col.Family.Name)
	choice, err := s.choose(ctx, f, col.Qualifier, l)
	if err != nil {
		return f.refuse(err)
	}
	if choice.Keep {
		return nil
	}
	var moves []btrow.Move
	for _, v := range versions {
		to, err := s.stored(f, choice, s.now, v.Written)
		if err != nil {
			return f.refuse(err)
		}
		if expiry.ShouldTouch(s.now, f.Expiry(v.Stored), f.Expiry(to), opts...) {
			moves = append(moves, btrow.Move{From: v, To: to, ByCaller: choice.Source.ByCaller()})
		}
	}
	return col.Move(moves)
}
