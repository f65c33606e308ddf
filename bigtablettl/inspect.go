package bigtablettl

import (
	"context"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btrow"
)

// Inspect returns when a column's newest version was written and when it
// expires. If the column has no live cell the error is [expiry.ErrNotFound].
func (t *Table) Inspect(ctx context.Context, row, family, column string) (expiry.Info, error) {
	c := t.begin(ctx)
	f := c.family(family)
	if c.scope.IncludeExpired {
		c.now = time.Unix(-1, 0) // when all was live
	} else if f.broken != nil {
		return expiry.Info{}, t.refused(ctx, f.broken)
	}
	var needs btrow.Needs
	needs.Newest(&f.Family, column, false)
	found, err := t.bare.ReadRow(ctx, row, bigtable.RowFilter(btclient.Filter(needs.Filter(c.now))))
	if err != nil {
		return expiry.Info{}, err
	}
	v, ok := btrow.Load(found, c.now, c.format).Column(&f.Family, column).Newest()
	if !ok {
		return expiry.Info{}, f.refuse(errNoLiveCell)
	}
	return f.Info(v.Stored, v.Written, v.Recorded), nil
}

// A Cell is a read item, with when it was written and when it expires. In a
// family that is not configured, Expires is the latest that its GC rule allows:
// a rule on versions may take the cell sooner.
type Cell struct {
	bigtable.ReadItem
	expiry.Info
}

// A Row is a [bigtable.Row] of cells: a map from family to its cells.
type Row map[string][]Cell

// Key returns the row's key.
func (r Row) Key() string {
	for _, cells := range r {
		return cells[0].Row
	}
	return ""
}

// InspectRows is [Table.ReadRows] with each cell's expiry, at no further RPC.
// For one row, give it bigtable.SingleRow.
func (t *Table) InspectRows(ctx context.Context, rows bigtable.RowSet, f func(Row) bool, opts ...bigtable.ReadOption) error {
	r, err := t.beginRead(ctx, opts, true)
	if err != nil {
		return err
	}
	return t.scan(ctx, rows, r.opts, func(found bigtable.Row) (kept, more bool) {
		row := make(Row, len(found))
		for _, cell := range r.cells(found) {
			family := r.family(cell.Family())
			info := family.Info(cell.Stored, cell.Timestamp, cell.Recorded)
			if family.Sidecar && !r.join {
				info.Written = time.Time{} // the sidecars were not read
			}
			row[family.Name] = append(row[family.Name], Cell{cell.ReadItem, info})
		}
		return len(row) > 0, len(row) == 0 || f(row)
	})
}
