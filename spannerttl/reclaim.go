package spannerttl

import (
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

// survey tells a batch about the stored rows that matter to it. Before any is
// treated as expired, it takes a fresh look at the deletion policies.
func (c *call) survey(batch *spannerplan.Batch, mutations []*spannerpb.Mutation) error {
	err := c.probe(batch)
	if mayBeSchemaChange(err) {
		return c.surveyAfter(err, batch, mutations)
	}
	if err != nil || !batch.SawExpired {
		return err
	}
	changed, err := c.freshLook()
	if err == nil && changed {
		c.m.rec.Conflict(c.ctx, c.table, telemetry.Reclaim)
		return errSchemaChanged
	}
	return err
}

func (c *call) probe(batch *spannerplan.Batch) error {
	probes, err := batch.Probes(c.now())
	if err != nil {
		return err
	}
	op := telemetry.Reclaim
	if batch.LooksUp() {
		op = telemetry.Keep
		if batch.Table.Customer != nil {
			op = telemetry.FindCustomer
		}
	}
	for _, p := range probes {
		var answer *spannerpb.ResultSet
		if p.Read != nil {
			answer, err = c.fetch(c.table, op, p.Read)
		} else {
			answer, err = c.query(c.table, op, p.Query)
		}
		if err != nil {
			return err
		}
		if err := p.Learn(answer.GetRows()); err != nil {
			return err
		}
	}
	return nil
}

// mayBeSchemaChange reports whether Spanner rejected a request of ours for what it says.
func mayBeSchemaChange(err error) bool {
	code := status.Code(err)
	return (code == codes.InvalidArgument || code == codes.FailedPrecondition || code == codes.NotFound) && refusal.Reason(err) == ""
}

// surveyAfter recovers from a rejected probe. A transaction cannot read a table
// to which it has written PENDING_COMMIT_TIMESTAMP(), or anything after its last
// statement, so the probe is tried outside. That takes no locks, so what it finds
// is deleted in a transaction of its own, and the caller's starts again.
func (c *call) surveyAfter(rejection error, batch *spannerplan.Batch, mutations []*spannerpb.Mutation) error {
	if c.selector.GetId() == nil || c.began != nil || c.outside().probe(batch) != nil {
		stale := c.schema
		if c.reload() == nil && c.schema != stale {
			return errSchemaChanged
		}
		return rejection
	}
	if batch.LooksUp() {
		return refusal.Errorf("%w: the write needs the stored row's customer or expiry, but the transaction can no longer read table %s, as after PENDING_COMMIT_TIMESTAMP(); put both in the write",
			expiry.ErrUnsupported, c.table)
	}
	if !batch.SawExpired {
		return nil
	}
	c.release()
	if err := c.reclaimAlone(readWriteOptions(), mutations); err != nil {
		return err
	}
	return aborted("expired rows were in its way")
}

// inTheWay returns the expired rows that mutations would meet.
func (c *call) inTheWay(mutations []*spannerpb.Mutation) (rows []*spannerplan.Stored, err error) {
	err = c.replanning(func() error {
		batch, err := c.parse(mutations)
		if err != nil || batch.Table == nil {
			return err
		}
		err = c.survey(batch, mutations)
		rows = batch.Expired()
		return err
	})
	return rows, err
}

// delete deletes rows by DML.
func (c *call) delete(rows []*spannerplan.Stored) error {
	if len(rows) == 0 {
		return nil
	}
	reply, err := c.update(c.table, telemetry.Reclaim, c.schema.planner.DeleteStatements(rows)...)
	if err != nil {
		return err
	}
	return status.ErrorProto(reply.GetStatus())
}

// reclaimAlone deletes, in a transaction of its own, the expired rows that mutations
// would meet. It does not write the mutations.
func (c *call) reclaimAlone(options *spannerpb.TransactionOptions, mutations []*spannerpb.Mutation) (err error) {
	_, span := c.m.rec.Start(c.ctx, c.table, telemetry.Reclaim)
	defer func() { span.End(err) }()
	var rows []*spannerplan.Stored
	_, err = c.aloneWith(options, func(own *call) (_ []*spannerpb.Mutation, err error) {
		rows, err = own.inTheWay(mutations)
		return spannerplan.Deletes(rows), err
	})
	if err == nil {
		c.recordReclaimed(rows)
	}
	return err
}

func (c *call) recordReclaimed(rows []*spannerplan.Stored) {
	counts := map[string]int64{}
	for _, row := range rows {
		counts[row.Table.Name]++
	}
	for table, n := range counts {
		c.m.rec.Reclaimed(c.ctx, table, n)
	}
}
