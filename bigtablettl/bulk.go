package bigtablettl

import (
	"context"
	"slices"

	"cloud.google.com/go/bigtable"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btrow"
)

// ApplyBulk changes many rows, as the client's ApplyBulk does. An entry that is
// refused fails alone: its error is at its index, and the others are applied.
// The errors are nil if no entry failed.
func (t *Table) ApplyBulk(ctx context.Context, rowKeys []string, muts []*bigtable.Mutation, opts ...bigtable.ApplyOption) ([]error, error) {
	if len(rowKeys) != len(muts) {
		return nil, status.Errorf(codes.InvalidArgument, "cloudttl: mismatched rowKeys and mutation array lengths: %d, %d", len(rowKeys), len(muts))
	}
	if slices.ContainsFunc(muts, func(m *bigtable.Mutation) bool { return m != nil && btclient.Open(m).IsConditional }) {
		return nil, status.Error(codes.InvalidArgument, "cloudttl: conditional mutations cannot be applied in bulk")
	}
	b := bulk{call: t.begin(ctx), keys: rowKeys, ready: make([]*bigtable.Mutation, len(muts))}
	b.prepare(ctx, muts)
	if err := b.planWaiting(ctx); err != nil {
		return nil, err
	}
	return b.send(ctx, opts)
}

// A bulk is one ApplyBulk call.
type bulk struct {
	call
	keys  []string
	ready []*bigtable.Mutation // by entry; nil for one that is not to be sent
	errs  []error              // by entry; nil while every entry is ready
	batch btrow.Batch
	// waiting are the entries that need their row read.
	waiting waiting
	// merged maps an entry that was sent to those whose operations went with it.
	merged map[int][]int
	// wrote is set once something may have been written outside the bulk request.
	wrote bool
}

// prepare makes the blind entries ready, and sets the others aside.
func (b *bulk) prepare(ctx context.Context, muts []*bigtable.Mutation) {
	var ops []btrow.Op
	s := stamper{call: &b.call}
	for i, m := range muts {
		err := errNilMutation
		if m != nil {
			ops, err = s.resolve(ctx, ops, b.keys[i], btclient.Open(m).Ops)
		}
		if err == nil && btrow.Blind(ops) {
			if b.ready[i], err = b.batch.Build(ops, len(muts)-i-1); err == nil {
				continue
			}
		}
		if b.errs == nil {
			b.errs = make([]error, len(muts))
		}
		if b.errs[i] = err; err == nil {
			b.waiting.add(b.keys[i], i, ops, len(muts)-i)
		}
	}
}

// send sends the entries that are ready, and puts all errors in their places.
func (b *bulk) send(ctx context.Context, opts []bigtable.ApplyOption) ([]error, error) {
	if !slices.Contains(b.ready, nil) {
		return b.bare.ApplyBulk(ctx, b.keys, b.ready, opts...)
	}
	var (
		indexes []int
		keys    []string
		muts    []*bigtable.Mutation
	)
	for i, m := range b.ready {
		if m != nil {
			indexes, keys, muts = append(indexes, i), append(keys, b.keys[i]), append(muts, m)
		}
	}
	if len(muts) > 0 {
		errs, err := b.bare.ApplyBulk(ctx, keys, muts, opts...)
		if err != nil && !b.wrote {
			return nil, err
		}
		for n, i := range indexes {
			if b.errs[i] = err; errs != nil {
				b.errs[i] = errs[n]
			}
			for _, follower := range b.merged[i] {
				b.errs[follower] = b.errs[i]
			}
		}
	}
	failed := false
	for _, err := range b.errs {
		failed = b.refused(ctx, err) != nil || failed
	}
	if !failed {
		return nil, nil
	}
	return b.errs, nil
}
