package bigtablejobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btrow"
	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/internal/telemetry"
	"github.com/cloudttl/cloudttl/jobs"
)

// maxTries is how often a row may change under the job before the job leaves it.
const maxTries = 20

var errBusy = errors.New("a row kept changing")

// Retime gives each cell the expiry that today's policy would: its write time
// plus the lifetime. It needs single-cluster routing, from the client or from
// Config.SingleCluster.
//
// The write time comes from the cell's sidecar. A cell with none is only counted,
// unless [jobs.RetimeOptions.AssumeUnshifted] vouches for its timestamp or its
// customer is under hold. A hold on such a cell is recorded as the caller's
// choice, because nothing tells what expiry its release should bring back.
//
// If some cells cannot be moved, Retime does the rest, counts them as conflicts
// and returns [jobs.ErrPartial] with a cause.
func (j *Jobs) Retime(ctx context.Context, opts jobs.RetimeOptions) (jobs.Result[jobs.Retimed], error) {
	if err := j.validate(opts.Options); err != nil {
		return jobs.Result[jobs.Retimed]{}, err
	}
	actual, recheck, err := j.watchSchema(ctx)
	if err != nil {
		return jobs.Result[jobs.Retimed]{}, err
	}
	recorder := telemetry.New(telemetry.Options{
		System: telemetry.Bigtable, Table: j.schema.ID, TracerProvider: j.cfg.TracerProvider, MeterProvider: j.cfg.MeterProvider,
	})
	defer recorder.Close()
	rt := &retime{
		Jobs: j, opts: &opts, formats: maps.Clone(j.families), filter: inFamilies(j.names),
		editor: &btrow.Editor{Table: j.table, SingleCluster: j.cfg.SingleCluster, Name: j.schema.ID, Telemetry: recorder},
	}
	for name, f := range j.families {
		if actual[name].GetValueType().GetAggregateType() != nil {
			rt.formats[name] = btformat.Managed(name, time.Duration(f.Shift), f.Versions, f.Sidecar, true)
		}
	}
	result, err := scan[jobs.Retimed]{
		name: "retime", settings: jobrun.RetimeSettings(opts), filter: rt.filter, recheck: recheck, visit: rt.visit,
	}.run(ctx, j, opts.Options)
	if err != nil {
		return result, err
	}
	cause := cmp.Or(rt.cause.Load(), new(errors.New("an earlier run left them")))
	return result, jobrun.Left(result.Run, result.Total.Conflicts, fmt.Errorf("could not be moved: %w", *cause))
}

type retime struct {
	*Jobs
	opts    *jobs.RetimeOptions
	formats map[string]*btformat.Family
	filter  btfilter.Filter
	editor  *btrow.Editor
	cause   atomic.Pointer[error] // of the first conflict
}

func (rt *retime) format(name string) *btformat.Family { return rt.formats[name] }

func (rt *retime) visit(ctx context.Context, rows []row, w *jobrun.Worker[span, jobs.Retimed]) error {
	counts := make([]jobs.Retimed, len(rows))
	err := w.Each(ctx, len(rows), func(ctx context.Context, i int) (err error) {
		counts[i], err = rt.retimeRow(ctx, &rows[i])
		return err
	})
	for i, c := range counts {
		total := w.Counts(rows[i].customer)
		*total = total.Plus(c)
	}
	return err
}

// retimeRow changes one row atomically. If a rival changes it first, it plans
// again from what the rival left.
func (rt *retime) retimeRow(ctx context.Context, r *row) (jobs.Retimed, error) {
	var plan rowPlan
	edit := &btrow.Edit{Key: r.key, Family: rt.format, Purpose: telemetry.Retime, Read: rt.filter, Seen: r.cells, Idempotent: true}
	tries := 0
	err := rt.editor.Repeat(ctx, edit, func() (bool, error) {
		if tries++; tries > maxTries {
			return false, errBusy
		}
		now := rt.cfg.Now()
		edit.Now, edit.Plan = now, func(stored *btrow.Row) error {
			plan = rowPlan{opts: rt.opts, now: now}
			return plan.make(stored, func(c *btrow.Column) (judge.Today, error) {
				return rt.ask(ctx, c.Family, c.Qualifier, r.customer)
			})
		}
		if rt.opts.Revive {
			edit.Now = time.Unix(0, 0) // the editor moves only what it takes for live
		}
		if !rt.opts.Execute {
			return true, edit.Plan(btrow.Load(r.cells, edit.Now, rt.format))
		}
		return rt.editor.Try(ctx, edit)
	})
	if errors.Is(err, errBusy) || cannotMove(err) {
		plan.abandon(err)
		err = nil
	}
	if plan.cause != nil {
		rt.cause.CompareAndSwap(nil, &plan.cause)
	}
	return plan.counts(), err
}

// cannotMove tells a refusal of this row, such as for its width, from a failure
// of the policy or the routing, which ends the job.
func cannotMove(err error) bool {
	return errors.Is(err, expiry.ErrUnsupported) && !errors.Is(err, expiry.ErrNoLifetime) && !errors.Is(err, btrow.ErrRouting)
}
