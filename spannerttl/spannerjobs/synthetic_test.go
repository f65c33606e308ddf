package spannerjobs_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannerschema/schematest"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/spannerttl"
	"github.com/cloudttl/cloudttl/spannerttl/spannerjobs"
)

// latency is added to each call.
const latency = 2 * time.Millisecond

// A synthetic is a server with a table of any size, which it makes up as it is
// read. Its rows were written at start, for 30 days. It accepts every write, and
// stores none. Unlike the emulator it has partitions and concurrent transactions.
type synthetic struct {
	spannerpb.UnimplementedSpannerServer

	rows, partitions int
	payloads         int // columns of 100 bytes
	// interleaved gives neighbouring rows different customers.
	interleaved bool

	catalog *schematest.Catalog
	changed atomic.Int64 // rows that commits named
}

func (s *synthetic) columns() []string {
	columns := []string{"id", "customer", "expires", "written"}
	for i := range s.payloads {
		columns = append(columns, fmt.Sprint("payload", i))
	}
	return columns
}

// open starts the server, and returns a bare client and the jobs under a policy of 7 days.
func (s *synthetic) open(tb testing.TB, now time.Time) (*spanner.Client, *spannerjobs.Jobs) {
	tb.Helper()
	var payloads string
	for _, name := range s.columns()[4:] {
		payloads += ", " + name + " STRING(MAX)"
	}
	s.catalog = schematest.FromDDL(tb, "CREATE TABLE t (id INT64, customer STRING(MAX), expires TIMESTAMP, written TIMESTAMP"+payloads+") PRIMARY KEY (id)"+ttl(0))
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	must(tb, err)
	server := grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			time.Sleep(latency)
			return handle(ctx, req)
		}),
		grpc.StreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			time.Sleep(latency)
			return handle(srv, stream)
		}))
	spannerpb.RegisterSpannerServer(server, s)
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	tb.Cleanup(server.Stop)
	tb.Setenv("SPANNER_EMULATOR_HOST", listener.Addr().String())

	client, err := spanner.NewClient(tb.Context(), spannertest.Database)
	must(tb, err)
	tb.Cleanup(client.Close)
	db, err := spannerjobs.Open(tb.Context(), spannertest.Database, spannerttl.Config{
		Tables: map[string]spannerttl.Table{"t": {Column: "expires", Sidecar: "written", CustomerColumn: "customer", Policy: expiry.PerCustomer{Default: days(7)}}},
		Now:    func() time.Time { return now },
	})
	must(tb, err)
	tb.Cleanup(db.Close)
	db.RunConcurrently()
	j, err := db.Table("t")
	must(tb, err)
	return client, j
}

func (*synthetic) CreateSession(_ context.Context, req *spannerpb.CreateSessionRequest) (*spannerpb.Session, error) {
	return &spannerpb.Session{Name: req.GetDatabase() + "/sessions/s", Multiplexed: true}, nil
}

func began(options *spannerpb.TransactionOptions) *spannerpb.Transaction {
	t := &spannerpb.Transaction{Id: []byte("transaction")}
	if options.GetReadWrite() == nil {
		t.ReadTimestamp = timestamppb.Now()
	}
	return t
}

func (*synthetic) BeginTransaction(_ context.Context, req *spannerpb.BeginTransactionRequest) (*spannerpb.Transaction, error) {
	return began(req.GetOptions()), nil
}

func (*synthetic) Rollback(context.Context, *spannerpb.RollbackRequest) (*emptypb.Empty, error) {
	return new(emptypb.Empty), nil
}

func (s *synthetic) Commit(_ context.Context, req *spannerpb.CommitRequest) (*spannerpb.CommitResponse, error) {
	for _, m := range req.GetMutations() {
		s.changed.Add(int64(len(m.GetUpdate().GetValues()) + len(m.GetDelete().GetKeySet().GetKeys())))
	}
	return &spannerpb.CommitResponse{CommitTimestamp: timestamppb.Now()}, nil
}

// PartitionRead gives each partition its first key as its token, last first.
func (s *synthetic) PartitionRead(_ context.Context, req *spannerpb.PartitionReadRequest) (*spannerpb.PartitionResponse, error) {
	from, to := s.bounds(req.GetKeySet().GetRanges()[0])
	reply := new(spannerpb.PartitionResponse)
	for i := s.partitions - 1; i >= 0; i-- {
		reply.Partitions = append(reply.Partitions, &spannerpb.Partition{PartitionToken: []byte(strconv.Itoa(from + i*(to-from)/s.partitions))})
	}
	return reply, nil
}

