package spannerttl

import (
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/proto"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerwire"
)

// A transaction that only writes mutations, as Apply's does, is one call to begin
// and one to commit. Where the commit must read first, that read can begin the
// transaction. So the first call is answered here, under an ID that holds its
// options, and reclaiming costs no round trip at all.

// postpone answers a call to begin the call's transaction.
func (c *call) postpone(reply *spannerpb.Transaction) error {
	options, err := proto.Marshal(c.selector.GetBegin())
	reply.Id = spannerwire.Transaction{ID: options, Mode: spannerwire.Postponed, Now: c.at}.Token()
	return err
}

// postponedOptions returns the options of a postponed transaction, in the server's terms.
func postponedOptions(t spannerwire.Transaction) (*spannerpb.TransactionOptions, error) {
	options := new(spannerpb.TransactionOptions)
	return options, proto.Unmarshal(t.ID, options)
}

func errPostponed() error {
	return refusal.Errorf("%w: a transaction that began with a mutation key can only commit; begin it without one to read or run statements", expiry.ErrUnsupported)
}

// beginLate begins a postponed transaction that needed no read after all. A
// single-use one would not do: a retry could apply it twice.
func (c *call) beginLate(mutations []*spannerpb.Mutation) error {
	req := &spannerpb.BeginTransactionRequest{Session: c.session, Options: c.selector.GetBegin(), RequestOptions: c.options}
	if len(mutations) > 0 {
		req.MutationKey = mutations[0]
	}
	t := new(spannerpb.Transaction)
	err := c.conn.inject(c.ctx, spannerpb.Spanner_BeginTransaction_FullMethodName, req, t)
	c.absorb(&spannerpb.ResultSetMetadata{Transaction: t}, nil)
	return err
}

// serverID returns the server's ID for the transaction that a retry names as its
// previous one, whose priority for locks it inherits. token is t as the client holds it.
func (m *middleware) serverID(token []byte, t spannerwire.Transaction) ([]byte, error) {
	if t.Mode != spannerwire.Postponed {
		return t.ID, nil
	}
	if id := m.aborts.recall(&token[0]); id != nil {
		return *id, nil
	}
	options, err := postponedOptions(t) // it never began, so its own previous one stands
	return options.GetReadWrite().GetMultiplexedSessionPreviousTransactionId(), err
}
