package spannerjobs

import (
	"cmp"
	"context"
	"fmt"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/jobs"
)

// Apply plans, and with Execute makes, the changes that the table needs: it adds
// missing columns and, unless the table may lack one, a deletion policy of 0 days.
// It creates no table and never moves a policy.
//
// A column may hold write times, or times shifted for a policy that a restore
// dropped. So Apply reads every row first, and judges it as [spannerttl.Provision]
// does: unless o.AssumeExpiries vouches for the column, it refuses a policy that
// would delete a row early or one that is not known to have expired. It always
// refuses one that would delete a held row.
func (j *Jobs) Apply(ctx context.Context, o jobs.ApplyOptions) (jobs.Plan, error) {
	plan := jobs.Plan{Unit: "row"}
	if err := o.Validate(); err != nil {
		return plan, err
	}
	bare, s, err := j.db.schemas(ctx)
	if err != nil {
		return plan, err
	}
	var ddl []string
	for _, m := range bare.CompareAll(j.db.setups)[j.name] {
		if m.Kind == spannerschema.Unusable {
			return plan, refusal.Errorf("%w: table %s: %s", expiry.ErrSchemaMismatch, j.name, m.Problem)
		}
		t := s.Table(j.name)
		c := jobs.Change{Table: j.name, Action: m.DDL, Refusal: s.Obstacle(t, m)}
		if m.Kind != spannerschema.MissingColumn {
			if err := j.weigh(ctx, s, *t, o, &c); err != nil {
				return plan, err
			}
		}
		plan.Changes, ddl = append(plan.Changes, c), append(ddl, m.DDL)
	}
	return jobrun.CarryOut(plan, o, func() error { return spannerschema.Update(ctx, j.db.client.DatabaseName(), ddl, j.db.opts...) })
}

// weigh finds what a policy of 0 days on the configured column would expose.
func (j *Jobs) weigh(ctx context.Context, s *spannerschema.Schema, trial spannerschema.Table, o jobs.ApplyOptions, c *jobs.Change) error {
	column := trial.Column(j.db.setups[j.name].Column)
	if column == nil {
		return nil // it is about to be added, so it is NULL in every row
	}
	trial.Policy, trial.Owners = &spannerschema.Policy{Column: column}, nil
	t, err := j.db.layOut(s, &trial)
	if err != nil {
		return err
	}
	o.Execute = false
	w := weigher{t, o.AssumeExpiries}
	result, err := scan[spannerschema.Loss]{table: t, name: "apply", settings: fmt.Sprint(o.AssumeExpiries), width: wide, visit: w.visit}.run(ctx, o.Options)
	jobrun.Expose(c, result, func(l spannerschema.Loss) jobs.Exposure { return l.Exposure })
	c.Refusal = cmp.Or(c.Refusal, result.Total.Refusal(column.Name, "--assume-expiries (ApplyOptions.AssumeExpiries)"))
	return err
}

type weigher struct {
	*table
	vouched bool
}

func (t weigher) visit(ctx context.Context, w *jobrun.Worker[span, spannerschema.Loss], rows []row, clock clock) error {
	rows = front(rows, func(r *row) bool { return !r.item.Expires.IsZero() })
	protected, err := t.below(ctx, t.db.latest, rows)
	now := clock()
	for i, below := range protected {
		w.Counts(rows[i].customer).Add(&rows[i].item, below, now, t.vouched)
	}
	return err
}
