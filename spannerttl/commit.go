package spannerttl

import (
	"errors"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/internal/spannerplan"
)

// commit stamps the mutations of a commit, and puts the deletes of the expired
// rows in their way first.
func (c *call) commit(req *spannerpb.CommitRequest, reply *spannerpb.CommitResponse) error {
	token, selector := req.GetTransactionId(), selectID(req.GetTransactionId())
	if single := req.GetSingleUseTransaction(); single != nil {
		selector = selectBegin(single) // a probe, if there is one, begins a transaction
	}
	c.commits = true
	if err := c.enter(req.GetSession(), req.GetRequestOptions(), selector); err != nil {
		return err
	}
	own := c.selector.GetBegin() != nil
	plan, err := c.prepareCommit(req)
	if err == nil {
		err = c.sendCommit(req, plan, reply, own)
	}
	switch id := c.selector.GetId(); {
	case err == nil || !own || id == nil:
	case status.Code(err) == codes.Aborted && len(token) > 0:
		c.m.aborts.remember(&token[0], new(id))
	case c.ctx.Err() != nil:
		c.release() // the commit may never have left, and the probe holds locks
	}
	return err
}

// prepareCommit returns the plan with its request, which for a replay is the one sent before.
func (c *call) prepareCommit(req *spannerpb.CommitRequest) (commitPlan, error) {
	if earlier := c.m.commits.recall(req); earlier != nil {
		c.selector = selectID(earlier.request.GetTransactionId())
		return *earlier, nil
	}
	plan, err := c.planCommit(req.GetMutations())
	if err == nil && c.selector.GetBegin() != nil && req.GetSingleUseTransaction() == nil {
		err = c.beginLate(req.GetMutations())
	}
	if err != nil {
		if !isRetried(err) && status.Code(err) != codes.Aborted {
			c.release() // the client takes a failed commit to have ended the transaction
		}
		return plan, err
	}
	plan.request, c.began = c.commitRequest(req, plan.Mutations), nil
	return plan, nil
}

// sendCommit sends a plan in req's place. own says that the client does not hold
// the server's ID for the transaction.
func (c *call) sendCommit(req *spannerpb.CommitRequest, plan commitPlan, reply *spannerpb.CommitResponse, own bool) error {
	send := func(out *spannerpb.CommitRequest) error {
		err := c.conn.forward(c.ctx, spannerpb.Spanner_Commit_FullMethodName, out, reply)
		if isRetried(err) {
			c.m.commits.remember(req, &commitPlan{plan.Commit, plan.reclaimed, out})
		}
		return err
	}
	if own {
		return c.committed(plan, reply, c.commitOwn(plan.request, reply, send))
	}
	return c.committed(plan, reply, send(plan.request))
}

// commitRequest returns req for the call's transaction, with other mutations.
func (c *call) commitRequest(req *spannerpb.CommitRequest, mutations []*spannerpb.Mutation) *spannerpb.CommitRequest {
	out := shallow(req)
	out.Mutations, out.PrecommitToken = mutations, c.latest(req.GetPrecommitToken())
	if options := c.selector.GetBegin(); options != nil {
		out.Transaction = &spannerpb.CommitRequest_SingleUseTransaction{SingleUseTransaction: options}
	} else {
		out.Transaction = &spannerpb.CommitRequest_TransactionId{TransactionId: c.selector.GetId()}
	}
	return out
}

// commitOwn commits a transaction that the client does not know of, and so does
// what the client would when Spanner asks for a second commit with a newer token.
func (c *call) commitOwn(req *spannerpb.CommitRequest, reply *spannerpb.CommitResponse, send func(*spannerpb.CommitRequest) error) error {
	if err := send(req); err != nil || reply.GetMultiplexedSessionRetry() == nil {
		return err
	}
	req = shallow(req)
	req.Mutations, req.PrecommitToken = nil, reply.GetPrecommitToken()
	return send(req)
}

// committed takes note of a commit's outcome, and returns its error.
func (c *call) committed(plan commitPlan, reply *spannerpb.CommitResponse, err error) error {
	switch {
	case err == nil:
		if t := reply.GetCommitTimestamp(); t != nil {
			c.m.clock.passed(t.AsTime())
		}
		c.recordReclaimed(plan.reclaimed)
	case plan.UpdatesExpired != nil && status.Code(err) == codes.InvalidArgument:
		// The emulator's code for an update of a row that the same commit deletes.
		return status.Errorf(codes.NotFound, "a row to update in table %s is missing", plan.UpdatesExpired.Name)
	}
	return err
}

// A commitPlan is the mutations to send.
type commitPlan struct {
	spannerplan.Commit
	reclaimed []*spannerplan.Stored
	request   *spannerpb.CommitRequest
}

// planCommit makes whatever reads it needs in the call's transaction.
func (c *call) planCommit(mutations []*spannerpb.Mutation) (commitPlan, error) {
	plan := commitPlan{Commit: spannerplan.Commit{Mutations: mutations}}
	var seen []spannerplan.Clear
	if id := c.selector.GetId(); id != nil {
		seen = c.m.sightings.take(c.transactionKey(id))
	}
	if d := directiveOf(c.ctx); len(mutations) == 0 || d != nil && d.life {
		return plan, nil
	}
	err := c.replanning(func() error {
		batch, err := c.parse(mutations)
		if err != nil || batch.Table == nil {
			return err
		}
		batch.Trust(seen)
		stampers := stampers{call: c}
		if err := stampers.plan(batch); err != nil {
			return err
		}
		if err := c.survey(batch, mutations); err != nil {
			return err
		}
		if plan.Commit, err = batch.Stamp(stampers.finish); err != nil {
			return err
		}
		plan.reclaimed = batch.Expired()
		c.seqno = lastSeqno
		return c.delete(plan.Before)
	})
	return plan, err
}

// parse looks at the schema again if the mutations name what it lacks.
func (c *call) parse(mutations []*spannerpb.Mutation) (*spannerplan.Batch, error) {
	batch, err := c.schema.planner.Parse(mutations)
	if err == nil && batch.Unknown && !c.reloaded {
		if err := c.reload(); err != nil {
			return nil, err
		}
		batch, err = c.schema.planner.Parse(mutations)
	}
	if err == nil && batch.Table != nil {
		c.table = batch.Table.Name
	}
	return batch, err
}

// errSchemaChanged sends a plan back to its start, with the call's new schema.
var errSchemaChanged = errors.New("the schema changed")

func (c *call) replanning(plan func() error) error {
	const attempts = 3
	for range attempts {
		if err := plan(); !errors.Is(err, errSchemaChanged) {
			return err
		}
	}
	return c.abort("the schema keeps changing")
}
