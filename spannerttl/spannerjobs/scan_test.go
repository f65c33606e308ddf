package spannerjobs_test

import (
	"context"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/spannerttl"
)

// partitionAtRandom makes the emulator, which has no real partitions, seem to have
// other ones each time it is asked. A token is the key of its partition's one row.
func (f *fixture) partitionAtRandom() {
	random := rand.New(rand.NewPCG(1, 2))
	unary := func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		r, ok := req.(*spannerpb.PartitionReadRequest)
		if !ok {
			return invoke(ctx, method, req, reply, cc, opts...)
		}
		set, err := spannerpb.NewSpannerClient(cc).Read(ctx, &spannerpb.ReadRequest{
			Session: r.GetSession(), Transaction: r.GetTransaction(), Table: r.GetTable(), Columns: r.GetColumns(), KeySet: r.GetKeySet(),
		})
		out := reply.(*spannerpb.PartitionResponse)
		for _, i := range random.Perm(len(set.GetRows()))[:len(set.GetRows())/4] {
			key := set.GetRows()[i]
			key.Values = key.GetValues()[:2]
			token, _ := proto.Marshal(&spannerpb.KeySet{Keys: set.GetRows()[i : i+1]})
			out.Partitions = append(out.Partitions, &spannerpb.Partition{PartitionToken: token})
		}
		return err
	}
	stream := func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
		s, err := open(ctx, desc, cc, method, opts...)
		return partitionStream{s}, err
	}
	f.options = append(f.options, option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(unary)), option.WithGRPCDialOption(grpc.WithChainStreamInterceptor(stream)))
}

type partitionStream struct{ grpc.ClientStream }

func (s partitionStream) SendMsg(m any) error {
	if read, _ := m.(*spannerpb.ReadRequest); read.GetPartitionToken() != nil {
		token := read.GetPartitionToken()
		read = proto.CloneOf(read)
		read.PartitionToken, m = nil, read
		if err := proto.Unmarshal(token, read.GetKeySet()); err != nil {
			return err
		}
	}
	return s.ClientStream.SendMsg(m)
}

