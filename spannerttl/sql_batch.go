package spannerttl

import (
	"cmp"
	"errors"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

// An sqlBatch runs the caller's statements, and the reclaims before each, in as
// few calls as it can: one, unless a statement needs to read what those before it wrote.
type sqlBatch struct {
	call    *call
	pending []sqlStep
	answer  *spannerpb.ExecuteBatchDmlResponse // to the caller; nil until a step has run

	last  *sqlRun    // the latest that was added
	lists []*keyList // that are pending, by their place in its plan
}

// An sqlStep is a statement of the caller's or, where run is set, a reclaim for one.
type sqlStep struct {
	sqlStatement
	run   *sqlRun
	table string // that the reclaim deletes from
}

func batchStatements(steps []sqlStep) []*spannerpb.ExecuteBatchDmlRequest_Statement {
	statements := make([]*spannerpb.ExecuteBatchDmlRequest_Statement, len(steps))
	for i, s := range steps {
		st := s.merged()
		statements[i] = &spannerpb.ExecuteBatchDmlRequest_Statement{Sql: st.SQL, Params: st.Params, ParamTypes: st.Types}
	}
	return statements
}

// errBatchEnded stops a batch whose answer already holds a statement's failure.
var errBatchEnded = errors.New("cloudttl: the batch has ended")

// rewriteBatchDML returns an answer only where it ran the batch itself.
func (c *call) rewriteBatchDML(req *spannerpb.ExecuteBatchDmlRequest) (*spannerpb.ExecuteBatchDmlResponse, error) {
	b := &sqlBatch{call: c}
	err := b.add(req.GetStatements())
	if err == nil && b.answer == nil && len(b.pending) == len(req.GetStatements()) {
		req.Statements = batchStatements(b.pending)
		return nil, nil
	}
	if err == nil {
		err = b.flush()
	} else if refusal.Reason(err) != "" && len(b.answer.GetResultSets()) > 0 {
		// Some statements have run, so the refused one fails in its turn.
		err = cmp.Or(b.flush(), err)
	}
	switch {
	case err == nil, errors.Is(err, errBatchEnded):
	case len(b.answer.GetResultSets()) > 0:
		b.answer.Status = status.Convert(c.m.rec.Refused(c.ctx, c.table, err)).Proto()
	default:
		return nil, err
	}
	return b.answer, nil
}

func (b *sqlBatch) add(statements []*spannerpb.ExecuteBatchDmlRequest_Statement) error {
	for _, s := range statements {
		st, w, err := b.call.guard(s, false)
		if err != nil {
			return err
		}
		if w == nil {
			b.lists = nil // the statement could make a row expire
		} else {
			run := &sqlRun{call: b.call, write: w, sqlStatement: st, ask: b.query}
			if b.last != nil && b.last.write == w {
				run.stamper = b.last.stamper
			}
			if st, err = run.stamp(run); err != nil {
				return err
			}
			b.reclaim(run)
		}
		b.pending = append(b.pending, sqlStep{sqlStatement: st})
	}
	return nil
}

// finishWith runs the pending steps and a statement, and answers as if that had run alone.
func (b *sqlBatch) finishWith(st sqlStatement) (*spannerpb.ResultSet, error) {
	b.pending = append(b.pending, sqlStep{sqlStatement: st})
	switch err := b.flush(); {
	case errors.Is(err, errBatchEnded):
		return nil, status.ErrorProto(b.answer.GetStatus())
	case err != nil:
		return nil, err
	}
	return &spannerpb.ResultSet{
		Metadata: &spannerpb.ResultSetMetadata{RowType: new(spannerpb.StructType)},
		Stats:    b.answer.GetResultSets()[0].GetStats(),
	}, nil
}

// query runs a query after the steps so far.
func (b *sqlBatch) query(table string, op telemetry.Op, st spannerplan.Statement) (*spannerpb.ResultSet, error) {
	if err := b.flush(); err != nil {
		return nil, err
	}
	return b.call.query(table, op, st)
}

// flush runs the pending steps.
func (b *sqlBatch) flush() error {
	rest, err := b.call.needed(b.pending)
	if b.pending, b.lists = nil, nil; err != nil {
		return err
	}
	for len(rest) > 0 {
		steps := rest
		reply, err := b.call.update(b.call.table, telemetry.Reclaim, batchStatements(steps)...)
		if err != nil {
			return err
		}
		if b.answer == nil {
			b.answer = &spannerpb.ExecuteBatchDmlResponse{Status: status.New(codes.OK, "").Proto()}
		}
		done := min(len(reply.GetResultSets()), len(steps))
		if err := b.call.confirmReclaims(steps[:done], reply.GetResultSets()); err != nil {
			return err
		}
		for i, s := range steps[:done] {
			if s.run == nil {
				b.answer.ResultSets = append(b.answer.ResultSets, reply.GetResultSets()[i])
			}
		}
		failure := status.ErrorProto(reply.GetStatus())
		if done == len(steps) {
			return failure
		}
		if failure == nil {
			return status.Error(codes.Unknown, "cloudttl: Spanner answered only part of a batch, and gave no error")
		}
		if steps[done].run == nil {
			b.answer.Status = reply.GetStatus()
			return errBatchEnded
		}
		// The statement's other reclaims go the same way.
		rest = steps[done:]
		n := reclaimsOf(rest)
		if err := b.call.reclaimAfter(failure, rest[:n]); err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}
