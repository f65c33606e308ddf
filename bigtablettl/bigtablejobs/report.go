package bigtablejobs

import (
	"context"

	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/jobs"
)

// Report counts the stored cells, by customer. Bytes are those of qualifiers and
// values. A cell is unstamped if its family has sidecars and it has none.
func (j *Jobs) Report(ctx context.Context, opts jobs.Options) (jobs.Result[jobs.Tally], error) {
	if err := j.validate(opts); err != nil {
		return jobs.Result[jobs.Tally]{}, err
	}
	_, recheck, err := j.watchSchema(ctx)
	if err != nil {
		return jobs.Result[jobs.Tally]{}, err
	}
	opts.Execute = false
	return scan[jobs.Tally]{name: "report", filter: inFamilies(j.names), recheck: recheck, visit: j.tally}.run(ctx, j, opts)
}

func (j *Jobs) tally(ctx context.Context, rows []row, w *jobrun.Worker[span, jobs.Tally]) error {
	now := j.cfg.Now()
	for i := range rows {
		tally := w.Counts(rows[i].customer)
		for name := range rows[i].cells {
			if err := j.eachItem(ctx, &rows[i], j.families[name], now, func(_ cell, it judge.Item) { it.Count(tally, now) }); err != nil {
				return err
			}
		}
	}
	return nil
}