// Each row is its own customer, so a result tells how often each was counted.
func TestShardsCoverEachKeyOnce(t *testing.T) {
	type column struct {
		kind   string
		values []any
	}
	var (
		integers = column{"INT64", []any{nil, math.MinInt64, -1, 0, 9, 10, math.MaxInt64}}
		texts    = column{"STRING(MAX)", []any{nil, "", "NULL", "a", "a,", `"\`, "é"}}
		bytes    = column{"BYTES(MAX)", []any{nil, []byte{}, []byte{0}, []byte{0xf8}, []byte{0xff, 0}, []byte("a")}}
		floats   = column{"FLOAT64", []any{nil, math.Inf(-1), -0.1, 0.0, 1e300, math.Inf(1)}}
		times    = column{"TIMESTAMP", []any{nil, start, start.Add(time.Microsecond), on(-1)}}
		booleans = column{"BOOL", []any{nil, false, true}}
		numerics = column{"NUMERIC", []any{nil, big.NewRat(-1, 2), big.NewRat(9, 1), big.NewRat(10, 1)}}
	)
	for _, c := range []struct {
		dialect spanneremu.Dialect
		a, b    column
		key     string
	}{
		{spanneremu.GoogleSQL, texts, integers, "a, b DESC"},
		{spanneremu.GoogleSQL, bytes, floats, "a DESC, b"},
		{spanneremu.GoogleSQL, numerics, times, "a, b"},
		{spanneremu.PostgreSQL, integers, texts, "a, b"},
		{spanneremu.PostgreSQL, booleans, bytes, "a, b"},
	} {
		t.Run(fmt.Sprint(c.dialect, " ", c.a.kind, " ", c.b.kind), func(t *testing.T) {
			f := newFixture(t, c.dialect, fmt.Sprintf("CREATE TABLE clicks (a %s, b %s, customer STRING(MAX), expires TIMESTAMP, written TIMESTAMP) PRIMARY KEY (%s)%s",
				c.a.kind, c.b.kind, c.key, ttl(0)))
			var rows []*spanner.Mutation
			once := map[jobs.Key]int64{}
			for _, a := range c.a.values {
				for _, b := range c.b.values {
					if c.dialect == spanneremu.GoogleSQL || a != nil && b != nil {
						name := fmt.Sprint("row", len(rows))
						once[jobs.Key(name)], rows = 1, append(rows, spanner.InsertMap("clicks", fields{"a": a, "b": b, "customer": name, "written": start, "expires": on(1)}))
					}
				}
			}
			f.put(rows...)
			f.partitionAtRandom()
			j := f.jobs("clicks")
			for _, n := range []int{3, 15} {
				bounds, err := j.ShardBounds(f.ctx, n)
				must(t, err)
				for _, bounds := range [][]jobs.Key{nil, bounds} {
					seen, busy := map[jobs.Key]int64{}, 0
					for i := range n {
						result, err := j.Report(f.ctx, jobs.Options{Shard: jobs.Shard{Index: i, Count: n, Bounds: bounds}})
						must(t, err)
						for _, customer := range result.Customers {
							seen[customer.Name] += customer.Counts.Live
						}
						busy += min(1, len(result.Customers))
					}
					check(t, fmt.Sprint("rows seen by ", n, " shards with bounds ", bounds), seen, once)
					if busy < 2 {
						t.Errorf("%d of %d shards had rows", busy, n)
					}
				}
			}
			check(t, "retimed", total(j.Retime(f.ctx, extend)), jobs.Retimed{Extended: int64(len(rows))})
			f.clock.Set(on(30))
			check(t, "purged", total(j.Purge(f.ctx, execute)), jobs.Purged{Deleted: int64(len(rows))})
			f.stores("clicks", "customer")
		})
	}
}

func TestOneCustomersKeysAreAllThatIsRead(t *testing.T) {
	dialects(t, []string{clicks + ttl(0)}, func(t *testing.T, f *fixture) {
		f.fill(100, 0, 30)
		f.partitionAtRandom()
		proxy := f.proxied()
		j := f.jobs("clicks")
		calls := proxy.During(func() { check(t, "live", total(j.Report(f.ctx, jobs.Options{Customer: "c1"})).Live, 25) })
		pages := 0
		for _, call := range calls {
			if read, _ := call.Request.(*spannerpb.ReadRequest); read.GetLimit() > 0 {
				pages++
				if r := read.GetKeySet().GetRanges()[0]; strings.Count(r.String(), `"c1"`) != 2 {
					t.Errorf("it read %v", r)
				}
			}
		}
		check(t, "pages, one a partition", pages, 25/4)
	})
}

func TestResumeFromACheckpoint(t *testing.T) {
	dialects(t, []string{clicks + ttl(0)}, func(t *testing.T, f *fixture) {
		const rows = 120
		f.fill(rows, -1, 2)
		ctx, cancel := context.WithCancel(f.ctx)
		var pages atomic.Int64
		f.once(func(p spannertest.Point) bool {
			read, _ := p.Request.(*spannerpb.ReadRequest)
			return read.GetLimit() > 0 && pages.Add(1) == 2
		}, cancel)
		j, o := f.jobs("clicks"), extend
		o.Rate, o.Checkpoint = 200, filepath.Join(t.TempDir(), "checkpoint")
		first, err := j.Retime(ctx, o)
		fails(t, err, jobs.ErrPartial)
		if first.Rows == 0 || first.Rows >= rows {
			t.Fatalf("the first run did %d rows", first.Rows)
		}
		_, err = j.Purge(f.ctx, o.Options)
		fails(t, err, jobs.ErrInvalid, "another job")

		o.Rate = 0
		check(t, "both runs", total(j.Retime(f.ctx, o)), jobs.Retimed{Extended: rows})
		f.stores("clicks", "expires", slices.Repeat([]string{"29"}, rows)...)
		_, err = os.Stat(o.Checkpoint)
		fails(t, err, os.ErrNotExist)
	})
}

func TestJobsOverManyPagesAndWorkers(t *testing.T) {
	for _, job := range timedJobs {
		for _, s := range []*synthetic{{rows: 3 * 4096, partitions: 1}, {rows: 20_001, partitions: 7, interleaved: true}, {rows: 0, partitions: 3}} {
			t.Run(fmt.Sprint(job.name, " ", s.rows), func(t *testing.T) {
				_, j := s.open(t, job.now)
				var last jobs.Progress
				must(t, job.run.over(t.Context(), j, jobs.Options{Execute: true, Workers: 4, Progress: func(p jobs.Progress) { last = p }}, s.rows))
				check(t, "progress", last, jobs.Progress{Rows: int64(s.rows), Fraction: 1})
				check(t, "wrote each row once", s.changed.Load() == int64(s.rows), job.name != "report" || s.rows == 0)
			})
		}
	}
}

func TestBadOptionsChangeNothing(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, clicks+ttl(0))
	f.configure("clicks", spannerttl.Table{Policy: days(1)})
	f.put(click("a", 1, -9, -1))
	j := f.jobs("CLICKS")
	for word, o := range map[string]jobs.Options{
		"prefix":      {KeyPrefix: "b"},
		"no customer": {Customer: "b"},
		"workers":     {Workers: -1},
		"shard bound": {Shard: jobs.Shard{Count: 2, Bounds: []jobs.Key{"b"}}},
	} {
		o.Execute = true
		_, err := j.Purge(f.ctx, o)
		fails(t, err, jobs.ErrInvalid, word)
	}
	_, err := j.ShardBounds(f.ctx, 0)
	fails(t, err, jobs.ErrInvalid)
	f.stores("clicks", "id", "1")
}
