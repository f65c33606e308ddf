package spannerttl

import (
	"context"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/cloudttl/cloudttl/internal/spannerwire"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

func (c *call) begin(req *spannerpb.BeginTransactionRequest, reply *spannerpb.Transaction) error {
	if err := c.enter(req.GetSession(), req.GetRequestOptions(), selectBegin(req.GetOptions())); err != nil {
		return err
	}
	if c.mode == readWrite && c.schema.planner.LikelyProbes(req.GetMutationKey()) {
		return c.postpone(reply)
	}
	if options := c.selector.GetBegin(); options != req.GetOptions() {
		req = shallow(req)
		req.Options = options
	}
	if err := c.conn.forward(c.ctx, spannerpb.Spanner_BeginTransaction_FullMethodName, req, reply); err != nil {
		return err
	}
	if t := reply.GetReadTimestamp(); t != nil && c.m.cfg.Now == nil && t.AsTime().After(c.at) {
		c.at = t.AsTime()
	}
	c.announce(reply)
	return nil
}

func (c *call) rollback(req *spannerpb.RollbackRequest, reply *emptypb.Empty) error {
	t, _ := spannerwire.ParseTransaction(req.GetTransactionId())
	if t.Mode == spannerwire.Postponed {
		return nil // a commit that fails ends what it began
	}
	c.session, c.at = req.GetSession(), t.Now
	c.m.sightings.take(c.transactionKey(t.ID))
	req = shallow(req)
	req.TransactionId = t.ID
	return c.conn.forward(c.ctx, spannerpb.Spanner_Rollback_FullMethodName, req, reply)
}

// releaseTimeout bounds a rollback, which must run even if the call was cancelled.
const releaseTimeout = 5 * time.Second

// release rolls the call's transaction back, if it has begun. A failure only
// means that Spanner frees the locks later. It waits no longer than the caller will.
func (c *call) release() {
	c.began = nil
	req := &spannerpb.RollbackRequest{Session: c.session, TransactionId: c.selector.GetId()}
	if req.GetTransactionId() == nil {
		return
	}
	ctx, done := context.WithTimeout(context.WithoutCancel(c.ctx), releaseTimeout)
	go func(conn conn) {
		defer done()
		_ = conn.inject(ctx, spannerpb.Spanner_Rollback_FullMethodName, req, new(emptypb.Empty))
	}(c.conn)
	select {
	case <-ctx.Done():
	case <-c.ctx.Done():
	}
}

// abandon releases a transaction that the client will never hear of.
func (c *call) abandon() {
	if c.began != nil {
		c.release()
	}
}

// abort rolls the caller's transaction back, and returns the error that has the
// client run it again.
func (c *call) abort(reason string) error {
	c.release()
	return aborted(reason)
}

func aborted(reason string) error {
	return status.Error(codes.Aborted, "cloudttl: the transaction must be retried: "+reason)
}

func retrying(ctx context.Context, attempt func() error, on ...codes.Code) error {
	return gax.Invoke(ctx, func(context.Context, gax.CallSettings) error { return attempt() },
		gax.WithRetry(func() gax.Retryer { return gax.OnCodes(on, spanner.DefaultRetryBackoff) }))
}

// alone runs work in a read-write transaction of its own, at the call's instant,
// and commits the mutations that it returns as they are. Aborts are retried.
func (c *call) alone(work func(*call) ([]*spannerpb.Mutation, error)) (*spannerpb.CommitResponse, error) {
	return c.aloneWith(readWriteOptions(), work)
}

func readWriteOptions() *spannerpb.TransactionOptions {
	return &spannerpb.TransactionOptions{Mode: &spannerpb.TransactionOptions_ReadWrite_{ReadWrite: &spannerpb.TransactionOptions_ReadWrite{}}}
}

func (c *call) aloneWith(options *spannerpb.TransactionOptions, work func(*call) ([]*spannerpb.Mutation, error)) (*spannerpb.CommitResponse, error) {
	reply := new(spannerpb.CommitResponse)
	err := retrying(c.ctx, func() error {
		own := c.beside(selectBegin(options))
		own.mode = readWrite
		defer own.abandon()
		mutations, err := work(own)
		if c.schema = own.schema; err != nil {
			return err
		}
		req := own.commitRequest(&spannerpb.CommitRequest{Session: c.session, RequestOptions: own.ownOptions()}, mutations)
		own.began = nil
		return own.commitOwn(req, reply, func(req *spannerpb.CommitRequest) error {
			c.m.rec.ExtraRPC(c.ctx, c.table, telemetry.Reclaim)
			return retrying(c.ctx, func() error { return c.conn.inject(c.ctx, spannerpb.Spanner_Commit_FullMethodName, req, reply) }, codes.Unavailable)
		})
	}, codes.Aborted, codes.Unavailable)
	return reply, err
}

// beside returns a call at the same instant in another transaction.
func (c *call) beside(selector *spannerpb.TransactionSelector) *call {
	return &call{ctx: c.ctx, m: c.m, conn: c.conn, schema: c.schema, table: c.table, session: c.session, options: c.options, selector: selector, at: c.at}
}
