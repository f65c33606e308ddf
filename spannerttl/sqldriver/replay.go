package sqldriver

import (
	"context"
	"hash/maphash"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/spannerttl"
)

// After an abort, or a rollback to a savepoint, the driver replays a transaction's
// statements under the context of whichever call came last. That would stamp one
// statement's rows with another's lifetime. Its connections cannot be wrapped,
// since its helpers assert their type, so the repair is made on the way out.

// journalSize is how many statements a transaction may be behind and still be replayed.
const journalSize = 1 << 14

// A journal remembers what the contexts of recent statements said about expiry.
type journal struct {
	tables []string // those that are stamped
	client *spannerttl.Client
	seed   maphash.Seed

	mu      sync.Mutex
	entries *simplelru.LRU[uint64, entry] // by digest
	callers map[uintptr]bool              // whether a place in the program is part of a replay
	varied  bool                          // some context has said something
}

type entry struct {
	scope
	ambiguous bool // the same statement has run with another scope too
}

// A scope is all that a context says about writes.
type scope struct {
	customer string
	lifetime expiry.Lifetime
	byTable  []expiry.Lifetime // in the order of journal.tables; nil where none is named
}

func (s scope) equal(other scope) bool {
	return s.customer == other.customer && s.lifetime == other.lifetime && slices.Equal(s.byTable, other.byTable)
}

func newJournal(client *spannerttl.Client, cfg spannerttl.Config) *journal {
	j := &journal{client: client, tables: slices.Collect(maps.Keys(cfg.Tables)), seed: maphash.MakeSeed(), callers: map[uintptr]bool{}}
	j.entries, _ = simplelru.NewLRU[uint64, entry](journalSize, nil) // it fails only on a size below 1
	return j
}

func (j *journal) scopeOf(ctx context.Context) scope {
	all := expiry.ScopeOf(ctx, "")
	s := scope{customer: all.Customer, lifetime: all.Lifetime}
	if all.NamesTables {
		for _, table := range j.tables {
			s.byTable = append(s.byTable, expiry.ScopeOfFold(ctx, table).Lifetime)
		}
	}
	return s
}

// settle returns the context that a request should run under: its own, unless it is a replay.
func (j *journal) settle(ctx context.Context, req any) (context.Context, error) {
	digest, replayable := j.digest(req)
	if !replayable {
		return ctx, nil
	}
	current := j.scopeOf(ctx)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.varied = j.varied || !current.equal(scope{})
	first, known := j.entries.Get(digest)
	agrees := known && !first.ambiguous && first.equal(current)
	if agrees || !j.varied || !j.replaying() {
		j.entries.Add(digest, entry{current, known && !agrees})
		return ctx, nil
	}
	if !known || first.ambiguous {
		return nil, refusal.Errorf("%w: the lifetime that a replayed statement first ran with is not known; run the transaction again, or use the driver's RunTransaction", expiry.ErrUnsupported)
	}
	ctx = expiry.WithLifetime(expiry.WithCustomer(ctx, first.customer), first.lifetime)
	for i, l := range first.byTable {
		ctx = expiry.WithLifetime(ctx, l, j.tables[i])
	}
	return ctx, nil
}

// replaying reports whether the driver is replaying on this goroutine. Nothing in
// a request tells that from the same statement run again by the caller.
func (j *journal) replaying() bool {
	var callers [48]uintptr
	return slices.ContainsFunc(callers[:runtime.Callers(3, callers[:])], func(pc uintptr) bool {
		replays, known := j.callers[pc]
		if !known {
			name, inDriver := strings.CutPrefix(runtime.FuncForPC(pc-1).Name(), "github.com/googleapis/go-sql-spanner.")
			replays = inDriver && (strings.HasSuffix(name, ".retry") || strings.Contains(name, ".replay"))
			j.callers[pc] = replays
		}
		return replays
	})
}

// digest identifies stamped DML that the driver could replay. It never replays a
// last statement, which is how it sends those that commit by themselves.
func (j *journal) digest(req any) (digest uint64, replayable bool) {
	switch req := req.(type) {
	case *spannerpb.ExecuteSqlRequest:
		t := req.GetTransaction()
		if !req.GetLastStatement() && (t.GetId() != nil || t.GetBegin().GetReadWrite() != nil) && j.client.Stamps(req.GetSql()) {
			return j.mix(j.hashFields(req.GetParams()), req.GetSql()), true
		}
	case *spannerpb.ExecuteBatchDmlRequest:
		for _, s := range req.GetStatements() {
			digest, replayable = j.mix(digest+j.hashFields(s.GetParams()), s.GetSql()), replayable || j.client.Stamps(s.GetSql())
		}
		return digest, replayable && !req.GetLastStatements()
	}
	return 0, false
}

func (j *journal) mix(sum uint64, text string) uint64 {
	return maphash.Comparable(j.seed, struct {
		sum  uint64
		text string
	}{sum, text})
}

func (j *journal) hashFields(s *structpb.Struct) (sum uint64) {
	for key, v := range s.GetFields() {
		sum += j.mix(j.hash(v), key)
	}
	return sum
}

// hash takes in text, which most types travel as. Values that it does not tell
// apart can only make an entry ambiguous.
func (j *journal) hash(v *structpb.Value) uint64 {
	sum := j.mix(0, v.GetStringValue())
	for _, item := range v.GetListValue().GetValues() {
		sum = j.mix(sum+j.hash(item), "")
	}
	return sum
}

// options installs the journal. The middleware's own must follow them directly.
func (j *journal) options() []option.ClientOption {
	return []option.ClientOption{
		option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(j.interceptUnary)),
		option.WithGRPCDialOption(grpc.WithChainStreamInterceptor(j.interceptStream)),
	}
}

func (j *journal) interceptUnary(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	ctx, err := j.settle(ctx, req)
	if err != nil {
		return err
	}
	return invoker(ctx, method, req, reply, cc, opts...)
}

func (j *journal) interceptStream(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, streamer grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if method != spannerpb.Spanner_ExecuteStreamingSql_FullMethodName {
		return streamer(ctx, desc, cc, method, opts...)
	}
	return &statementStream{open: func(req any) (grpc.ClientStream, error) {
		ctx, err := j.settle(ctx, req)
		if err != nil {
			return nil, err
		}
		return streamer(ctx, desc, cc, method, opts...)
	}}, nil
}

// A statementStream opens once its request is known. The generated client sends
// that before anything else, and drops the stream if it fails.
type statementStream struct {
	grpc.ClientStream
	open func(req any) (grpc.ClientStream, error)
}

func (s *statementStream) SendMsg(req any) (err error) {
	if s.ClientStream, err = s.open(req); err != nil {
		return err
	}
	return s.ClientStream.SendMsg(req)
}
