package bigtablejobs_test

import (
	"context"
	"fmt"
	"net"
	"sort"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/bigtablettl/bigtablejobs"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btformat"
)

// A synthetic table makes up its rows as they are read, and forgets what is
// written. Unlike an emulator it costs little time and no memory, so what a
// benchmark measures is the client. Every cell was written at start.
type synthetic struct {
	btpb.UnimplementedBigtableServer
	adminpb.UnimplementedBigtableTableAdminServer
	rows, columns, tablets int
}

// latency is added to each call in the benchmarks.
const latency = 2 * time.Millisecond

func (s *synthetic) key(i int) string { return fmt.Sprintf("c%02d#%08d", i*100/s.rows, i) }

// open returns the bare table, and jobs for which the clock reads now and the
// policy gives seven days.
func (s *synthetic) open(tb testing.TB, now time.Time) (*bigtable.Table, *bigtablejobs.Jobs) {
	tb.Helper()
	l, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	server := grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			time.Sleep(latency)
			return handle(ctx, req)
		}),
		grpc.StreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			time.Sleep(latency)
			return handle(srv, stream)
		}))
	btpb.RegisterBigtableServer(server, s)
	adminpb.RegisterBigtableTableAdminServer(server, s)
	go server.Serve(l) //nolint:errcheck // it ends at Stop
	tb.Cleanup(server.Stop)

	tb.Setenv("BIGTABLE_EMULATOR_HOST", l.Addr().String())
	client, err := bigtable.NewClient(tb.Context(), "p", "i")
	if err != nil {
		tb.Fatal(err)
	}
	admin, err := bigtable.NewAdminClient(tb.Context(), "p", "i")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { client.Close(); admin.Close() })
	family := offset
	family.Policy = expiry.PerCustomer{Default: days(7), Customers: lifetimes{"someone": days(1)}}
	j, err := bigtablejobs.New(client, admin, "t", bigtablettl.Config{
		Families: map[string]bigtablettl.Family{"f": family},
		Customer: func(key string) string { return key[:3] },
		Now:      func() time.Time { return now },
	})
	if err != nil {
		tb.Fatal(err)
	}
	return client.Open("t"), j
}

func (*synthetic) GetTable(context.Context, *adminpb.GetTableRequest) (*adminpb.Table, error) {
	rule := &adminpb.GcRule{Rule: &adminpb.GcRule_MaxAge{MaxAge: durationpb.New(offset.MaxAge)}}
	return &adminpb.Table{ColumnFamilies: map[string]*adminpb.ColumnFamily{"f": {GcRule: rule}}}, nil
}

func (s *synthetic) SampleRowKeys(_ *btpb.SampleRowKeysRequest, stream btpb.Bigtable_SampleRowKeysServer) error {
	for i := 1; i < s.tablets; i++ {
		if err := stream.Send(&btpb.SampleRowKeysResponse{RowKey: []byte(s.key(i * s.rows / s.tablets))}); err != nil {
			return err
		}
	}
	return nil
}

// ReadRows serves one key or one range, and ignores the filter.
func (s *synthetic) ReadRows(req *btpb.ReadRowsRequest, stream btpb.Bigtable_ReadRowsServer) error {
	find := func(key []byte) int { return sort.Search(s.rows, func(i int) bool { return s.key(i) >= string(key) }) }
	from, to := 0, s.rows
	for _, key := range req.GetRows().GetRowKeys() {
		from = find(key)
		to = from + 1
	}
	for _, r := range req.GetRows().GetRowRanges() {
		if from = find(r.GetStartKeyClosed()); r.GetEndKeyOpen() != nil {
			to = find(r.GetEndKeyOpen())
		}
	}
	values := map[string][]byte{"": make([]byte, 100), btformat.SidecarPrefix: btformat.AppendSidecar(nil, bigtable.Time(start), false)}
	reply := new(btpb.ReadRowsResponse)
	for i := from; i < to; i++ {
		first := len(reply.Chunks)
		for _, prefix := range []string{"", btformat.SidecarPrefix} {
			for c := range s.columns {
				reply.Chunks = append(reply.Chunks, &btpb.ReadRowsResponse_CellChunk{
					Qualifier: wrapperspb.Bytes(fmt.Appendf(nil, "%s%03d", prefix, c)), TimestampMicros: start.UnixMicro(), Value: values[prefix],
				})
			}
		}
		reply.Chunks[first].RowKey, reply.Chunks[first].FamilyName = []byte(s.key(i)), wrapperspb.String("f")
		reply.Chunks[len(reply.Chunks)-1].RowStatus = &btpb.ReadRowsResponse_CellChunk_CommitRow{CommitRow: true}
		if len(reply.Chunks) >= 500 || i == to-1 {
			if err := stream.Send(reply); err != nil {
				return err
			}
			reply = new(btpb.ReadRowsResponse)
		}
	}
	return nil
}

func (*synthetic) MutateRow(context.Context, *btpb.MutateRowRequest) (*btpb.MutateRowResponse, error) {
	return new(btpb.MutateRowResponse), nil
}

func (*synthetic) CheckAndMutateRow(context.Context, *btpb.CheckAndMutateRowRequest) (*btpb.CheckAndMutateRowResponse, error) {
	return &btpb.CheckAndMutateRowResponse{PredicateMatched: true}, nil
}

func (*synthetic) MutateRows(req *btpb.MutateRowsRequest, stream btpb.Bigtable_MutateRowsServer) error {
	reply := new(btpb.MutateRowsResponse)
	for i := range req.GetEntries() {
		reply.Entries = append(reply.Entries, &btpb.MutateRowsResponse_Entry{Index: int64(i), Status: status.New(codes.OK, "").Proto()})
	}
	return stream.Send(reply)
}
