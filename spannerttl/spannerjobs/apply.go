package spannerjobs

import (
	"context"
	"fmt"
	"time"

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
// dropped. So Apply reads every row first, and refuses a policy that would delete
// one sooner than today's policy would, unless o.AssumeExpiries vouches for the
// column. It always refuses one that would delete a held row.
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
	for _, m := range bare.Compare(j.name, j.db.setups[j.name]) {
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
	if o.Planned != nil {
		o.Planned(plan)
	}
	if err := plan.Err(); err != nil || !o.Execute {
		return plan, err
	}
	err = spannerschema.Update(ctx, j.db.client.DatabaseName(), ddl, j.db.opts...)
	plan.Executed = err == nil
	return plan, err
}

// exposure adds the held rows to what a plan shows.
type exposure struct {
	jobs.Exposure
	Held int64 `json:"held"`
}

func (e exposure) Plus(other exposure) exposure {
	return exposure{e.Exposure.Plus(other.Exposure), e.Held + other.Held}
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
	result, err := scan[exposure]{table: t, name: "apply", settings: fmt.Sprint(o.AssumeExpiries), width: wide, visit: w.visit}.run(ctx, o.Options)
	c.Exposes = result.Total.Exposure
	for _, customer := range result.Customers {
		if customer.Counts.Exposure != (jobs.Exposure{}) {
			c.Customers = append(c.Customers, jobs.Customer[jobs.Exposure]{Name: customer.Name, Counts: customer.Counts.Exposure})
		}
	}
	switch lost := c.Exposes.Live + c.Exposes.Sooner; {
	case c.Refusal != "":
	case result.Total.Held > 0:
		c.Refusal = fmt.Sprintf("%d rows have an expiry though they, or rows that cascade from them, are held or name no customer; allow a missing policy, and apply the holds with retime first",
			result.Total.Held)
	case lost > 0:
		c.Refusal = fmt.Sprintf("it would delete %d rows that are not known to expire by their %s. If that column holds each row's expiry, say so with --assume-expiries (ApplyOptions.AssumeExpiries). "+
			"If it holds write times, or the table had a policy of more than 0 days before a restore, add a policy with that interval yourself", lost, column.Name)
	}
	return err
}

type weigher struct {
	*table
	trusting bool
}

func (t weigher) visit(ctx context.Context, w *jobrun.Worker[span, exposure], rows []row, clock clock) error {
	rows = front(rows, func(r *row) bool { return !r.item.Expires.IsZero() })
	protected, err := t.below(ctx, t.db.latest, rows)
	now := clock()
	for i, below := range protected {
		it, e := &rows[i].item, w.Counts(rows[i].customer)
		held := spares(it.Today) || spares(below)
		if held {
			e.Held++
		}
		intended, known := t.intended(it)
		switch {
		case !it.Expired(now) && (held || known && expiry.Compare(it.Expires, intended) < 0):
			e.Sooner++
		case !it.Expired(now):
		case held || !(expiry.Info{Expires: intended}).Expired(now):
			e.Live++
			e.LiveBytes += it.Bytes
		default:
			e.Expired++
			e.ExpiredBytes += it.Bytes
		}
	}
	return err
}

// intended returns when a row is meant to expire. Where that is not known it
// returns the latest that it could be, which may be zero for never.
func (t weigher) intended(it *jobs.Item) (expires time.Time, known bool) {
	if t.trusting {
		return it.Expires, true
	}
	written := it.Written
	if written.IsZero() {
		written = it.Expires // the column may hold the write time
	}
	expires, _ = it.Policy.Expiry(written)
	return expires, it.Policy.IsNever() || !expires.IsZero() && !it.Written.IsZero()
}
