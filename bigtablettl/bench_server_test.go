package bigtablettl_test

import (
	"context"
	"net"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
)

// A noopServer stores nothing, so that the client's work is all there is to
// time. Every condition holds or fails as told, and every read gets the same
// rows, less those before a leading timestamp range.
type noopServer struct {
	btpb.UnimplementedBigtableServer
	rows    int
	row     func(i int) []bigtable.ReadItem
	matches bool

	chunks [][]*btpb.ReadRowsResponse_CellChunk
}

func (*noopServer) PingAndWarm(context.Context, *btpb.PingAndWarmRequest) (*btpb.PingAndWarmResponse, error) {
	return &btpb.PingAndWarmResponse{}, nil
}

func (*noopServer) MutateRow(context.Context, *btpb.MutateRowRequest) (*btpb.MutateRowResponse, error) {
	return &btpb.MutateRowResponse{}, nil
}

func (s *noopServer) CheckAndMutateRow(context.Context, *btpb.CheckAndMutateRowRequest) (*btpb.CheckAndMutateRowResponse, error) {
	return &btpb.CheckAndMutateRowResponse{PredicateMatched: s.matches}, nil
}

func (*noopServer) MutateRows(req *btpb.MutateRowsRequest, stream btpb.Bigtable_MutateRowsServer) error {
	ok, entries := &status.Status{}, make([]btpb.MutateRowsResponse_Entry, len(req.Entries))
	res := &btpb.MutateRowsResponse{Entries: make([]*btpb.MutateRowsResponse_Entry, len(entries))}
	for i := range entries {
		entries[i].Index, entries[i].Status, res.Entries[i] = int64(i), ok, &entries[i]
	}
	return stream.Send(res)
}

func (s *noopServer) ReadRows(req *btpb.ReadRowsRequest, stream btpb.Bigtable_ReadRowsServer) error {
	first := req.Filter
	if chain := first.GetChain(); chain != nil {
		first = chain.Filters[0]
	}
	for rows := range slices.Chunk(s.chunks, 100) {
		res := &btpb.ReadRowsResponse{}
		for _, row := range rows {
			if row[0].TimestampMicros >= first.GetTimestampRangeFilter().GetStartTimestampMicros() {
				res.Chunks = append(res.Chunks, row...)
			}
		}
		if err := stream.Send(res); err != nil {
			return err
		}
	}
	return nil
}

// open serves s on loopback, and returns its table bare and wrapped.
func (s *noopServer) open(tb testing.TB, fams families) (bare, wrapped bigtable.TableAPI) {
	tb.Helper()
	for i, key := range numbered("acme#%09d", s.rows) {
		var row []*btpb.ReadRowsResponse_CellChunk
		for _, item := range s.row(i) {
			colon := slices.Index([]byte(item.Column), ':')
			row = append(row, &btpb.ReadRowsResponse_CellChunk{
				FamilyName: wrapperspb.String(item.Column[:colon]), Qualifier: wrapperspb.Bytes([]byte(item.Column[colon+1:])),
				TimestampMicros: int64(item.Timestamp), Value: item.Value,
			})
		}
		row[0].RowKey, row[len(row)-1].RowStatus = []byte(key), &btpb.ReadRowsResponse_CellChunk_CommitRow{CommitRow: true}
		s.chunks = append(s.chunks, row)
	}
	must := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	server := grpc.NewServer(grpc.MaxRecvMsgSize(256 << 20))
	btpb.RegisterBigtableServer(server, s)
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	tb.Cleanup(server.Stop)

	tb.Setenv("BIGTABLE_EMULATOR_HOST", listener.Addr().String())
	client, err := bigtable.NewClientWithConfig(tb.Context(), "p", "i", bigtable.ClientConfig{MetricsProvider: bigtable.NoopMetricsProvider{}})
	must(err)
	tb.Cleanup(func() { client.Close() })
	wrapped, err = bigtablettl.Wrap(client.Open("t"), bigtablettl.Config{Families: fams, Customer: customerOf})
	must(err)
	return client.Open("t"), wrapped
}

// The benchmarks' table: expiry timestamps, and a lifetime for each customer.
var benchLifetimes = map[string]time.Duration{"acme": time.Hour, "globex": 3 * day}

func benchFamily(versions bigtablettl.Versions, sidecar bool) families {
	policy := expiry.PerCustomer{Customers: map[string]expiry.Lifetime{}}
	for customer, d := range benchLifetimes {
		policy.Customers[customer] = expiry.After(d)
	}
	return families{"f": {Strategy: bigtablettl.ExpiryTimestamp, Versions: versions, Sidecar: sidecar, Policy: policy}}
}
