package bigtablettl

import (
	"context"
	"slices"
	"sync"

	"cloud.google.com/go/bigtable"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btrow"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

var errNilMutation = status.Error(codes.InvalidArgument, "cloudttl: the mutation is nil")

// Apply changes a row atomically, as the client's Apply does.
//
// In a configured family the timestamp given to Set is the write time, or
// ServerTime for now, or a result of [Expires]. A condition sees only live cells.
func (t *Table) Apply(ctx context.Context, row string, m *bigtable.Mutation, opts ...bigtable.ApplyOption) error {
	if m == nil {
		return errNilMutation
	}
	c := t.begin(ctx)
	if inside := btclient.Open(m); inside.IsConditional {
		return t.refused(ctx, c.applyIf(ctx, row, inside, opts))
	}
	blind, ops, err := c.rewrite(ctx, row, m)
	switch {
	case blind != nil:
		return t.bare.Apply(ctx, row, blind, opts...)
	case err == nil:
		err = c.applyAfterRead(ctx, row, ops)
	}
	return t.refused(ctx, err)
}

// scratch holds lists of operations, which are large, between calls.
var scratch = sync.Pool{New: func() any { return new([]btrow.Op) }}

// rewrite returns m as it is to be sent or, if that depends on the row, its operations.
func (c *call) rewrite(ctx context.Context, key string, m *bigtable.Mutation) (*bigtable.Mutation, []btrow.Op, error) {
	room, s := scratch.Get().(*[]btrow.Op), stamper{call: c}
	ops, err := s.resolve(ctx, *room, key, btclient.Open(m).Ops)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		clear(ops)
		*room = ops
		scratch.Put(room)
	}()
	if !btrow.Blind(ops) {
		return nil, slices.Clone(ops), nil
	}
	var batch btrow.Batch
	m, err = batch.Build(ops, 0)
	return m, nil, err
}

func (c call) applyAfterRead(ctx context.Context, key string, ops []btrow.Op) error {
	var needs btrow.Needs
	needs.Ops(ops)
	edit := c.edit(key, purposeOf(ops), &needs, func(row *btrow.Row) error { return row.Apply(ops) })
	edit.Optional, edit.Idempotent = !btrow.NeedsGuard(ops), btrow.Idempotent(ops)
	return c.run(ctx, edit)
}

// run makes an edit, under a span of its own.
func (t *Table) run(ctx context.Context, edit *btrow.Edit) error {
	ctx, span := t.telemetry.Start(ctx, t.name, edit.Purpose)
	err := t.editor.Run(ctx, edit)
	span.End(err)
	return err
}

// purposeOf names the reason why ops are not blind.
func purposeOf(ops []btrow.Op) telemetry.Op {
	for i := range ops {
		switch {
		case ops[i].Keep:
			return telemetry.Keep
		case ops[i].Kind == btrow.DeleteWritten:
			return telemetry.DeleteRange
		}
	}
	return telemetry.KeepAll
}
