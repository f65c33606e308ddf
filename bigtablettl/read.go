package bigtablettl

import (
	"context"
	"math"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

// ReadRow reads a row's live cells, as the client's ReadRow would had the
// expired ones been deleted. A row with none is nil.
//
// In a family with a sidecar, items and filters speak write time. In another
// configured family an item's timestamp is the stored one, and a filter on
// timestamps needs [StoredTime].
func (t *Table) ReadRow(ctx context.Context, row string, opts ...bigtable.ReadOption) (bigtable.Row, error) {
	r, err := t.beginRead(ctx, opts, false)
	if err != nil {
		return nil, err
	}
	found, err := t.bare.ReadRow(ctx, row, r.opts.Rest...)
	if err != nil || r.final() {
		return found, err
	}
	return r.row(found), nil
}

// ReadRows calls f for each row that has live cells, as [Table.ReadRow] reads
// them. Expired cells and rows count toward no limit.
func (t *Table) ReadRows(ctx context.Context, rows bigtable.RowSet, f func(bigtable.Row) bool, opts ...bigtable.ReadOption) error {
	r, err := t.beginRead(ctx, opts, true)
	if err != nil {
		return err
	}
	if r.final() {
		return t.bare.ReadRows(ctx, rows, f, r.opts.Rest...)
	}
	restorer := r.restorer // so that only this path puts one on the heap
	return t.scan(ctx, rows, r.opts, func(row bigtable.Row) (kept, more bool) {
		row = restorer.row(row)
		return row != nil, row == nil || f(row)
	})
}

// A read is a planned read. Its options end with the server's filter.
type read struct {
	restorer
	opts btclient.ReadOptions
}

func (t *Table) beginRead(ctx context.Context, opts []bigtable.ReadOption, scan bool) (read, error) {
	c := t.begin(ctx)
	parsed := btclient.ParseReadOptions(opts)
	plan, err := c.planRead(parsed.Filter, scan)
	if plan.server != nil {
		parsed.Rest = append(parsed.Rest, bigtable.RowFilter(btclient.Filter(plan.server)))
	}
	return read{restorer{schema: c.schema, readPlan: plan, includeExpired: c.scope.IncludeExpired}, parsed}, t.refused(ctx, err)
}

// scan reads rows of which visit may drop some. The server's row limit counts
// those too, so where it ends the read early, scan reads on from there.
func (t *Table) scan(ctx context.Context, rows bigtable.RowSet, opts btclient.ReadOptions, visit func(bigtable.Row) (kept, more bool)) error {
	var delivered int64
	for limit, page := opts.Limit, opts.Rest; ; {
		var (
			seen int64
			last string
			more = true
		)
		err := t.bare.ReadRows(ctx, rows, func(row bigtable.Row) bool {
			if seen++; seen == limit {
				last = row.Key()
			}
			var kept bool
			if kept, more = visit(row); kept {
				delivered++
			}
			// A page that is full ends by itself, which lets its statistics through.
			return more && (delivered != opts.Limit || opts.Limit == 0 || seen == limit)
		}, page...)
		if err != nil || !more || limit == 0 || seen < limit || delivered == opts.Limit {
			return err
		}
		t.telemetry.ExtraRPC(ctx, t.name, telemetry.Read)
		limit = min(limit, math.MaxInt64/4) * 4
		rows, page = btclient.Resume(rows, last, opts.Reversed), append(opts.Rest, bigtable.LimitRows(limit))
	}
}
