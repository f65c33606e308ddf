package spannertest

import (
	"context"
	"encoding/binary"
	"iter"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/cloudttl/cloudttl/internal/spannerschema/schematest"
)

// Database is the name of a [Stub]'s database.
const Database = "projects/p/instances/i/databases/d"

// A Result is a Stub's answer to a read or a query.
type Result struct {
	Fields []*spannerpb.StructType_Field
	// Values yields the values of each message, which holds whole rows. It may be nil.
	Values iter.Seq[[]*structpb.Value]
	// Changed is the row count of a DML statement.
	Changed int64
}

// Field describes a column of a Result.
func Field(name string, code spannerpb.TypeCode) *spannerpb.StructType_Field {
	return &spannerpb.StructType_Field{Name: name, Type: &spannerpb.Type{Code: code}}
}

// A Stub accepts every write, and answers INFORMATION_SCHEMA from a catalog.
type Stub struct {
	endpoint
	log
	// Skew is how many nanoseconds the server's clock is ahead of this machine's.
	Skew atomic.Int64

	catalog *schematest.Catalog
	answer  func(proto.Message) Result
	tokens  atomic.Uint64
}

// NewStub starts a Stub. answer is given each ReadRequest, ExecuteSqlRequest and
// statement of a batch; if it is nil, they find no rows.
func NewStub(tb testing.TB, catalog *schematest.Catalog, answer func(req proto.Message) Result) *Stub {
	tb.Helper()
	if answer == nil {
		answer = func(proto.Message) Result { return Result{} }
	}
	s := &Stub{catalog: catalog, answer: answer}
	s.endpoint = listen(tb, stubService{Stub: s})
	// Without it a client uses TLS and looks for credentials. ClientOptions decide
	// where the client goes, so the value only has to be on loopback.
	if os.Getenv("SPANNER_EMULATOR_HOST") == "" {
		tb.Setenv("SPANNER_EMULATOR_HOST", s.addr)
	}
	return s
}

func (s *Stub) now() time.Time { return time.Now().Add(time.Duration(s.Skew.Load())) }

type stubService struct {
	spannerpb.UnimplementedSpannerServer
	*Stub
}

func (stubService) CreateSession(_ context.Context, req *spannerpb.CreateSessionRequest) (*spannerpb.Session, error) {
	return &spannerpb.Session{Name: req.GetDatabase() + "/sessions/s", Multiplexed: true}, nil
}

func (s stubService) transaction(options *spannerpb.TransactionOptions, id []byte) *spannerpb.Transaction {
	t := &spannerpb.Transaction{Id: id}
	if bound := options.GetReadOnly(); bound != nil {
		if t.ReadTimestamp = bound.GetReadTimestamp(); t.GetReadTimestamp() == nil {
			t.ReadTimestamp = timestamppb.New(s.now().Add(-bound.GetExactStaleness().AsDuration()))
		}
	}
	return t
}

var stubID = []byte("transaction")

func (s stubService) metadata(selector *spannerpb.TransactionSelector, fields []*spannerpb.StructType_Field) *spannerpb.ResultSetMetadata {
	md := &spannerpb.ResultSetMetadata{RowType: &spannerpb.StructType{Fields: fields}}
	if options := selector.GetBegin(); options != nil {
		md.Transaction = s.transaction(options, stubID)
	} else if options := selector.GetSingleUse(); options != nil {
		md.Transaction = s.transaction(options, nil)
	}
	return md
}

func (s stubService) BeginTransaction(_ context.Context, req *spannerpb.BeginTransactionRequest) (*spannerpb.Transaction, error) {
	s.record("BeginTransaction", req)
	return s.transaction(req.GetOptions(), stubID), nil
}

func (s stubService) Commit(_ context.Context, req *spannerpb.CommitRequest) (*spannerpb.CommitResponse, error) {
	s.record("Commit", req)
	return &spannerpb.CommitResponse{CommitTimestamp: timestamppb.New(s.now())}, nil
}

func (s stubService) Rollback(_ context.Context, req *spannerpb.RollbackRequest) (*emptypb.Empty, error) {
	s.record("Rollback", req)
	return new(emptypb.Empty), nil
}

