package spannerttl

import (
	"context"
	"strings"
	"sync/atomic"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

// The middleware is what the calls of one database share.
type middleware struct {
	cfg       Config
	sessions  string          // how the names of the database's sessions start
	client    *spanner.Client // for the schema and the clock
	rec       *telemetry.Recorder
	clock     *clock
	sightings sightings

	latest              atomic.Pointer[snapshot]
	earlier             *lru.Cache[uint32, *snapshot]
	loads, looks, syncs *sharedRun    // of the schema, the deletion policies and the clock
	doubts              chan struct{} // asks for an early refresh

	commits    replays[spannerpb.CommitRequest, commitPlan]
	aborts     replays[byte, []byte] // from the client's ID for a postponed transaction to the server's
	statements replays[spannerpb.ExecuteSqlRequest, spannerpb.ExecuteSqlRequest]
	batches    replays[spannerpb.ExecuteBatchDmlRequest, spannerpb.ExecuteBatchDmlRequest]
}

// passes reports whether a call can go on unseen.
func (m *middleware) passes(ctx context.Context, method string) bool {
	switch method {
	case spannerpb.Spanner_CreateSession_FullMethodName, spannerpb.Spanner_BatchCreateSessions_FullMethodName,
		spannerpb.Spanner_GetSession_FullMethodName, spannerpb.Spanner_ListSessions_FullMethodName,
		spannerpb.Spanner_DeleteSession_FullMethodName, spannerpb.Spanner_FetchCacheUpdate_FullMethodName:
		return true
	}
	if d := directiveOf(ctx); d != nil && d.unchanged {
		d.witness(m)
		return true
	}
	// A client hands its options on to the login and monitoring services.
	return !strings.HasPrefix(method, "/google.spanner.") || strings.HasPrefix(method, "/google.spanner.admin.")
}

func (m *middleware) interceptUnary(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if m.passes(ctx, method) {
		return invoker(ctx, method, req, reply, cc, opts...)
	}
	c := &call{ctx: ctx, m: m, conn: conn{cc: cc, invoker: invoker, opts: opts}}
	err := c.unary(method, req, reply)
	if err != nil {
		c.abandon()
	}
	return m.rec.Refused(ctx, c.table, err)
}

func (c *call) unary(method string, req, reply any) error {
	switch method {
	case spannerpb.Spanner_BeginTransaction_FullMethodName:
		return dispatch(method, c.begin, req, reply)
	case spannerpb.Spanner_Commit_FullMethodName:
		return dispatch(method, c.commit, req, reply)
	case spannerpb.Spanner_Rollback_FullMethodName:
		return dispatch(method, c.rollback, req, reply)
	case spannerpb.Spanner_Read_FullMethodName:
		return dispatch(method, c.read, req, reply)
	case spannerpb.Spanner_PartitionRead_FullMethodName:
		return dispatch(method, c.partitionRead, req, reply)
	case spannerpb.Spanner_ExecuteSql_FullMethodName:
		return dispatch(method, c.executeSQL, req, reply)
	case spannerpb.Spanner_ExecuteBatchDml_FullMethodName:
		return dispatch(method, c.executeBatchDML, req, reply)
	case spannerpb.Spanner_PartitionQuery_FullMethodName:
		return dispatch(method, c.partitionQuery, req, reply)
	default:
		return errUnknownRPC(method)
	}
}

func dispatch[Req, Reply any](method string, handle func(*Req, *Reply) error, req, reply any) error {
	in, inOK := req.(*Req)
	out, outOK := reply.(*Reply)
	if !inOK || !outOK {
		return errUnknownRPC(method)
	}
	return handle(in, out)
}

func (m *middleware) interceptStream(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, streamer grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if m.passes(ctx, method) {
		return streamer(ctx, desc, cc, method, opts...)
	}
	switch method {
	case spannerpb.Spanner_StreamingRead_FullMethodName, spannerpb.Spanner_ExecuteStreamingSql_FullMethodName, spannerpb.Spanner_BatchWrite_FullMethodName:
		return &stream{call: call{ctx: ctx, m: m, conn: conn{cc: cc, streamer: streamer, opts: opts}}, method: method}, nil
	default:
		return nil, m.rec.Refused(ctx, "", errUnknownRPC(method))
	}
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // it fails only for a size of zero
	return cache
}

func errUnknownRPC(method string) error {
	return refusal.Errorf("%w: this version does not know the call %s, which could carry rows; upgrade cloudttl, or make the call with a bare client",
		expiry.ErrUnsupported, method)
}

func errOtherDatabase() error {
	return refusal.Errorf("%w: the middleware of one database is installed on a client of another; make a Client for each", expiry.ErrUnsupported)
}