func idOf(key *structpb.ListValue, absent int) int {
	if len(key.GetValues()) == 0 {
		return absent
	}
	id, _ := strconv.Atoi(key.GetValues()[0].GetStringValue())
	return id
}

func (s *synthetic) bounds(r *spannerpb.KeyRange) (from, to int) {
	return max(idOf(r.GetStartClosed(), 0), idOf(r.GetStartOpen(), -1)+1), min(idOf(r.GetEndOpen(), s.rows), idOf(r.GetEndClosed(), s.rows)+1)
}

func (s *synthetic) StreamingRead(req *spannerpb.ReadRequest, out spannerpb.Spanner_StreamingReadServer) error {
	const valuesPerMessage = 2048
	var (
		from, to  int
		keys      []int
		expires   = structpb.NewStringValue(on(30).Format(time.RFC3339))
		written   = structpb.NewStringValue(start.Format(time.RFC3339))
		payload   = structpb.NewStringValue(strings.Repeat("x", 100))
		customers = []*structpb.Value{structpb.NewStringValue("acme"), structpb.NewStringValue("globex"), structpb.NewStringValue("initech")}
		types     = map[string]spannerpb.TypeCode{"id": spannerpb.TypeCode_INT64, "expires": spannerpb.TypeCode_TIMESTAMP, "written": spannerpb.TypeCode_TIMESTAMP}
	)
	for _, key := range req.GetKeySet().GetKeys() {
		keys = append(keys, idOf(key, 0))
	}
	slices.Sort(keys)
	switch keys = slices.Compact(keys); {
	case keys != nil:
		to = len(keys)
	case req.GetKeySet().GetAll():
		to = s.rows
	default:
		from, to = s.bounds(req.GetKeySet().GetRanges()[0])
	}
	if first, err := strconv.Atoi(string(req.GetPartitionToken())); err == nil {
		from, to = first, min(to, first+max(1, (to-from)/s.partitions))
	}
	if req.GetLimit() > 0 {
		to = min(to, from+int(req.GetLimit()))
	}
	m := &spannerpb.PartialResultSet{Metadata: &spannerpb.ResultSetMetadata{RowType: new(spannerpb.StructType), Transaction: began(req.GetTransaction().GetBegin())}}
	for _, name := range req.GetColumns() {
		code, ok := types[name]
		if !ok {
			code = spannerpb.TypeCode_STRING
		}
		m.Metadata.RowType.Fields = append(m.Metadata.RowType.Fields, spannertest.Field(name, code))
	}
	for i := from; i < to; i++ {
		id := i
		if keys != nil {
			id = keys[i]
		}
		customer := id * len(customers) / s.rows
		if s.interleaved {
			customer = id % len(customers)
		}
		for _, name := range req.GetColumns() {
			v := payload
			switch name {
			case "id":
				v = structpb.NewStringValue(strconv.Itoa(id))
			case "customer":
				v = customers[customer]
			case "expires":
				v = expires
			case "written":
				v = written
			}
			m.Values = append(m.Values, v)
		}
		if len(m.Values) >= valuesPerMessage {
			m.ResumeToken = strconv.AppendInt(nil, int64(i), 10)
			if err := out.Send(m); err != nil {
				return err
			}
			m = new(spannerpb.PartialResultSet)
		}
	}
	return out.Send(m)
}

func (s *synthetic) ExecuteStreamingSql(req *spannerpb.ExecuteSqlRequest, out spannerpb.Spanner_ExecuteStreamingSqlServer) error {
	set, ok := s.catalog.Answer(req.GetSql())
	if !ok { // it asks for the time
		return out.Send(&spannerpb.PartialResultSet{
			Metadata: &spannerpb.ResultSetMetadata{RowType: &spannerpb.StructType{Fields: []*spannerpb.StructType_Field{spannertest.Field("", spannerpb.TypeCode_TIMESTAMP)}}},
			Values:   []*structpb.Value{structpb.NewStringValue(start.Format(time.RFC3339))},
		})
	}
	m := &spannerpb.PartialResultSet{Metadata: set.GetMetadata()}
	for _, row := range set.GetRows() {
		m.Values = append(m.Values, row.GetValues()...)
	}
	return out.Send(m)
}
