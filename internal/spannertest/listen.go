// Package spannertest has the Spanner servers that the emulator cannot be.
//
// A [Proxy] stands in front of the emulator and behaves as the real service
// does: it chunks values, gives resume and precommit tokens, serves BatchWrite,
// checks the rules of replays, and fails wherever a test says. A [Stub] does no
// work at all, for benchmarks and for schemas that the emulator cannot hold.
package spannertest

import (
	"math"
	"net"
	"path"
	"sync"
	"testing"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// An endpoint is a server on loopback that lives as long as a test.
type endpoint struct{ addr string }

func listen(tb testing.TB, service spannerpb.SpannerServer) endpoint {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(math.MaxInt32), grpc.WaitForHandlers(true))
	spannerpb.RegisterSpannerServer(server, service)
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	tb.Cleanup(server.Stop)
	return endpoint{listener.Addr().String()}
}

// Addr returns the server's host and port.
func (e endpoint) Addr() string { return e.addr }

// ClientOptions send a client to the server.
func (e endpoint) ClientOptions() []option.ClientOption {
	return []option.ClientOption{option.WithEndpoint("passthrough:///" + e.addr)}
}

// A Call is a request that a server received.
type Call struct {
	Method  string // such as "Commit"
	Request proto.Message
}

// A log records calls, once it has been asked for them.
type log struct {
	mu    sync.Mutex
	on    bool
	calls []Call
}

func (l *log) record(method string, req proto.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.on {
		l.calls = append(l.calls, Call{path.Base(method), req})
	}
}

// During returns the calls, other than for sessions, that arrive while f runs.
func (l *log) During(f func()) []Call {
	swap := func(on bool) (calls []Call) {
		l.mu.Lock()
		defer l.mu.Unlock()
		calls, l.calls, l.on = l.calls, nil, on
		return calls
	}
	swap(true)
	f()
	return swap(false)
}

// Methods returns the method of each call.
func Methods(calls []Call) []string {
	methods := make([]string, len(calls))
	for i, c := range calls {
		methods[i] = c.Method
	}
	return methods
}
