package spannerjobs

import (
	"context"
	"fmt"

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
	t, err := j.open(ctx)
	if err != nil {
		return jobs.Result[jobs.Purged]{}, err
	}
	p := &purger{change[jobs.Purged]{table: t, tag: spannerttl.PurgeTag, execute: o.Execute, rejected: jobs.Purged{Undeletable: 1}}}
	p.change.settle = p.settle
	s := scan[jobs.Purged]{table: t, name: "purge", visit: p.visit}
	if p.oneStatementServes(ctx, o) {
		job := s.job()
		job.Split = func(context.Context) ([]span, error) { return []span{{}}, nil }
		job.Work = p.deletePartitioned
		if result, err := job.Run(ctx, o); !blamesRows(err) {
			return result, err
		}
	}
	result, err := s.run(ctx, o)
	if err == nil {
		err = p.undone(result.Total.Undeletable, "cannot be deleted; delete the rows that refer to them first, or give their children a deletion policy")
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
		return r.expired(now) && !w.Counts(r.customer).Spares(r.item.Today)
	}), clock)
}

func (t *purger) settle(ctx context.Context, from source, scanned []row, clock clock) (verdicts []verdict[jobs.Purged], _ []*spanner.Mutation, err error) {
	rows, now := scanned, clock()
	if t.execute {
		if rows, err = t.reread(ctx, from(), scanned, narrow); err == nil {
			err = t.inherit(ctx, from, rows, now)
		}
		if err != nil {
			return nil, nil, err
		}
		verdicts = t.gone(scanned, rows)
	}
	protected, err := t.below(ctx, from, rows)
	if err != nil {
		return nil, nil, err
	}
	var doomed []row
	for i, r := range rows {
		var counts jobs.Purged
		switch {
		case !r.expired(now):
			counts.Conflicts++
		case counts.Spares(r.item.Today), counts.Spares(protected[i]), !r.item.Expired(now) && counts.Spares(r.above):
		default:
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

// gone gives a verdict to each scanned row that someone else has deleted.
func (t *purger) gone(scanned, present []row) (verdicts []verdict[jobs.Purged]) {
	for i := 0; i < len(scanned) && len(scanned)-i > len(present); i++ { // both are in key order
		if len(present) > 0 && identity(t.key(&present[0])) == identity(t.key(&scanned[i])) {
			present = present[1:]
		} else {
			verdicts = append(verdicts, verdict[jobs.Purged]{scanned[i].customer, jobs.Purged{Conflicts: 1}})
		}
	}
	return verdicts
}

func (t *purger) oneStatementServes(ctx context.Context, o jobs.Options) bool {
	if !o.Execute || o.Customer != "" || o.Rate > 0 || o.Workers > 0 && o.Workers < jobs.DefaultWorkers || o.Checkpoint != "" || o.Shard.Count > 1 ||
		t.customer >= 0 || len(t.parents) > 0 || t.db.mayHold(t.Table) ||
		t.db.cfg.Client.DatabaseRole != "" { // a role may not see every change stream
		return false
	}
	// Partitioned DML cannot carry a transaction tag.
	var streams int64
	err := t.db.client.Single().Query(ctx, spanner.NewStatement("SELECT COUNT(*) FROM information_schema.change_streams")).
		Do(func(r *spanner.Row) error { return r.Column(0, &streams) })
	return err == nil && streams == 0
}

func (t *purger) deletePartitioned(ctx context.Context, _ span, w *jobrun.Worker[span, jobs.Purged]) error {
	told, err := t.db.serverTime(ctx)
	if err != nil {
		return err
	}
	statement := spanner.Statement{
		SQL:    fmt.Sprintf("DELETE FROM %s WHERE %s <= %s", t.dialect.Quote(t.Name), t.dialect.Quote(t.Policy.Column.Name), t.dialect.Param(1)),
		Params: map[string]any{"p1": t.Policy.Shift.Cutoff(t.db.clockFrom(told)())},
	}
	if err := t.lookAgain(ctx); err != nil {
		return err
	}
	deleted := &w.Counts("").Deleted
	err = t.db.transaction(func() (err error) {
		*deleted, err = t.db.client.PartitionedUpdateWithOptions(ctx, statement, spanner.QueryOptions{Priority: priority, RequestTag: t.tag})
		return err
	})
	if err != nil {
		return err
	}
	return w.Take(ctx, int(*deleted))
}
