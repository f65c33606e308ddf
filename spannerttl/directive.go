package spannerttl

import (
	"context"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// A directive rides in the context of the calls that this package itself makes
// through a client, and tells the middleware what they are for.
type directive struct {
	// unchanged passes the call on as it is.
	unchanged bool
	// life makes a key read return the row's [spannerplan.Life], expired or not,
	// and lets a commit write its mutations as they are. The middleware answers
	// with the table, the key and the instant that it went by.
	life  bool
	table *spannerschema.Table
	key   []*structpb.Value
	now   time.Time

	// Of the middlewares that the call passed through.
	first   atomic.Pointer[middleware]
	several atomic.Bool
}

type directiveKey struct{}

func directiveOf(ctx context.Context) *directive {
	d, _ := ctx.Value(directiveKey{}).(*directive)
	return d
}

func (d *directive) witness(m *middleware) {
	if !d.first.CompareAndSwap(nil, m) && d.first.Load() != m {
		d.several.Store(true)
	}
}

// ownContext keeps the deadline and the span of ctx, and none of what the client
// stores there about the call or the transaction in progress.
func ownContext(ctx context.Context, d *directive) context.Context {
	return context.WithValue(trace.ContextWithSpan(valueless{ctx}, trace.SpanFromContext(ctx)), directiveKey{}, d)
}

type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }
