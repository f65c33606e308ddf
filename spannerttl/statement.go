package spannerttl

import (
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/proto"
)

// This file carries statements to the hooks that rewrite them, and on to Spanner.

// statement returns what to send for a statement or, where it has run already,
// its answer. serverToken resumes it.
func (c *call) statement(req *spannerpb.ExecuteSqlRequest, serverToken []byte) (out *spannerpb.ExecuteSqlRequest, answer *spannerpb.ResultSet, err error) {
	if err := c.enter(req.GetSession(), req.GetRequestOptions(), req.GetTransaction()); err != nil {
		return nil, nil, err
	}
	c.distrustReads()
	if sent := c.m.statements.recall(req); sent != nil && c.selector.GetId() != nil {
		out = shallow(sent)
	} else {
		out = shallow(req)
		out.Seqno = c.sequence(req.GetSeqno())
		if answer, err = c.rewriteSQL(out); err != nil || answer != nil {
			return nil, answer, err
		}
	}
	out.Transaction, out.ResumeToken = c.transaction(), serverToken
	return out, nil, nil
}

func (s *stream) openStatement(req *spannerpb.ExecuteSqlRequest) error {
	r, err := s.resume(req.GetResumeToken())
	if err != nil {
		return err
	}
	sent, answer, err := s.statement(req, r.Server)
	if err != nil {
		return err
	}
	if answer != nil {
		s.server = &answeredStream{ctx: s.ctx, answer: answer}
		return nil
	}
	s.req, s.sent, s.token = req, sent, r.Server
	if s.server, err = s.conn.open(s.ctx, s.method, sent); err == nil && req.GetQueryMode() == spannerpb.ExecuteSqlRequest_PLAN {
		s.server = plannedStream{s.server, req, sent}
	}
	return s.failed(err)
}

// mayReplay reports whether, after err, the client may send DML again that has run.
func (c *call) mayReplay(err error) bool { return c.mode == readWrite && isRetried(err) }

func (c *call) executeSQL(req *spannerpb.ExecuteSqlRequest, reply *spannerpb.ResultSet) error {
	out, answer, err := c.statement(req, req.GetResumeToken())
	if err != nil {
		return err
	}
	if answer != nil {
		reply.Metadata, reply.Stats, reply.PrecommitToken = c.announceIn(answer.GetMetadata()), answer.GetStats(), c.latest(nil)
		return nil
	}
	if err = c.forwardForResult(spannerpb.Spanner_ExecuteSql_FullMethodName, out, reply); c.mayReplay(err) {
		c.m.statements.remember(req, out)
	}
	hideAddedParams(reply.GetMetadata(), req, out)
	return err
}

func (c *call) forwardForResult(method string, req proto.Message, reply *spannerpb.ResultSet) error {
	if err := c.conn.forward(c.ctx, method, req, reply); err != nil {
		return err
	}
	reply.Metadata, reply.PrecommitToken = c.announceIn(reply.GetMetadata()), c.latest(reply.GetPrecommitToken())
	return nil
}

func (c *call) executeBatchDML(req *spannerpb.ExecuteBatchDmlRequest, reply *spannerpb.ExecuteBatchDmlResponse) error {
	if err := c.enter(req.GetSession(), req.GetRequestOptions(), req.GetTransaction()); err != nil {
		return err
	}
	c.distrustReads()
	var answer *spannerpb.ExecuteBatchDmlResponse
	out := c.m.batches.recall(req)
	if out == nil || c.selector.GetId() == nil {
		out = shallow(req)
		out.Seqno = c.sequence(req.GetSeqno())
		var err error
		if answer, err = c.rewriteBatchDML(out); err != nil {
			return err
		}
		out.Transaction = c.transaction()
	}
	if answer != nil {
		proto.Merge(reply, answer)
	} else if err := c.conn.forward(c.ctx, spannerpb.Spanner_ExecuteBatchDml_FullMethodName, out, reply); err != nil {
		if c.mayReplay(err) {
			c.m.batches.remember(req, out)
		}
		return err
	}
	if results := reply.GetResultSets(); len(results) > 0 {
		results[0].Metadata = c.announceIn(results[0].GetMetadata())
	}
	c.abandon() // with no result to carry its ID, the client begins another
	reply.PrecommitToken = c.latest(reply.GetPrecommitToken())
	return nil
}

func (c *call) partitionQuery(req *spannerpb.PartitionQueryRequest, reply *spannerpb.PartitionResponse) error {
	if err := c.enter(req.GetSession(), nil, req.GetTransaction()); err != nil {
		return err
	}
	out := shallow(req)
	if err := c.rewritePartitionQuery(out); err != nil {
		return err
	}
	out.Transaction = c.transaction()
	return c.forwardForPartitions(spannerpb.Spanner_PartitionQuery_FullMethodName, out, reply)
}

func (c *call) forwardForPartitions(method string, req proto.Message, reply *spannerpb.PartitionResponse) error {
	err := c.conn.forward(c.ctx, method, req, reply)
	reply.Transaction = c.announce(reply.GetTransaction())
	return err
}
