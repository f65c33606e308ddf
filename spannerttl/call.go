package spannerttl

import (
	"context"
	"strings"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/internal/spannerwire"
)

const (
	readOnly       = spannerwire.ReadOnly
	readWrite      = spannerwire.ReadWrite
	partitionedDML = spannerwire.PartitionedDML
)

// A call is one RPC of the client's on its way through the middleware.
type call struct {
	ctx    context.Context
	m      *middleware
	conn   conn
	schema *snapshot
	table  string // for telemetry, where there is one

	session  string
	options  *spannerpb.RequestOptions
	selector *spannerpb.TransactionSelector // in the server's terms
	mode     spannerwire.Mode
	at       time.Time
	commits  bool // it is the transaction's commit
	judged   bool // the request depends on at
	resumed  bool // the stream has run before, so nothing may be injected
	reloaded bool // the schema was read for this call

	// What the injected calls leave behind.
	began     *spannerpb.Transaction // in place of the caller's inline begin
	precommit *spannerpb.MultiplexedSessionPrecommitToken
	seqno     int64
}

// now returns the instant at which the call's transaction judges expiry.
func (c *call) now() time.Time {
	c.judged = true
	return c.at
}

func (c *call) nowValue() *structpb.Value { return spannerplan.Timestamp(c.now()) }

// enter learns the call's transaction from what the client sent.
func (c *call) enter(session string, options *spannerpb.RequestOptions, selector *spannerpb.TransactionSelector) error {
	if !strings.HasPrefix(session, c.m.sessions) && !sameDatabase(session, c.m.sessions) {
		return errOtherDatabase()
	}
	c.session, c.options, c.selector = session, options, selector
	if c.schema == nil {
		c.schema = c.m.current()
	}
	switch s := selector.GetSelector().(type) {
	case *spannerpb.TransactionSelector_Id:
		return c.rejoin(s.Id)
	case *spannerpb.TransactionSelector_Begin:
		options, err := c.beginning(s.Begin)
		c.selector = selectBegin(options)
		return err
	default:
		return c.readClock(selector.GetSingleUse().GetReadOnly())
	}
}

// rejoin enters a transaction by the ID that the client has for it.
func (c *call) rejoin(token []byte) error {
	t, ok := spannerwire.ParseTransaction(token)
	switch {
	case !ok:
		return c.readClock(nil) // a bare client began it, and shared its partitions
	case t.Mode != spannerwire.Postponed:
		c.selector, c.mode, c.at = selectID(t.ID), t.Mode, t.Now
		return nil
	case !c.commits:
		return errPostponed()
	}
	options, err := postponedOptions(t)
	c.selector, c.mode, c.at = selectBegin(options), readWrite, t.Now
	return err
}

// sameDatabase compares all but the project, which has both a name and a number.
func sameDatabase(session, sessions string) bool {
	_, a, _ := strings.Cut(session, "/instances/")
	_, b, _ := strings.Cut(sessions, "/instances/")
	return strings.HasPrefix(a, b)
}

func selectID(id []byte) *spannerpb.TransactionSelector {
	return &spannerpb.TransactionSelector{Selector: &spannerpb.TransactionSelector_Id{Id: id}}
}

func selectBegin(options *spannerpb.TransactionOptions) *spannerpb.TransactionSelector {
	return &spannerpb.TransactionSelector{Selector: &spannerpb.TransactionSelector_Begin{Begin: options}}
}

// beginning settles the mode and the instant of a new transaction, and returns
// its options in the server's terms. The retry of an aborted one keeps its instant.
func (c *call) beginning(options *spannerpb.TransactionOptions) (*spannerpb.TransactionOptions, error) {
	switch {
	case options.GetReadOnly() != nil:
		err := c.readClock(options.GetReadOnly())
		return c.pinned(options), err
	case options.GetPartitionedDml() != nil:
		c.mode = partitionedDML
		return options, c.readClock(nil)
	}
	c.mode = readWrite
	token := options.GetReadWrite().GetMultiplexedSessionPreviousTransactionId()
	previous, ok := spannerwire.ParseTransaction(token)
	if !ok {
		return options, c.readClock(nil)
	}
	c.at = previous.Now
	id, err := c.m.serverID(token, previous)
	mode := shallow(options.GetReadWrite())
	mode.MultiplexedSessionPreviousTransactionId = id
	options = shallow(options)
	options.Mode = &spannerpb.TransactionOptions_ReadWrite_{ReadWrite: mode}
	return options, err
}

