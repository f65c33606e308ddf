package synthetic

import (
	"context"
	"time"

	"cloud.google.com/go/bigtable"
)

// RowByRow is what users do without the jobs. It moves every cell by shift or, if
// that is zero, deletes it. It has no guard, so it is not even safe.
func RowByRow(ctx context.Context, table *bigtable.Table, rows int, key func(int) string, shift time.Duration) error {
	for i := range rows {
		row, err := table.ReadRow(ctx, key(i))
		if err != nil {
			return err
		}
		m := bigtable.NewMutation()
		for _, c := range row[Family] {
			qualifier := c.Column[len(Family+":"):]
			if m.DeleteCellsInColumn(Family, qualifier); shift != 0 {
				m.Set(Family, qualifier, c.Timestamp+bigtable.Timestamp(shift.Microseconds()), c.Value)
			}
		}
		if err := table.Apply(ctx, key(i), m); err != nil {
			return err
		}
	}
	return nil
}

// BareScan reads every row, and does nothing with it.
func BareScan(ctx context.Context, table *bigtable.Table) error {
	return table.ReadRows(ctx, bigtable.InfiniteRange(""), func(bigtable.Row) bool { return true })
}
