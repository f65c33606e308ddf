package bigtablettl

import (
	"context"

	"cloud.google.com/go/bigtable"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btrow"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

// applyIf applies a conditional mutation, in the cheapest way that is atomic.
func (c call) applyIf(ctx context.Context, key string, m *btclient.Mutation, opts []bigtable.ApplyOption) error {
	p, err := c.planPredicate(btclient.Proto(m.Cond))
	if err != nil {
		return err
	}
	yes, err := c.resolveBranch(ctx, key, m.MTrue)
	if err != nil {
		return err
	}
	no, err := c.resolveBranch(ctx, key, m.MFalse)
	if err != nil {
		return err
	}
	var matched bool
	switch {
	case p.local != nil:
		matched, err = c.judgeHere(ctx, key, p, yes, no)
	case btrow.Blind(yes) && btrow.Blind(no):
		matched, err = c.sendBoth(ctx, key, p.server, yes, no)
	default:
		matched, err = c.tryEach(ctx, key, p.server, yes, no)
	}
	if err == nil {
		btclient.ReportMatch(opts, matched)
	}
	return err
}

func (c *call) resolveBranch(ctx context.Context, key string, m *bigtable.Mutation) ([]btrow.Op, error) {
	if m == nil {
		return nil, nil
	}
	if btclient.Open(m).IsConditional {
		return nil, status.Error(codes.InvalidArgument, "cloudttl: conditional mutations cannot be nested")
	}
	s := stamper{call: c}
	return s.resolve(ctx, nil, key, btclient.Open(m).Ops)
}

// sendBoth is the usual case: one conditional write.
func (c *call) sendBoth(ctx context.Context, key string, predicate btfilter.Filter, yes, no []btrow.Op) (bool, error) {
	var batch btrow.Batch
	ifMatched, err := batch.Build(yes, min(len(no), 1))
	if err != nil {
		return false, err
	}
	otherwise, err := batch.Build(no, 0)
	if err != nil {
		return false, err
	}
	return c.editor.Check(ctx, key, predicate, ifMatched, otherwise)
}

// tryEach is for branches that depend on the row. The one predicate of a
// request cannot both pick a branch and guard it, so each branch is sent alone,
// guarded by its own outcome, until one holds.
func (c *call) tryEach(ctx context.Context, key string, predicate btfilter.Filter, yes, no []btrow.Op) (matched bool, err error) {
	var refused error // counts only if its branch is taken
	branch := func(ops []btrow.Op) *btrow.Edit {
		var needs btrow.Needs
		needs.Ops(ops)
		return c.edit(key, telemetry.Conditional, &needs, func(row *btrow.Row) error {
			refused = row.Apply(ops)
			return nil
		})
	}
	edits := [2]*btrow.Edit{branch(yes), branch(no)}
	edits[0].When, edits[1].Unless = predicate, predicate
	if len(yes) == 0 {
		edits[0], edits[1] = edits[1], edits[0]
	}
	ctx, span := c.telemetry.Start(ctx, c.name, telemetry.Conditional)
	defer func() { span.End(err) }()
	err = c.editor.Repeat(ctx, edits[0], func() (bool, error) {
		for _, edit := range edits {
			if made, err := c.editor.Try(ctx, edit); err != nil {
				return false, err
			} else if made {
				matched = edit.When != nil
				return true, refused
			}
		}
		return false, nil
	})
	return matched, err
}

// judgeHere is for a predicate that speaks write time. It is judged on a read
// of its columns, and the branch is guarded by those being unchanged.
func (c *call) judgeHere(ctx context.Context, key string, p predicate, yes, no []btrow.Op) (matched bool, err error) {
	var needs btrow.Needs
	needs.Ops(yes)
	needs.Ops(no)
	for _, f := range p.families {
		for _, qualifier := range p.qualifiers {
			needs.Whole(f, qualifier)
		}
	}
	err = c.run(ctx, c.edit(key, telemetry.Conditional, &needs, func(row *btrow.Row) error {
		var cells []btfilter.Cell
		for _, f := range p.families {
			for _, qualifier := range p.qualifiers {
				column := row.Column(f, qualifier)
				column.RelyOnAll()
				for _, v := range column.Versions() {
					cells = append(cells, btfilter.Cell{ReadItem: c.item(key, column, v)})
				}
			}
		}
		btfilter.Sort(cells)
		if matched = len(p.local(cells)) > 0; matched {
			return row.Apply(yes)
		}
		return row.Apply(no)
	}))
	return matched, err
}

// item returns a version as a read would.
func (c *call) item(key string, column *btrow.Column, v btrow.Version) bigtable.ReadItem {
	item := bigtable.ReadItem{Row: key, Column: column.Family.Name + ":" + column.Qualifier, Timestamp: v.Written, Value: v.Value}
	if c.storedTime {
		item.Timestamp = v.Stored
	}
	return item
}
