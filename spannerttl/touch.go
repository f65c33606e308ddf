package spannerttl

import (
	"context"
	"errors"
	"slices"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

// Inspect returns when a row expires: the earliest of its own expiry and those of
// the rows that it would be cascade-deleted with. The write time is known where
// the table has a Sidecar. A row that is absent or expired is
// [expiry.ErrNotFound]; [expiry.IncludeExpired] shows one that is still stored.
func (c *Client) Inspect(ctx context.Context, table string, key spanner.Key) (expiry.Info, error) {
	d := &directive{life: true}
	life, err := readLife(context.WithValue(ctx, directiveKey{}, d), c.Single(), table, key)
	if err == nil && life.Expired(d.now) && !expiry.ScopeOf(ctx, table).IncludeExpired {
		return expiry.Info{}, errNoRow(table)
	}
	return life.Info, err
}

// Touch gives a live row of a configured table a new lifetime, counted from now,
// and changes nothing else. With the zero Lifetime the context or the policy
// decides, as for a write. The options judge the row's own expiry, and not its
// ancestors'; when one declines, Touch returns nil after a single read. A row
// that is absent or expired is [expiry.ErrNotFound].
func (c *Client) Touch(ctx context.Context, table string, key spanner.Key, l expiry.Lifetime, opts ...expiry.TouchOption) (err error) {
	ctx, span := c.m.rec.Start(ctx, table, telemetry.Touch)
	defer func() { span.End(err) }()
	t := touch{m: c.m, ctx: ctx, table: table, key: key, lifetime: l, opts: opts}
	own := context.WithValue(ctx, directiveKey{}, &directive{life: true})
	if len(opts) > 0 {
		if write, err := t.plan(own, c.Single()); err != nil || write == nil {
			return err
		}
	}
	_, err = c.ReadWriteTransaction(own, func(own context.Context, tx *spanner.ReadWriteTransaction) error {
		write, err := t.plan(own, tx)
		if err != nil || write == nil {
			return err
		}
		m, err := write()
		if err != nil {
			return err
		}
		return tx.BufferWrite([]*spanner.Mutation{m})
	})
	return err
}

type touch struct {
	m        *middleware
	ctx      context.Context // the caller's, for the policy
	table    string
	key      spanner.Key
	lifetime expiry.Lifetime
	opts     []expiry.TouchOption
}

// plan reads the row, and returns what makes its update, or nil for no change.
func (t *touch) plan(own context.Context, r rowReader) (func() (*spanner.Mutation, error), error) {
	life, err := readLife(own, r, t.table, t.key)
	d := directiveOf(own)
	switch {
	case d.table != nil && d.table.Err == nil && d.table.ConfigName == "":
		return nil, t.m.rec.Refused(t.ctx, d.table.Name, refusal.Errorf("%w: table %s is never stamped; add it to Config.Tables to Touch its rows", expiry.ErrUnsupported, d.table.Name))
	case err != nil:
		return nil, err
	case life.Expired(d.now):
		return nil, errNoRow(t.table)
	}
	s := t.m.stamper(t.ctx, d.table, d.now)
	choice, err := s.chooseWith(life.Customer, t.lifetime)
	if err != nil || choice.Keep {
		return nil, t.m.rec.Refused(t.ctx, d.table.Name, err)
	}
	next, err := choice.Expiry(d.now, d.now)
	if err != nil || !expiry.ShouldTouch(d.now, life.Own, next, t.opts...) {
		return nil, t.m.rec.Refused(t.ctx, d.table.Name, s.refuse(err))
	}
	return func() (*spanner.Mutation, error) {
		stamp, err := s.stored(life.Customer, choice)
		if err != nil {
			return nil, err
		}
		return spanner.WrapMutation(spannerplan.Update.Mutation(&spannerpb.Mutation_Write{
			Table:   d.table.Name,
			Columns: append(spannerschema.ColumnNames(spannerschema.KeyColumns(d.table.Key)), d.table.Policy.Column.Name),
			Values:  []*structpb.ListValue{{Values: append(slices.Clip(d.key), stamp)}},
		}))
	}, nil
}

type rowReader interface {
	ReadRow(ctx context.Context, table string, key spanner.Key, columns []string) (*spanner.Row, error)
}

// readLife needs a context with a life directive: the middleware picks the columns.
func readLife(ctx context.Context, r rowReader, table string, key spanner.Key) (spannerplan.Life, error) {
	row, err := r.ReadRow(ctx, table, key, nil)
	if errors.Is(err, spanner.ErrRowNotFound) {
		err = errNoRow(table)
	}
	if err != nil {
		return spannerplan.Life{}, err
	}
	values := make([]*structpb.Value, row.Size())
	for i := range values {
		values[i] = row.ColumnValue(i)
	}
	return spannerplan.LifeOf(directiveOf(ctx).table, values), nil
}

func errNoRow(table string) error {
	return refusal.Errorf("%w: the row of table %s is absent or expired", expiry.ErrNotFound, table)
}
