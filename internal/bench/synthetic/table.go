// Package synthetic serves a Bigtable table of any size for the benchmarks of the
// jobs, and has their baselines.
package synthetic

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

	"github.com/cloudttl/cloudttl/internal/btformat"
)

const (
	// Latency is added to each call.
	Latency = 2 * time.Millisecond
	// Family is the one family: Offset, with sidecars.
	Family = "f"
	// MaxAge is the family's GC rule.
	MaxAge = 30 * 24 * time.Hour
)

// A Table makes up its rows as they are read, and forgets what is written. Unlike
// an emulator it costs little time and no memory, so what a benchmark measures is
// the client. Its keys are "customer#number", for 100 customers.
type Table struct {
	Rows, Columns, Tablets int
	Written                time.Time // of every cell, which lives for MaxAge
}

type server struct {
	btpb.UnimplementedBigtableServer
	adminpb.UnimplementedBigtableTableAdminServer
	Table
}

// Key returns the key of row i.
func (s Table) Key(i int) string { return fmt.Sprintf("c%02d#%08d", i*100/s.Rows, i) }

// Serve answers for a table of any name on loopback until the benchmark ends, and
// points BIGTABLE_EMULATOR_HOST there.
func (s Table) Serve(tb testing.TB) (*bigtable.Client, *bigtable.AdminClient) {
	tb.Helper()
	l, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	g := grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			time.Sleep(Latency)
			return handle(ctx, req)
		}),
		grpc.StreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			time.Sleep(Latency)
			return handle(srv, stream)
		}))
	btpb.RegisterBigtableServer(g, &server{Table: s})
	adminpb.RegisterBigtableTableAdminServer(g, &server{Table: s})
	go g.Serve(l) //nolint:errcheck // it ends at Stop
	tb.Cleanup(g.Stop)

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
	return client, admin
}

func (*server) GetTable(context.Context, *adminpb.GetTableRequest) (*adminpb.Table, error) {
	rule := &adminpb.GcRule{Rule: &adminpb.GcRule_MaxAge{MaxAge: durationpb.New(MaxAge)}}
	return &adminpb.Table{ColumnFamilies: map[string]*adminpb.ColumnFamily{Family: {GcRule: rule}}}, nil
}

func (s *server) SampleRowKeys(_ *btpb.SampleRowKeysRequest, stream btpb.Bigtable_SampleRowKeysServer) error {
	for i := 1; i < s.Tablets; i++ {
		if err := stream.Send(&btpb.SampleRowKeysResponse{RowKey: []byte(s.Key(i * s.Rows / s.Tablets))}); err != nil {
			return err
		}
	}
	return nil
}

// ReadRows serves one key or one range, and ignores the filter.
func (s *server) ReadRows(req *btpb.ReadRowsRequest, stream btpb.Bigtable_ReadRowsServer) error {
	find := func(key []byte) int { return sort.Search(s.Rows, func(i int) bool { return s.Key(i) >= string(key) }) }
	from, to := 0, s.Rows
	for _, key := range req.GetRows().GetRowKeys() {
		from = find(key)
		to = from + 1
	}
	for _, r := range req.GetRows().GetRowRanges() {
		if from = find(r.GetStartKeyClosed()); r.GetEndKeyOpen() != nil {
			to = find(r.GetEndKeyOpen())
		}
	}
	written := btformat.Stamp(s.Written)
	values := map[string][]byte{"": make([]byte, 100), btformat.SidecarPrefix: btformat.AppendSidecar(nil, written, false)}
	reply := new(btpb.ReadRowsResponse)
	for i := from; i < to; i++ {
		first := len(reply.Chunks)
		for _, prefix := range []string{"", btformat.SidecarPrefix} {
			for c := range s.Columns {
				reply.Chunks = append(reply.Chunks, &btpb.ReadRowsResponse_CellChunk{
					Qualifier: wrapperspb.Bytes(fmt.Appendf(nil, "%s%03d", prefix, c)), TimestampMicros: int64(written), Value: values[prefix],
				})
			}
		}
		reply.Chunks[first].RowKey, reply.Chunks[first].FamilyName = []byte(s.Key(i)), wrapperspb.String(Family)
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

func (*server) MutateRow(context.Context, *btpb.MutateRowRequest) (*btpb.MutateRowResponse, error) {
	return new(btpb.MutateRowResponse), nil
}

func (*server) CheckAndMutateRow(context.Context, *btpb.CheckAndMutateRowRequest) (*btpb.CheckAndMutateRowResponse, error) {
	return &btpb.CheckAndMutateRowResponse{PredicateMatched: true}, nil
}

func (*server) MutateRows(req *btpb.MutateRowsRequest, stream btpb.Bigtable_MutateRowsServer) error {
	reply := new(btpb.MutateRowsResponse)
	for i := range req.GetEntries() {
		reply.Entries = append(reply.Entries, &btpb.MutateRowsResponse_Entry{Index: int64(i), Status: status.New(codes.OK, "").Proto()})
	}
	return stream.Send(reply)
}
