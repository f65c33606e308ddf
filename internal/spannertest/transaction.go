package spannertest

import (
	"context"
	"regexp"
	"strings"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// A transaction is what the proxy knows of a read-write transaction.
type transaction struct {
	session  string
	tokens   int32 // the number of the latest precommit token
	seqno    int64 // of the latest DML
	dml      proto.Message
	sealed   bool // by a last statement
	aborted  bool
	ended    bool
	first    *spannerpb.CommitRequest // which was told to commit again
	last     *spannerpb.CommitRequest
	response *spannerpb.CommitResponse
}

// update runs f on a transaction, if the proxy knows it.
func (p *Proxy) update(id []byte, f func(*transaction)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.txns[string(id)]; t != nil {
		f(t)
	}
}

// Open returns how many read-write transactions have begun and not ended.
func (p *Proxy) Open() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	open := 0
	for _, t := range p.txns {
		if !t.ended {
			open++
		}
	}
	return open
}

// Writes reports whether id is that of a read-write transaction.
func (p *Proxy) Writes(id []byte) (writes bool) {
	p.update(id, func(*transaction) { writes = true })
	return writes
}

// begunBy returns the ID of the transaction that a reply announces, or nil.
func begunBy(reply any) []byte {
	switch r := reply.(type) {
	case *spannerpb.Transaction:
		return r.GetId()
	case *spannerpb.ResultSet:
		return r.GetMetadata().GetTransaction().GetId()
	case *spannerpb.ExecuteBatchDmlResponse:
		if results := r.GetResultSets(); len(results) > 0 {
			return begunBy(results[0])
		}
	}
	return nil
}

func (p *Proxy) begun(session string, options *spannerpb.TransactionOptions, id []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.txns[string(id)] = &transaction{session: session}
	if previous := options.GetReadWrite().GetMultiplexedSessionPreviousTransactionId(); len(previous) > 0 && p.txns[string(previous)] == nil {
		return p.breach("the previous transaction's ID %q is not one that the server gave", previous)
	}
	return nil
}

// abort returns false for a transaction that has committed.
func (p *Proxy) abort(ctx context.Context, id []byte) bool {
	var session string
	var committed bool
	p.update(id, func(t *transaction) {
		if committed = t.response != nil; !committed {
			t.aborted, t.ended, session = true, true, t.session
		}
	})
	if session != "" {
		_, _ = p.backend.Rollback(ctx, &spannerpb.RollbackRequest{Session: session, TransactionId: id})
	}
	return !committed
}

// noteAbort ends a transaction that the emulator has aborted.
func (p *Proxy) noteAbort(req transactional, err error) {
	if status.Code(err) == codes.Aborted {
		p.update(req.GetTransaction().GetId(), func(t *transaction) { t.ended = true })
	}
}

func (p *Proxy) nextToken(id []byte) (token *spannerpb.MultiplexedSessionPrecommitToken) {
	p.update(id, func(t *transaction) {
		t.tokens++
		token = &spannerpb.MultiplexedSessionPrecommitToken{PrecommitToken: id, SeqNum: t.tokens}
	})
	return token
}

type transactional interface {
	proto.Message
	GetSession() string
	GetTransaction() *spannerpb.TransactionSelector
}

var isDML = regexp.MustCompile(`(?i)^\s*(insert|update|delete)\b`)

// admit applies the rules for a request in a transaction that has begun.
func (p *Proxy) admit(req transactional, seqno int64, last bool) (err error) {
	query, _ := req.(*spannerpb.ExecuteSqlRequest)
	_, batch := req.(*spannerpb.ExecuteBatchDmlRequest)
	p.update(req.GetTransaction().GetId(), func(t *transaction) {
		dml := batch || isDML.MatchString(query.GetSql())
		switch {
		case t.aborted:
			err = Retryable(codes.Aborted)
		case t.response != nil:
			err = p.breach("a request follows the commit")
		case dml && t.dml != nil && seqno == t.seqno:
			if !proto.Equal(req, t.dml) {
				err = p.breach("a replay differs from its request:\n%v\n%v", req, t.dml)
			}
		case t.sealed:
			err = status.Error(codes.FailedPrecondition, "a request follows the last statement")
		case dml && seqno <= t.seqno:
			err = p.breach("sequence number %d follows %d", seqno, t.seqno)
		case dml:
			t.seqno, t.dml, t.sealed = seqno, req, last
		}
	})
	return err
}

// answered returns the precommit token for a reply, if it is due one.
func (p *Proxy) answered(req transactional, md *spannerpb.ResultSetMetadata) (token *spannerpb.MultiplexedSessionPrecommitToken, err error) {
	id := req.GetTransaction().GetId()
	if options := req.GetTransaction().GetBegin(); options.GetReadWrite() != nil {
		id = md.GetTransaction().GetId()
		err = p.begun(req.GetSession(), options, id)
	}
	return p.nextToken(id), err
}

func (p *Proxy) commit(ctx context.Context, req *spannerpb.CommitRequest) (reply *spannerpb.CommitResponse, err error) {
	id, twice, out := req.GetTransactionId(), p.current().CommitTwice, proto.CloneOf(req)
	p.update(id, func(t *transaction) {
		switch {
		case t.aborted:
			err = Retryable(codes.Aborted)
		case t.last != nil && proto.Equal(req, t.last):
			reply = t.response
		case t.last != nil:
			err = p.breach("a commit's replay differs from it:\n%v\n%v", req, t.last)
		case t.first != nil && proto.Equal(req, t.first):
			reply = commitAgain(id, t)
		case req.GetPrecommitToken().GetSeqNum() != t.tokens:
			err = p.breach("the commit has precommit token %d, not %d", req.GetPrecommitToken().GetSeqNum(), t.tokens)
		case t.first != nil && len(req.GetMutations()) > 0:
			err = p.breach("a second commit carries mutations")
		case t.first != nil:
			out.Mutations = t.first.GetMutations()
		case twice:
			t.first = req
			t.tokens++
			reply = commitAgain(id, t)
		}
	})
	if err != nil || reply != nil {
		return reply, err
	}
	if id != nil {
		out.PrecommitToken = new(spannerpb.MultiplexedSessionPrecommitToken)
	}
	reply, err = p.backend.Commit(ctx, out)
	if len(out.GetMutations()) > len(req.GetMutations()) && strings.Contains(status.Convert(err).Message(), "deleted and then updated") {
		err = status.Error(codes.NotFound, "the row is missing") // as the service, which alone asks twice, answers
	}
	p.update(id, func(t *transaction) {
		if t.ended = true; err == nil {
			t.last, t.response = req, reply
		}
	})
	return reply, err
}

func commitAgain(id []byte, t *transaction) *spannerpb.CommitResponse {
	return &spannerpb.CommitResponse{MultiplexedSessionRetry: &spannerpb.CommitResponse_PrecommitToken{
		PrecommitToken: &spannerpb.MultiplexedSessionPrecommitToken{PrecommitToken: id, SeqNum: t.tokens},
	}}
}
