package spannertest

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
)

// A Proxy adds to the emulator what the real service has. A request that breaks
// the service's rules fails the test. End the name of a cascading foreign key in
// _cascade, and INFORMATION_SCHEMA shows that it cascades.
type Proxy struct {
	endpoint
	log

	tb      testing.TB
	backend spannerpb.SpannerClient

	mu      sync.Mutex
	script  Script
	txns    map[string]*transaction
	streams map[uint64]*recording
	serial  uint64
}

// A Script is how a Proxy behaves. The zero value never fails.
type Script struct {
	// Split cuts a result into messages. If it is nil, the result is one message.
	Split Splitter
	// RepeatTokens gives only every third message a new resume token. The others
	// repeat the last one.
	RepeatTokens bool
	// Fail is asked at each Point, from many goroutines. An error ends the call.
	// With Aborted, the transaction is rolled back; one that has committed goes on.
	Fail func(Point) error
	// CommitTwice makes each commit ask for a second one with a newer token.
	CommitTwice bool
}

// A Point is a place where a call can fail.
type Point struct {
	Call
	Stage Stage
	Index int // of a stream's message, or a BatchWrite's group
}

// A Stage is how far a call has come.
type Stage uint8

// The stages.
const (
	Arrived Stage = iota // nothing is done yet
	Done                 // the work is done, and the reply is not yet sent
	Sending              // a stream's next message is due
)

// Retryable returns an error that the client may retry without delay.
func Retryable(code codes.Code) error {
	s, _ := status.New(code, "scripted failure").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(time.Microsecond)})
	return s.Err()
}

// NewProxy starts a Proxy in front of the emulator at addr.
func NewProxy(tb testing.TB, addr string) *Proxy {
	tb.Helper()
	if addr == "" {
		tb.Skip("the proxy stands only in front of the emulator")
	}
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = conn.Close() })
	p := &Proxy{tb: tb, backend: spannerpb.NewSpannerClient(conn), txns: map[string]*transaction{}, streams: map[uint64]*recording{}}
	p.endpoint = listen(tb, proxyService{Proxy: p})
	return p
}

// Run sets the script for the calls that follow.
func (p *Proxy) Run(s Script) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.script = s
}

func (p *Proxy) current() Script {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.script
}

// reach asks the script about a point. id is the call's transaction, if known.
func (p *Proxy) reach(ctx context.Context, at Point, id []byte) error {
	if at.Stage == Arrived {
		p.record(at.Method, at.Request)
	}
	fail := p.current().Fail
	if fail == nil {
		return nil
	}
	err := fail(at)
	if status.Code(err) == codes.Aborted && !p.abort(ctx, id) {
		return nil
	}
	return err
}

// breach fails the test, and returns an error for the client.
func (p *Proxy) breach(format string, args ...any) error {
	p.tb.Errorf("Spanner would reject this: "+format, args...)
	return status.Errorf(codes.InvalidArgument, format, args...)
}

type proxyService struct {
	spannerpb.UnimplementedSpannerServer
	*Proxy
}

func (s proxyService) CreateSession(ctx context.Context, req *spannerpb.CreateSessionRequest) (*spannerpb.Session, error) {
	return s.backend.CreateSession(ctx, req)
}

// relay runs a unary call between its two points.
func relay[Reply any](ctx context.Context, p *Proxy, method string, req proto.Message, id []byte, work func() (*Reply, error)) (*Reply, error) {
	if err := p.reach(ctx, Point{Call: Call{method, req}}, id); err != nil {
		return nil, err
	}
	reply, err := work()
	if err == nil {
		if err = p.reach(ctx, Point{Call: Call{method, req}, Stage: Done}, id); err != nil {
			p.abort(ctx, begunBy(reply)) // nobody has its ID, so the service would time it out
		}
	}
	return reply, err
}

func (s proxyService) BeginTransaction(ctx context.Context, req *spannerpb.BeginTransactionRequest) (*spannerpb.Transaction, error) {
	return relay(ctx, s.Proxy, "BeginTransaction", req, nil, func() (*spannerpb.Transaction, error) {
		t, err := s.backend.BeginTransaction(ctx, req)
		if err == nil && req.GetOptions().GetReadWrite() != nil {
			if err = s.begun(req.GetSession(), req.GetOptions(), t.GetId()); req.GetMutationKey() != nil {
				t.PrecommitToken = s.nextToken(t.GetId())
			}
		}
		return t, err
	})
}

func (s proxyService) Rollback(ctx context.Context, req *spannerpb.RollbackRequest) (*emptypb.Empty, error) {
	return relay(ctx, s.Proxy, "Rollback", req, req.GetTransactionId(), func() (*emptypb.Empty, error) {
		s.update(req.GetTransactionId(), func(t *transaction) { t.ended = true })
		return s.backend.Rollback(ctx, req)
	})
}

func (s proxyService) Commit(ctx context.Context, req *spannerpb.CommitRequest) (*spannerpb.CommitResponse, error) {
	return relay(ctx, s.Proxy, "Commit", req, req.GetTransactionId(), func() (*spannerpb.CommitResponse, error) { return s.commit(ctx, req) })
}

