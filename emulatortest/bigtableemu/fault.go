package bigtableemu

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// A Fault picks calls and says what befalls them. The client's retries are calls
// too, so a fault that it retries needs Times.
type Fault struct {
	Method Method             // "" for every method
	Match  func(Request) bool // nil for every request
	Skip   int                // let this many matching calls pass first
	Times  int                // then act on this many; 0 for all

	// Before runs before the call is served, and may call the server: the place
	// for the rival's write in a race.
	Before func(Request)
	// Latency delays the call, and no other.
	Latency time.Duration
	// Fail is returned in place of serving the call. Make it with status.Error.
	Fail error
	// FailEntry fails the entries of a MutateRows call for which it returns an
	// error. It must not call the server.
	FailEntry func(rowKey string) error
	// DropReply serves the call and then returns Unavailable.
	DropReply bool
	// CutAfter, if positive, ends a stream with Unavailable in place of any
	// message past that many. The emulators send a row in each.
	CutAfter int
}

// Inject adds a fault, until remove is called. Faults add up.
func (s *Server) Inject(f Fault) (remove func()) {
	return s.faults.active.add(&activeFault{Fault: f})
}

var errLost = status.Error(codes.Unavailable, "bigtableemu: the reply was lost")

type activeFault struct {
	Fault
	matched atomic.Int64
}

func (f *activeFault) claims(r Request) bool {
	if f.Method != "" && f.Method != r.Method || f.Match != nil && !f.Match(r) {
		return false
	}
	n := int(f.matched.Add(1)) - f.Skip
	return n > 0 && (f.Times == 0 || n <= f.Times)
}

// faults intercepts the server's calls, to record them and to inject faults.
type faults struct {
	active     registry[activeFault]
	recordings registry[Recording]
}

// effects is the state of one call.
type effects struct {
	faults  []*activeFault
	records []*record
	sent    int
}

type effectsKey struct{}

func effectsOf(ctx context.Context) *effects {
	if e, ok := ctx.Value(effectsKey{}).(*effects); ok {
		return e
	}
	return new(effects)
}

func (fs *faults) begin(ctx context.Context, e *effects, fullMethod string, message any) error {
	req := newRequest(fullMethod, message.(proto.Message))
	for _, r := range fs.recordings.all() {
		e.records = append(e.records, r.add(req))
	}
	var failure error
	for _, f := range fs.active.all() {
		if !f.claims(req) {
			continue
		}
		e.faults, failure = append(e.faults, f), cmp.Or(failure, f.Fail)
		if f.Before != nil {
			f.Before(req)
		}
		if f.Latency > 0 {
			select {
			case <-time.After(f.Latency):
			case <-ctx.Done():
				return status.FromContextError(ctx.Err()).Err()
			}
		}
	}
	return failure
}

func (e *effects) entryError(key []byte) error {
	for _, f := range e.faults {
		if f.FailEntry != nil {
			if err := f.FailEntry(string(key)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *effects) dropsReply() bool {
	return slices.ContainsFunc(e.faults, func(f *activeFault) bool { return f.DropReply })
}

// send accounts for a message of the reply, or returns the error in its place.
func (e *effects) send(message any) error {
	if e.dropsReply() || slices.ContainsFunc(e.faults, func(f *activeFault) bool { return f.CutAfter > 0 && e.sent >= f.CutAfter }) {
		return errLost
	}
	e.sent++
	for _, r := range e.records {
		r.replyBytes.Add(int64(proto.Size(message.(proto.Message))))
	}
	return nil
}

func (fs *faults) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	var e effects
	if err := fs.begin(ctx, &e, info.FullMethod, req); err != nil {
		return nil, err
	}
	reply, err := handle(ctx, req)
	if err != nil {
		return nil, err
	}
	return reply, e.send(reply)
}

func (fs *faults) stream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	s := &faultyStream{ServerStream: stream, faults: fs, method: info.FullMethod}
	err := handle(srv, s)
	if err == nil && s.effects.dropsReply() { // the reply had no message to drop
		return errLost
	}
	return err
}

type faultyStream struct {
	grpc.ServerStream
	faults  *faults
	method  string
	effects effects
}

func (s *faultyStream) Context() context.Context {
	return context.WithValue(s.ServerStream.Context(), effectsKey{}, &s.effects)
}

func (s *faultyStream) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	return s.faults.begin(s.ServerStream.Context(), &s.effects, s.method, m)
}

func (s *faultyStream) SendMsg(m any) error {
	if err := s.effects.send(m); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(m)
}

// A registry is a list that may change while it is walked.
type registry[T any] struct {
	mu    sync.Mutex
	items []*T
}

func (r *registry[T]) add(item *T) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, item)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.items = slices.DeleteFunc(slices.Clone(r.items), func(other *T) bool { return other == item })
	}
}

func (r *registry[T]) all() []*T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.items
}