func (s stubService) BatchWrite(req *spannerpb.BatchWriteRequest, out spannerpb.Spanner_BatchWriteServer) error {
	s.record("BatchWrite", req)
	reply := &spannerpb.BatchWriteResponse{CommitTimestamp: timestamppb.New(s.now())}
	for range req.GetMutationGroups() {
		reply.Indexes = append(reply.Indexes, int32(len(reply.GetIndexes()))) //nolint:gosec // a request holds far fewer
	}
	return out.Send(reply)
}

// A rowRequest is a ReadRequest or an ExecuteSqlRequest.
type rowRequest interface {
	transactional
	GetResumeToken() []byte
}

func (s stubService) result(method string, req rowRequest) Result {
	s.record(method, req)
	query, _ := req.(*spannerpb.ExecuteSqlRequest)
	if query.GetSql() == "SELECT CURRENT_TIMESTAMP" {
		now := structpb.NewStringValue(s.now().UTC().Format(time.RFC3339Nano))
		return Result{Fields: []*spannerpb.StructType_Field{Field("", spannerpb.TypeCode_TIMESTAMP)}, Values: Messages([]*structpb.Value{now})}
	}
	if query != nil {
		if set, ok := s.catalog.Answer(query.GetSql()); ok {
			var values []*structpb.Value
			for _, row := range set.GetRows() {
				values = append(values, row.GetValues()...)
			}
			return Result{Fields: set.GetMetadata().GetRowType().GetFields(), Values: Messages(values)}
		}
	}
	return s.answer(req)
}

// Messages returns the Values of a Result.
func Messages(messages ...[]*structpb.Value) iter.Seq[[]*structpb.Value] {
	return slices.Values(messages)
}

func changed(r Result) *spannerpb.ResultSetStats {
	return &spannerpb.ResultSetStats{RowCount: &spannerpb.ResultSetStats_RowCountExact{RowCountExact: r.Changed}}
}

func (s stubService) atOnce(method string, req rowRequest) *spannerpb.ResultSet {
	r := s.result(method, req)
	set := &spannerpb.ResultSet{Metadata: s.metadata(req.GetTransaction(), r.Fields), Stats: changed(r)}
	if r.Values != nil {
		for values := range r.Values {
			for row := range slices.Chunk(values, len(r.Fields)) {
				set.Rows = append(set.Rows, &structpb.ListValue{Values: row})
			}
		}
	}
	return set
}

func (s stubService) Read(_ context.Context, req *spannerpb.ReadRequest) (*spannerpb.ResultSet, error) {
	return s.atOnce("Read", req), nil
}

func (s stubService) ExecuteSql(_ context.Context, req *spannerpb.ExecuteSqlRequest) (*spannerpb.ResultSet, error) {
	return s.atOnce("ExecuteSql", req), nil
}

func (s stubService) ExecuteBatchDml(_ context.Context, req *spannerpb.ExecuteBatchDmlRequest) (*spannerpb.ExecuteBatchDmlResponse, error) {
	s.record("ExecuteBatchDml", req)
	reply, selector := new(spannerpb.ExecuteBatchDmlResponse), req.GetTransaction()
	for _, st := range req.GetStatements() {
		stats := changed(s.answer(st))
		reply.ResultSets, selector = append(reply.ResultSets, &spannerpb.ResultSet{Metadata: s.metadata(selector, nil), Stats: stats}), nil
	}
	return reply, nil
}

func (s stubService) stream(method string, req rowRequest, out grpc.ServerStream) error {
	r := s.result(method, req)
	m := &spannerpb.PartialResultSet{Metadata: s.metadata(req.GetTransaction(), r.Fields)}
	if r.Values != nil {
		for values := range r.Values {
			if m.GetValues() != nil {
				m.ResumeToken = binary.AppendUvarint(nil, s.tokens.Add(1))
				if err := out.SendMsg(m); err != nil {
					return err
				}
				m = new(spannerpb.PartialResultSet)
			}
			m.Values = values
		}
	}
	return out.SendMsg(m)
}

func (s stubService) StreamingRead(req *spannerpb.ReadRequest, out spannerpb.Spanner_StreamingReadServer) error {
	return s.stream("StreamingRead", req, out)
}

func (s stubService) ExecuteStreamingSql(req *spannerpb.ExecuteSqlRequest, out spannerpb.Spanner_ExecuteStreamingSqlServer) error {
	return s.stream("ExecuteStreamingSql", req, out)
}
