package spannerttl

import (
	"io"
	"slices"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/internal/spannerplan"
)

// A batchWrite answers for the groups of a BatchWrite that the middleware settles
// itself, and then for those that it sent on.
type batchWrite struct {
	settled []func() *spannerpb.BatchWriteResponse
	sent    []int32 // the caller's index of each group that went to the server
}

// openBatchWrite reclaims for all groups just before it sends them, since they
// have no transaction. A refusal is the status of its group alone. A group that
// needs its stored rows, for Keep or a customer, commits in a transaction instead.
func (s *stream) openBatchWrite(req *spannerpb.BatchWriteRequest) error {
	if err := s.enter(req.GetSession(), req.GetRequestOptions(), nil); err != nil {
		return err
	}
	options := readWriteOptions()
	options.ExcludeTxnFromChangeStreams = req.GetExcludeTxnFromChangeStreams()
	out := shallow(req)
	err := s.replanning(func() error {
		s.writes, out.MutationGroups = new(batchWrite), nil
		stampers, schema := stampers{call: &s.call}, s.schema
		var blind [][]*spannerpb.Mutation
		var index int32
		batch := &spannerplan.Batch{Planner: schema.planner}
		for _, group := range req.GetMutationGroups() {
			stamped, err := s.planGroup(&stampers, batch, group.GetMutations())
			if stamped != nil {
				s.writes.sent, blind = append(s.writes.sent, index), append(blind, group.GetMutations())
				out.MutationGroups = append(out.MutationGroups, stamped)
			} else {
				s.writes.settled = append(s.writes.settled, s.settle(index, options, group.GetMutations(), err))
			}
			index++
		}
		if err := s.reclaimBefore(options, blind); err != nil || s.schema == schema {
			return err
		}
		return errSchemaChanged
	})
	if err == nil && (len(s.writes.sent) > 0 || len(s.writes.settled) == 0) {
		s.server, err = s.conn.open(s.ctx, s.method, out)
	}
	return err
}

// planGroup returns nil for a group that cannot be written blind.
func (c *call) planGroup(stampers *stampers, batch *spannerplan.Batch, mutations []*spannerpb.Mutation) (*spannerpb.BatchWriteRequest_MutationGroup, error) {
	err := batch.Reuse(mutations)
	if err != nil {
		return nil, err
	}
	plan := spannerplan.Commit{Mutations: mutations}
	if batch.Table != nil {
		c.table = batch.Table.Name
		if err := stampers.plan(batch); err != nil || batch.LooksUp() {
			return nil, err
		}
		if plan, err = batch.Stamp(stampers.finish); err != nil {
			return nil, err
		}
	}
	return &spannerpb.BatchWriteRequest_MutationGroup{Mutations: plan.Mutations}, nil
}

// reclaimBefore looks without locks first, so that only a batch with something in
// its way pays for a transaction.
func (c *call) reclaimBefore(options *spannerpb.TransactionOptions, groups [][]*spannerpb.Mutation) error {
	batch, err := c.parse(slices.Concat(groups...))
	if err != nil || batch.Table == nil {
		return err
	}
	if err := c.probe(batch); !mayBeSchemaChange(err) && (err != nil || !batch.SawExpired) {
		return err
	}
	var piece []*spannerpb.Mutation
	for i, group := range groups {
		if piece = append(piece, group...); len(piece) >= reclaimPiece || i == len(groups)-1 {
			if err := c.reclaimAlone(options, piece); err != nil {
				return err
			}
			piece = nil
		}
	}
	return nil
}

// reclaimPiece is about how many mutations share a transaction that clears their
// way. A batch can be far larger than one commit may be.
const reclaimPiece = 500

// settle returns what answers for a group: its refusal, or its own transaction.
func (c *call) settle(index int32, options *spannerpb.TransactionOptions, mutations []*spannerpb.Mutation, refused error) func() *spannerpb.BatchWriteResponse {
	return func() *spannerpb.BatchWriteResponse {
		var reply *spannerpb.CommitResponse
		err := refused
		if err == nil {
			var plan commitPlan
			reply, err = c.aloneWith(options, func(own *call) (_ []*spannerpb.Mutation, err error) {
				plan, err = own.planCommit(mutations)
				return plan.Mutations, err
			})
			err = c.committed(plan, reply, err)
		}
		outcome := status.New(codes.OK, "")
		if err != nil {
			outcome = status.Convert(c.m.rec.Refused(c.ctx, c.table, err))
		}
		return &spannerpb.BatchWriteResponse{Indexes: []int32{index}, Status: outcome.Proto(), CommitTimestamp: reply.GetCommitTimestamp()}
	}
}

func (b *batchWrite) receive(server grpc.ClientStream, m any) error {
	reply, ok := m.(*spannerpb.BatchWriteResponse)
	switch {
	case !ok:
		return errUnknownRPC(spannerpb.Spanner_BatchWrite_FullMethodName)
	case len(b.settled) > 0:
		answer := b.settled[0]()
		b.settled = b.settled[1:]
		reply.Indexes, reply.Status, reply.CommitTimestamp = answer.GetIndexes(), answer.GetStatus(), answer.GetCommitTimestamp()
		return nil
	case server == nil:
		return io.EOF
	}
	if err := server.RecvMsg(reply); err != nil {
		return err
	}
	for i, index := range reply.GetIndexes() {
		if index < 0 || int(index) >= len(b.sent) {
			return status.Errorf(codes.Internal, "cloudttl: Spanner answered for mutation group %d of %d", index, len(b.sent))
		}
		reply.Indexes[i] = b.sent[index]
	}
	return nil
}
