package spannerttl

import (
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

// seqnoStride spaces out the client's sequence numbers, which must keep rising,
// to leave room for injected DML before each.
const seqnoStride = 1 << 16

// lastSeqno is past every statement of the caller's, for the DML of a commit.
const lastSeqno = 1 << 62

// sequence returns the number under which the caller's statement is sent.
func (c *call) sequence(seqno int64) int64 {
	if c.mode != readWrite || seqno <= 0 {
		return seqno
	}
	c.seqno = (seqno - 1) * seqnoStride
	return seqno * seqnoStride
}

// ownOptions keeps the caller's priority, tags and context for an injected call.
func (c *call) ownOptions() *spannerpb.RequestOptions {
	if c.mode != readOnly || c.options.GetTransactionTag() == "" {
		return c.options
	}
	options := shallow(c.options)
	options.TransactionTag = "" // Spanner takes none on a read-only transaction
	return options
}

// absorb takes the transaction's new state from the reply to an injected call.
func (c *call) absorb(md *spannerpb.ResultSetMetadata, token *spannerpb.MultiplexedSessionPrecommitToken) {
	if t := md.GetTransaction(); c.selector.GetBegin() != nil && len(t.GetId()) > 0 {
		c.began, c.selector = t, selectID(t.GetId())
		c.precommit = c.latest(t.GetPrecommitToken())
		md.Transaction = nil
	}
	c.precommit = c.latest(token)
}

// fetch makes a key read in the caller's transaction.
func (c *call) fetch(table string, op telemetry.Op, req *spannerpb.ReadRequest) (*spannerpb.ResultSet, error) {
	c.m.rec.ExtraRPC(c.ctx, table, op)
	req.Session, req.Transaction, req.RequestOptions = c.session, c.selector, c.ownOptions()
	reply := new(spannerpb.ResultSet)
	err := c.conn.inject(c.ctx, spannerpb.Spanner_Read_FullMethodName, req, reply)
	c.absorb(reply.GetMetadata(), reply.GetPrecommitToken())
	return reply, err
}

// query runs a query in the caller's transaction.
func (c *call) query(table string, op telemetry.Op, st spannerplan.Statement) (*spannerpb.ResultSet, error) {
	c.m.rec.ExtraRPC(c.ctx, table, op)
	reply := new(spannerpb.ResultSet)
	err := c.conn.inject(c.ctx, spannerpb.Spanner_ExecuteSql_FullMethodName, &spannerpb.ExecuteSqlRequest{
		Session: c.session, Transaction: c.selector, RequestOptions: c.ownOptions(),
		Sql: st.SQL, Params: st.Params, ParamTypes: st.Types,
	}, reply)
	c.absorb(reply.GetMetadata(), reply.GetPrecommitToken())
	return reply, err
}

// outside returns a call whose reads are single-use and strong.
func (c *call) outside() *call { return c.beside(nil) }

// update runs DML in the caller's transaction, ahead of the caller's statement.
// The caller checks the reply's status. A lost reply aborts the transaction,
// since a retry of the whole call could not repeat the same requests.
func (c *call) update(table string, op telemetry.Op, statements ...*spannerpb.ExecuteBatchDmlRequest_Statement) (*spannerpb.ExecuteBatchDmlResponse, error) {
	if c.seqno++; c.seqno%seqnoStride == 0 {
		return nil, status.Errorf(codes.InvalidArgument, "cloudttl: the batch needs more than %d steps; split it", seqnoStride-1)
	}
	c.m.rec.ExtraRPC(c.ctx, table, op)
	reply := new(spannerpb.ExecuteBatchDmlResponse)
	err := c.conn.inject(c.ctx, spannerpb.Spanner_ExecuteBatchDml_FullMethodName, &spannerpb.ExecuteBatchDmlRequest{
		Session: c.session, Transaction: c.selector, RequestOptions: c.ownOptions(),
		Statements: statements, Seqno: c.seqno,
	}, reply)
	if isRetried(err) {
		return nil, c.abort("a reply was lost")
	}
	var md *spannerpb.ResultSetMetadata
	if results := reply.GetResultSets(); len(results) > 0 {
		md = results[0].GetMetadata()
	}
	c.absorb(md, reply.GetPrecommitToken())
	return reply, err
}