func (s proxyService) Read(ctx context.Context, req *spannerpb.ReadRequest) (*spannerpb.ResultSet, error) {
	return relay(ctx, s.Proxy, "Read", req, req.GetTransaction().GetId(), func() (*spannerpb.ResultSet, error) { return s.result(ctx, req) })
}

func (s proxyService) ExecuteSql(ctx context.Context, req *spannerpb.ExecuteSqlRequest) (*spannerpb.ResultSet, error) {
	return relay(ctx, s.Proxy, "ExecuteSql", req, req.GetTransaction().GetId(), func() (*spannerpb.ResultSet, error) { return s.result(ctx, req) })
}

// result runs a read or a statement on the emulator.
func (p *Proxy) result(ctx context.Context, req rowRequest) (set *spannerpb.ResultSet, err error) {
	statement, _ := req.(*spannerpb.ExecuteSqlRequest)
	if err := p.admit(req, statement.GetSeqno(), statement.GetLastStatement()); err != nil {
		return nil, err
	}
	if read, ok := req.(*spannerpb.ReadRequest); ok {
		set, err = p.backend.Read(ctx, read)
	} else {
		set, err = p.backend.ExecuteSql(ctx, statement)
	}
	if p.noteAbort(req, err); err == nil {
		set.PrecommitToken, err = p.answered(req, set.GetMetadata())
	}
	if strings.Contains(strings.ToLower(statement.GetSql()), "information_schema.") {
		showCascades(set.GetRows())
	}
	return set, err
}

// showCascades mends the emulator's report that every foreign key is NO ACTION,
// for those whose name ends in _cascade.
func showCascades(rows []*structpb.ListValue) {
	for _, row := range rows {
		named := slices.ContainsFunc(row.GetValues(), func(v *structpb.Value) bool { return strings.HasSuffix(v.GetStringValue(), "_cascade") })
		for i, v := range row.GetValues() {
			if named && v.GetStringValue() == "NO ACTION" {
				row.Values[i] = structpb.NewStringValue("CASCADE")
			}
		}
	}
}

func (s proxyService) ExecuteBatchDml(ctx context.Context, req *spannerpb.ExecuteBatchDmlRequest) (*spannerpb.ExecuteBatchDmlResponse, error) {
	return relay(ctx, s.Proxy, "ExecuteBatchDml", req, req.GetTransaction().GetId(), func() (*spannerpb.ExecuteBatchDmlResponse, error) {
		if err := s.admit(req, req.GetSeqno(), req.GetLastStatements()); err != nil {
			return nil, err
		}
		reply, err := s.backend.ExecuteBatchDml(ctx, req)
		s.noteAbort(req, cmp.Or(err, status.ErrorProto(reply.GetStatus())))
		if results := reply.GetResultSets(); len(results) > 0 {
			reply.PrecommitToken, err = s.answered(req, results[0].GetMetadata())
		} else if err == nil {
			reply.PrecommitToken = nil
		}
		return reply, err
	})
}

func (s proxyService) PartitionRead(ctx context.Context, req *spannerpb.PartitionReadRequest) (*spannerpb.PartitionResponse, error) {
	return relay(ctx, s.Proxy, "PartitionRead", req, nil, func() (*spannerpb.PartitionResponse, error) { return s.backend.PartitionRead(ctx, req) })
}

func (s proxyService) PartitionQuery(ctx context.Context, req *spannerpb.PartitionQueryRequest) (*spannerpb.PartitionResponse, error) {
	return relay(ctx, s.Proxy, "PartitionQuery", req, nil, func() (*spannerpb.PartitionResponse, error) { return s.backend.PartitionQuery(ctx, req) })
}

// BatchWrite applies the groups last to first, as the service may.
func (s proxyService) BatchWrite(req *spannerpb.BatchWriteRequest, out spannerpb.Spanner_BatchWriteServer) error {
	ctx, call := out.Context(), Call{"BatchWrite", req}
	if err := s.reach(ctx, Point{Call: call}, nil); err != nil {
		return err
	}
	single := &spannerpb.CommitRequest_SingleUseTransaction{SingleUseTransaction: &spannerpb.TransactionOptions{
		Mode: &spannerpb.TransactionOptions_ReadWrite_{ReadWrite: new(spannerpb.TransactionOptions_ReadWrite)},
	}}
	for i := len(req.GetMutationGroups()) - 1; i >= 0; i-- {
		if err := s.reach(ctx, Point{call, Sending, i}, nil); err != nil {
			return err
		}
		commit := &spannerpb.CommitRequest{Session: req.GetSession(), Transaction: single, Mutations: req.GetMutationGroups()[i].GetMutations()}
		reply, err := s.backend.Commit(ctx, commit)
		for status.Code(err) == codes.Aborted {
			reply, err = s.backend.Commit(ctx, commit)
		}
		index := int32(i) //nolint:gosec // a request holds far fewer
		if err := out.Send(&spannerpb.BatchWriteResponse{Indexes: []int32{index}, Status: status.Convert(err).Proto(), CommitTimestamp: reply.GetCommitTimestamp()}); err != nil {
			return err
		}
	}
	return nil
}
