package spannerjobs

import (
	"context"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/spannerttl"
)

// Purge deletes the table's expired rows now, with the rows that cascade from
// them, which it does not count. It keeps a row that is held, that a held row
// cascades from, or that expired with a held ancestor.
//
// Its transactions carry [spannerttl.PurgeTag]. One that passes Spanner's limits
// is halved; a row that cannot go even alone is counted as undeletable and named
// in an error that matches [jobs.ErrPartial].
//
// Where no row can be held, nothing is counted by customer, no change stream
// needs the tag and no option paces or divides the job, one partitioned DML
// statement does it all on the server. The count is then a lower bound.
func (j *Jobs) Purge(ctx context.Context, o jobs.Options) (jobs.Result[jobs.Purged], error) {
	t, err := j.openFor(ctx, o)
	if err != nil {
		return jobs.Result[jobs.Purged]{}, err
	}
	p := &purger{change[jobs.Purged]{table: t, tag: spannerttl.PurgeTag, execute: o.Execute, rejected: jobs.Purged{Undeletable: 1}}}
	p.change.settle = p.settle
	s := scan[jobs.Purged]{table: t, name: "purge", visit: p.visit}
	if t.oneStatementServes(ctx, o) {
		job := s.job()
		job.Split = func(context.Context) ([]span, error) { return []span{{}}, nil }
		job.Work = t.deletePartitioned
		if result, err := job.Run(ctx, o); !scanMayServe(err) {
			return result, err
		}
	}
	result, err := s.run(ctx, o)
	if err == nil {
		err = p.undone(result.Run, result.Total.Undeletable, "cannot be deleted; delete the rows that refer to them first, or give their children a deletion policy")
	}
	return result, err
}

type purger struct{ change[jobs.Purged] }

func (t *purger) visit(ctx context.Context, w *jobrun.Worker[span, jobs.Purged], rows []row, clock clock) error {
	now := clock()
	if err := t.inherit(ctx, t.db.latest, rows, now); err != nil {
		return err
	}
	return t.apply(ctx, w, front(rows, func(r *row) bool {
		return r.expired(now) && !r.item.Spared(w.Counts(r.customer))
	}), clock)
}

func (t *purger) settle(ctx context.Context, from source, scanned []row, clock clock) (verdicts []verdict[jobs.Purged], _ []*spanner.Mutation, err error) {
	rows, now := scanned, clock()
	if t.execute {
		if rows, verdicts, err = t.unchanged(ctx, from, scanned, now); err != nil {
			return nil, nil, err
		}
	}
	protected, err := t.below(ctx, from, rows)
	if err != nil {
		return nil, nil, err
	}
	var doomed []row
	for i, r := range rows {
		var counts jobs.Purged
		if !r.item.Spared(&counts) && !protected[i].Spared(&counts) && (r.item.Expired(now) || !r.above.Spared(&counts)) {
			counts.Deleted++
			doomed = append(doomed, r)
		}
		verdicts = append(verdicts, verdict[jobs.Purged]{r.customer, counts})
	}
	if len(doomed) == 0 {
		return verdicts, nil, nil
	}
	return verdicts, []*spanner.Mutation{spanner.Delete(t.Name, t.keys(doomed))}, nil
}

// unchanged returns the scanned rows that still have the expiry that the scan saw,
// and a conflict for each of the others.
//
// To be expired still is not enough. The look at the schema vouches only for what
// was scanned before it: a row written since may be stamped for a longer interval.
func (t *purger) unchanged(ctx context.Context, from source, scanned []row, now time.Time) (same []row, conflicts []verdict[jobs.Purged], err error) {
	rows, was, lost, err := t.reread(ctx, from(), scanned, narrow)
	if err == nil {
		err = t.inherit(ctx, from, rows, now)
	}
	if err != nil {
		return nil, nil, err
	}
	same = rows[:0]
	for i, r := range rows {
		if r.expires.Equal(was[i].expires) {
			same = append(same, r)
		} else {
			lost = append(lost, was[i])
		}
	}
	for _, r := range lost {
		conflicts = append(conflicts, verdict[jobs.Purged]{r.customer, jobs.Purged{Conflicts: 1}})
	}
	return same, conflicts, nil
}
