package spannerjobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/jobs"
)

const retimeTag = "cloudttl-retime"

// Retime applies today's policy to the stored rows: expiry is write time plus lifetime.
//
// A row's write time is its sidecar's, else that of o.WrittenColumn, else, for a
// row with no expiry, o.AssumeWritten. A row that is moved gets it as its sidecar.
// Rows that vanish with a parent are not counted.
//
// Spanner rows do not record who chose their lifetime, so one that the caller
// chose is replaced too, unless it was chosen after the job had read the row.
//
// A held row still goes with an ancestor that is not held. Retime counts it as a
// conflict, as it does a row that Spanner will not update, and names it in an
// error that matches [jobs.ErrPartial].
func (j *Jobs) Retime(ctx context.Context, o jobs.RetimeOptions) (jobs.Result[jobs.Retimed], error) {
	t, err := j.openFor(ctx, o.Options)
	if err != nil {
		return jobs.Result[jobs.Retimed]{}, err
	}
	r := &retimer{options: o, change: change[jobs.Retimed]{table: t, tag: retimeTag, execute: o.Execute, rejected: jobs.Retimed{Conflicts: 1}}}
	r.change.settle = r.settle
	if r.written, err = t.writtenColumn(o.WrittenColumn); err != nil {
		return jobs.Result[jobs.Retimed]{}, err
	}
	result, err := scan[jobs.Retimed]{table: t, name: "retime", settings: jobrun.RetimeSettings(o), visit: r.visit}.run(ctx, o.Options)
	if err == nil && o.Execute {
		err = r.undone(result.Run, result.Total.Conflicts, "are not as the policy wants them")
	}
	return result, err
}

func (t *table) writtenColumn(name string) (place int, err error) {
	switch c := t.Column(name); {
	case name == "":
		return -1, nil
	case c == nil || c.Code != spannerpb.TypeCode_TIMESTAMP:
		return 0, fmt.Errorf("%w: table %s has no timestamp column %q to take write times from", jobs.ErrInvalid, t.Name, name)
	case c == t.Policy.Column && (t.Sidecar == nil || t.IsKey(t.Sidecar)):
		return 0, fmt.Errorf("%w: retime would overwrite the write times in %s, and a second run would move the rows again; configure a sidecar to keep them",
			jobs.ErrInvalid, c.Name)
	default:
		return t.keep(c), nil
	}
}

type retimer struct {
	change[jobs.Retimed]
	options jobs.RetimeOptions
	written int // the place of WrittenColumn, or -1
}

// decide completes the row's write time, and judges it.
func (t *retimer) decide(r *row, now time.Time) (judge.Outcome, time.Time) {
	it := &r.item
	if written, ok := r.time(t.written); ok && it.Written.IsZero() && (t.written != t.stamp || !it.Expires.IsZero()) {
		it.Written = written
	}
	if it.Written.IsZero() && it.Expires.IsZero() {
		it.Written = t.options.AssumeWritten
	}
	return judge.Decide(it, now, &t.options)
}

func (t *retimer) visit(ctx context.Context, w *jobrun.Worker[span, jobs.Retimed], rows []row, clock clock) error {
	now := clock()
	return t.apply(ctx, w, front(rows, func(r *row) bool {
		outcome, _ := t.decide(r, now)
		// A dry run looks closer only to learn a row's size, or of its relatives.
		closer := outcome.Moves() && t.execute || outcome == judge.Vanished ||
			outcome == judge.Shortened && len(t.children) > 0 || t.heldChild(r)
		if !closer {
			outcome.Count(w.Counts(r.customer), 0)
		}
		return closer
	}), clock)
}

func (t *retimer) heldChild(r *row) bool { return len(t.parents) > 0 && r.item.Policy.IsHold() }

func shortens(o judge.Outcome) bool { return o == judge.Shortened || o == judge.Vanished }

// redecide judges a row that has been read again. An expiry that a rival has set
// since the scan is the caller's choice.
func (t *retimer) redecide(r, was *row, now time.Time) (judge.Outcome, time.Time) {
	outcome, expires := t.decide(r, now)
	if outcome.Moves() && !r.item.Expires.Equal(was.item.Expires) {
		r.item.ByCaller = true
		return t.decide(r, now)
	}
	return outcome, expires
}

func (t *retimer) settle(ctx context.Context, from source, scanned []row, clock clock) ([]verdict[jobs.Retimed], []*spanner.Mutation, error) {
	now := clock()
	vanishes := slices.ContainsFunc(scanned, func(r row) bool {
		outcome, _ := t.decide(&r, now)
		return outcome == judge.Vanished
	})
	rows, was, gone, err := t.reread(ctx, from(), scanned, width(vanishes))
	if err != nil {
		return nil, nil, err
	}
	now = clock()
	outcomes, expiries := make([]judge.Outcome, len(rows)), make([]time.Time, len(rows))
	for i := range rows {
		outcomes[i], expiries[i] = t.redecide(&rows[i], was[i], now)
	}
	protected := make([]judge.Today, len(rows))
	if slices.ContainsFunc(outcomes, shortens) {
		protected, err = t.below(ctx, from, rows)
	}
	if err == nil && slices.ContainsFunc(rows, func(r row) bool { return t.heldChild(&r) }) {
		err = t.inherit(ctx, from, rows, now)
	}
	if err != nil {
		return nil, nil, err
	}
	verdicts, updates := make([]verdict[jobs.Retimed], len(rows), len(scanned)), t.newUpdates()
	for i, outcome := range outcomes {
		r := &rows[i]
		if shortens(outcome) && protected[i].Protected() {
			outcome = judge.Held
		}
		if outcome.Moves() {
			updates.Values = append(updates.Values, t.update(r, expiries[i]))
		}
		if t.heldChild(r) && r.unheld != nil {
			outcome = judge.Conflict
			t.reject(r, "it is held, but will go with a row of table "+r.unheld.Name+" that is not; hold that too")
		}
		verdicts[i].customer = r.customer
		outcome.Count(&verdicts[i].counts, r.item.Bytes)
	}
	for _, r := range gone {
		verdicts = append(verdicts, verdict[jobs.Retimed]{r.customer, jobs.Retimed{Unchanged: 1}})
	}
	if len(updates.Values) == 0 {
		return verdicts, nil, nil
	}
	m, err := spanner.WrapMutation(spannerplan.Update.Mutation(updates))
	return verdicts, []*spanner.Mutation{m}, err
}

func (t *retimer) writesSidecar() bool { return t.sidecar >= len(t.Key) }

func (t *retimer) newUpdates() *spannerpb.Mutation_Write {
	columns := append(spannerschema.KeyColumns(t.Key), t.Policy.Column)
	if t.writesSidecar() {
		columns = append(columns, t.Sidecar)
	}
	return &spannerpb.Mutation_Write{Table: t.Name, Columns: spannerschema.ColumnNames(columns)}
}

// update returns the values, for newUpdates, that give a row an expiry.
func (t *retimer) update(r *row, expires time.Time) *structpb.ListValue {
	values := append(slices.Grow(slices.Clip(t.key(r)), 2), spannerplan.StampValue(t.Policy, expires))
	switch {
	case !t.writesSidecar():
	case r.item.Written.IsZero():
		values = append(values, r.values[t.sidecar])
	default:
		values = append(values, spannerplan.Timestamp(r.item.Written))
	}
	return &structpb.ListValue{Values: values}
}
