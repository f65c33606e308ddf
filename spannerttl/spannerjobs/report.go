package spannerjobs

import (
	"context"

	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/jobs"
)

// Report counts the table's rows, by customer. A row's expiry is the earliest of
// its own and its ancestors'. It reads every column, to add up their sizes.
func (j *Jobs) Report(ctx context.Context, o jobs.Options) (jobs.Result[jobs.Tally], error) {
	t, err := j.openFor(ctx, o)
	if err != nil {
		return jobs.Result[jobs.Tally]{}, err
	}
	o.Execute = false
	return scan[jobs.Tally]{table: t, name: "report", width: wide, visit: t.tally}.run(ctx, o)
}

func (t *table) tally(ctx context.Context, w *jobrun.Worker[span, jobs.Tally], rows []row, clock clock) error {
	now := clock()
	if err := t.inherit(ctx, t.db.latest, rows, now); err != nil {
		return err
	}
	for i := range rows {
		r := &rows[i]
		r.item.Expires = r.expires
		r.item.Count(w.Counts(r.customer), now)
	}
	return nil
}
