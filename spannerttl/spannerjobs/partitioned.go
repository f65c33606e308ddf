package spannerjobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/spanner"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/spannerttl"
)

// watchEvery is how often the schema and the policies are looked at while a
// partitioned statement runs.
const watchEvery = time.Second

var errMayBeHeld = errors.New("a row may be held")

// oneStatementServes reports whether partitioned DML can do a purge as the options
// ask. Where that cannot be learned it says no, and the scan meets the error.
func (t *table) oneStatementServes(ctx context.Context, o jobs.Options) bool {
	paced := o.Rate > 0 || o.Workers > 0 && o.Workers < jobs.DefaultWorkers
	if !o.Execute || paced || o.Checkpoint != "" || o.Shard.Count > 1 || t.customer >= 0 || len(t.parents) > 0 ||
		t.db.cfg.Client.DatabaseRole != "" || // a role may not see every change stream
		t.nothingHeld(ctx) != nil {
		return false
	}
	// Partitioned DML cannot carry a transaction tag.
	var streams int64
	err := t.db.client.Single().Query(ctx, spanner.NewStatement("SELECT COUNT(*) FROM information_schema.change_streams")).
		Do(func(r *spanner.Row) error { return r.Column(0, &streams) })
	return err == nil && streams == 0
}

// nothingHeld fails unless it is known, without reading them, that no row of t or
// below it is held. A table with no customer column has one answer for all rows.
func (t *table) nothingHeld(ctx context.Context) error {
	for _, below := range t.Cascade() {
		if !t.db.canHold(below.ConfigName) {
			continue
		}
		today, err := judge.Ask(ctx, t.db.rule(below), expiry.Target{Table: below.ConfigName})
		if err != nil {
			return err
		}
		if today.Protected() {
			return errMayBeHeld
		}
	}
	return nil
}

// deletePartitioned runs the statement, which may take hours, and cancels it if a
// hold is placed or the deletion policy changes.
func (t *table) deletePartitioned(ctx context.Context, _ span, w *jobrun.Worker[span, jobs.Purged]) error {
	told, err := spannerschema.ServerTime(ctx, t.db.client)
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
	var deleted int64
	g, running := errgroup.WithContext(ctx)
	done := make(chan struct{})
	g.Go(func() error { return t.watch(running, done) })
	g.Go(func() error {
		defer close(done)
		return t.db.transaction(func() (err error) {
			deleted, err = t.db.client.PartitionedUpdateWithOptions(running, statement, spanner.QueryOptions{Priority: priority, RequestTag: spannerttl.PurgeTag})
			return err
		})
	})
	if err := g.Wait(); err != nil {
		return err
	}
	w.Counts("").Deleted = deleted
	return w.Take(ctx, int(deleted))
}

func (t *table) watch(ctx context.Context, done <-chan struct{}) error {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return nil
		case <-ticker.C:
			if err := errors.Join(t.nothingHeld(ctx), t.lookAgain(ctx)); err != nil {
				return err
			}
		}
	}
}

// scanMayServe reports whether a scan can finish what the statement could not.
func scanMayServe(err error) bool {
	return errors.Is(err, errMayBeHeld) || blamesRows(err) || spanner.ErrCode(err) == codes.InvalidArgument
}