// readClock sets the call's instant. A stale read judges at its own timestamp.
func (c *call) readClock(bound *spannerpb.TransactionOptions_ReadOnly) error {
	switch {
	case c.resumed:
		return nil
	case bound.GetReadTimestamp() != nil:
		c.at = bound.GetReadTimestamp().AsTime()
		return nil
	}
	now, err := c.m.now(c.ctx)
	c.at = now.Add(-bound.GetExactStaleness().AsDuration())
	if least := bound.GetMinReadTimestamp(); least != nil && least.AsTime().After(c.at) {
		c.at = least.AsTime()
	}
	return err
}

// pinned returns read-only options under which Spanner reads at the call's
// instant, and not at one of its own choosing. A strong read is inside every
// bound. A clock from [Config.Now] is not Spanner's, so its times are never sent.
func (c *call) pinned(options *spannerpb.TransactionOptions) *spannerpb.TransactionOptions {
	bound := options.GetReadOnly()
	pin := &spannerpb.TransactionOptions_ReadOnly{ReturnReadTimestamp: bound.GetReturnReadTimestamp()}
	switch {
	case bound.GetMaxStaleness() != nil:
		pin.TimestampBound = &spannerpb.TransactionOptions_ReadOnly_Strong{Strong: true}
	case c.m.cfg.Now == nil && (bound.GetExactStaleness() != nil || bound.GetMinReadTimestamp() != nil):
		pin.TimestampBound = &spannerpb.TransactionOptions_ReadOnly_ReadTimestamp{ReadTimestamp: timestamppb.New(c.at)}
	case bound.GetMinReadTimestamp() != nil:
		pin.TimestampBound = &spannerpb.TransactionOptions_ReadOnly_Strong{Strong: true}
	default:
		return options
	}
	options = shallow(options)
	options.Mode = &spannerpb.TransactionOptions_ReadOnly_{ReadOnly: pin}
	return options
}

// transaction returns the selector for the caller's request, once it is planned.
func (c *call) transaction() *spannerpb.TransactionSelector {
	if options := c.selector.GetSingleUse(); options != nil && c.judged {
		if pinned := c.pinned(options); pinned != options {
			return &spannerpb.TransactionSelector{Selector: &spannerpb.TransactionSelector_SingleUse{SingleUse: pinned}}
		}
	}
	return c.selector
}

// resume takes over the state of an earlier attempt at a stream, before enter.
func (c *call) resume(token []byte) (spannerwire.Resume, error) {
	if len(token) == 0 {
		return spannerwire.Resume{}, nil
	}
	r, ok := spannerwire.ParseResume(token)
	if c.schema = c.m.snapshotOf(r.Schema); !ok || c.schema == nil {
		return r, refusal.Errorf("%w: the stream cannot be resumed, because another client began it or the schema has changed too often since; run the read again",
			expiry.ErrUnsupported)
	}
	c.resumed, c.at = true, r.Now
	return r, nil
}

// announce gives the client the transaction that its request began, if it did,
// under an ID that carries the transaction's instant. t is the server's, or nil.
func (c *call) announce(t *spannerpb.Transaction) *spannerpb.Transaction {
	if c.began != nil {
		t, c.began = c.began, nil
	}
	if len(t.GetId()) > 0 {
		t.Id = spannerwire.Transaction{ID: t.GetId(), Mode: c.mode, Now: c.at}.Token()
	}
	return t
}

// announceIn is announce for the metadata of a result, which may be nil.
func (c *call) announceIn(md *spannerpb.ResultSetMetadata) *spannerpb.ResultSetMetadata {
	if md == nil && c.began != nil {
		md = new(spannerpb.ResultSetMetadata)
	}
	if md != nil {
		md.Transaction = c.announce(md.GetTransaction())
	}
	return md
}

// latest returns whichever of a precommit token and the call's is newer.
func (c *call) latest(token *spannerpb.MultiplexedSessionPrecommitToken) *spannerpb.MultiplexedSessionPrecommitToken {
	if token == nil || c.precommit != nil && c.precommit.GetSeqNum() > token.GetSeqNum() {
		return c.precommit
	}
	return token
}
