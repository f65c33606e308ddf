package telemetry

import (
	"context"
	"errors"
	"reflect"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// An Op names work of the middleware's own, for spans, extra RPCs and conflicts.
type Op string

// The operations.
const (
	Touch           Op = "touch"
	Keep            Op = "keep"              // finding the expiry that a write keeps
	KeepAll         Op = "keep_all"          // finding a free timestamp for a version
	DeleteRange     Op = "delete_range"      // finding the cells in a range of write times
	ReadModifyWrite Op = "read_modify_write" // increment and append
	Read            Op = "read"              // reading on, where the client finishes a filter
	Conditional     Op = "conditional"       // a conditional write in several steps
	Reclaim         Op = "reclaim"           // clearing expired rows out of a write's way
	FindCustomer    Op = "find_customer"     // reading a customer that the write does not carry
	ReadSchema      Op = "read_schema"
	Retime          Op = "retime"
	ReadClock       Op = "read_clock"
)

// A Span is one multi-step operation. The zero value records nothing.
type Span struct{ span trace.Span }

// placeholder is the global provider of a program that has set none. It would
// allocate a span and a context on each call, and the API has no way to ask for it.
var placeholder = func() trace.TracerProvider {
	p := otel.GetTracerProvider()
	if t := reflect.TypeOf(p); t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "go.opentelemetry.io/otel/internal/global" {
		return p
	}
	return nil
}()

// Start begins a span. Pass the returned context to the operation's calls.
func (r *Recorder) Start(ctx context.Context, table string, op Op) (context.Context, Span) {
	tracer := r.tracer
	if tracer == nil {
		global := otel.GetTracerProvider()
		if global == placeholder {
			return ctx, Span{}
		}
		tracer = global.Tracer(scope)
	}
	attributes := r.attributes.list(attributeKey{table: table, name: operation, value: string(op)})
	ctx, span := tracer.Start(ctx, "cloudttl."+string(op), trace.WithAttributes(attributes...))
	return ctx, Span{span}
}

// End ends the span. It records the kind of err and never its text, in which a
// server may quote a key.
func (s Span) End(err error) {
	if s.span == nil {
		return
	}
	if err != nil && !errors.Is(err, expiry.ErrNotFound) {
		kind := refusal.Reason(err)
		if kind == "" {
			kind = status.Code(err).String()
		}
		s.span.SetAttributes(errorType.String(kind))
		s.span.SetStatus(codes.Error, "")
	}
	s.span.End()
}
