package spannerttl

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// A directive rides in the context of the calls that this package itself makes
// through a client, and tells the middleware what they are for.
type directive struct {
	// unchanged passes the call on as it is.
	unchanged bool
	// life makes a key read return the row's [spannerplan.Life], expired or not,
	// and lets a commit write its mutations as they are. The middleware answers
	// with the table and the instant that it went by.
	life  bool
	table *spannerschema.Table
	now   time.Time

	witnesses sync.Map // of *middleware
}

type directiveKey struct{}

func directiveOf(ctx context.Context) *directive {
	d, _ := ctx.Value(directiveKey{}).(*directive)
	return d
}

func (d *directive) seenBy(m *middleware) bool {
	_, ok := d.witnesses.Load(m)
	return ok
}

// ownContext keeps the deadline and the span of ctx, and none of what the client
// stores there about the call or the transaction in progress.
func ownContext(ctx context.Context, d *directive) context.Context {
	return context.WithValue(trace.ContextWithSpan(valueless{ctx}, trace.SpanFromContext(ctx)), directiveKey{}, d)
}

type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }
