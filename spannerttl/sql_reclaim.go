package spannerttl

import (
	"errors"
	"strings"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/internal/telemetry"
)

// reclaim adds the steps that delete the expired rows in a statement's way.
func (b *sqlBatch) reclaim(run *sqlRun) error {
	steps := make([]sqlStep, len(run.write.Reclaims))
	for i, r := range run.write.Reclaims {
		steps[i] = sqlStep{Statement: run.reclaiming(r), run: run, reclaim: r}
	}
	// After the first such statement the transaction could not read the table.
	if run.write.CommitTimestamp && len(steps) > 0 {
		if found, err := b.call.lookOutside(steps); !found {
			return err
		}
	}
	b.pending = append(b.pending, steps...)
	return nil
}

// lookOutside reports whether one statement's reclaims would delete anything. It
// asks outside the transaction.
func (c *call) lookOutside(steps []sqlStep) (bool, error) {
	tests := make([]string, len(steps))
	for i, s := range steps {
		tests[i] = s.reclaim.Exists()
	}
	answer, err := c.outside().query(c.table, telemetry.Reclaim, steps[0].run.with("SELECT "+strings.Join(tests, " OR ")))
	for _, row := range answer.GetRows() {
		for _, v := range row.GetValues() {
			return v.GetBoolValue(), err
		}
	}
	return false, err
}

// confirmReclaims takes a fresh look at the deletion policies if steps deleted
// anything. Unless those are what the steps went by, it undoes the transaction.
func (c *call) confirmReclaims(steps []sqlStep, results []*spannerpb.ResultSet) error {
	confirmed := false
	for i, s := range steps {
		n := results[i].GetStats().GetRowCountExact()
		if s.run == nil || n == 0 {
			continue
		}
		if !confirmed {
			// A batch may have read the schema again since it planned this step.
			changed, err := c.freshLook()
			if err != nil {
				c.release() // the caller could still commit the deletes
				return err
			}
			if changed || s.run.schema != c.schema {
				c.m.rec.Conflict(c.ctx, c.table, telemetry.Reclaim)
				return c.abort("the schema changed")
			}
			confirmed = true
		}
		c.m.rec.Reclaimed(c.ctx, s.reclaim.Table, n)
	}
	return nil
}

// reclaimAfter recovers from the rejection of one statement's reclaims. The
// transaction may be unable to read the table, after PENDING_COMMIT_TIMESTAMP(),
// or the role to delete from it. Neither matters where nothing is in the way. If
// something is, it is deleted apart, and the caller's transaction starts again.
func (c *call) reclaimAfter(rejection error, steps []sqlStep) error {
	denied := status.Code(rejection) == codes.PermissionDenied
	if !denied && !mayBeSchemaChange(rejection) {
		return rejection
	}
	found, err := c.lookOutside(steps)
	switch {
	case err != nil:
		if stale := c.schema; !denied && c.reload() == nil && c.schema != stale {
			return c.abort("the schema changed")
		}
		return rejection
	case !found:
		return nil
	case denied:
		return rejection
	}
	c.release()
	_, err = c.alone(func(own *call) ([]*spannerpb.Mutation, error) {
		reply, err := own.update(c.table, telemetry.Reclaim, batchStatements(steps)...)
		if err == nil {
			err = status.ErrorProto(reply.GetStatus())
		}
		if err == nil && own.confirmReclaims(steps, reply.GetResultSets()) != nil {
			err = errUnconfirmed
		}
		return nil, err
	})
	if err != nil && !errors.Is(err, errUnconfirmed) {
		return err
	}
	return aborted("expired rows were in its way")
}

// errUnconfirmed keeps deletes that went by an old schema from being tried again.
var errUnconfirmed = errors.New("cloudttl: the deletion policies could not be confirmed")
