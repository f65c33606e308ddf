// Package telemetry records the wrappers' metrics and spans. Its methods take
// table names, counts and constants, so no key, value or SQL text can get in.
// With no provider set, none of them allocates.
package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

const scope = "github.com/cloudttl/cloudttl"

// A System is a value of the attribute db.system.name.
type System string

// The databases.
const (
	Bigtable System = "gcp.bigtable"
	Spanner  System = "gcp.spanner"
)

// Options describe one wrapper.
type Options struct {
	System    System
	Namespace string // the Spanner database
	Table     string // set where the wrapper serves one table, to tell its gauges apart

	TracerProvider trace.TracerProvider // nil: the global one
	MeterProvider  metric.MeterProvider // nil: the global one

	// CustomerAttribute adds the customer to the metrics of writes.
	CustomerAttribute bool
	// Policies are the wrapper's policies. Those that are an
	// [expiry.HealthReporter] are observed, and the others ignored.
	Policies []expiry.Policy
}

// A Recorder is safe for concurrent use. Its gauges are reported until it is
// closed or becomes unreachable.
type Recorder struct {
	tracer      trace.Tracer // nil: the global one
	perCustomer bool
	attributes  attributeCache
	gauges      gauges

	writes, refusals, reclaimed, hidden, rpcs, conflicts, sqlCache metric.Int64Counter
	lifetimes                                                      metric.Float64Histogram
}

var lifetimeBuckets = func() []float64 {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	return []float64{1, 10, minute, 15 * minute, hour, 6 * hour, day, 2 * day, 7 * day, 30 * day, 90 * day, 180 * day, 400 * day, 1100 * day, 3660 * day}
}()

// New returns a Recorder. A provider's errors go to [otel.Handle], since
// telemetry must not stop a wrapper from opening.
func New(o Options) *Recorder {
	if o.MeterProvider == nil {
		o.MeterProvider = otel.GetMeterProvider()
	}
	meter := o.MeterProvider.Meter(scope)
	var errs []error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	r := &Recorder{
		perCustomer: o.CustomerAttribute,
		attributes:  attributeCache{system: o.System, namespace: o.Namespace},
		writes:      counter("cloudttl.writes", "{write}", "Writes that were given a lifetime, by its source."),
		refusals:    counter("cloudttl.refusals", "{refusal}", "Calls and bulk entries that were refused, by reason."),
		reclaimed:   counter("cloudttl.rows.reclaimed", "{row}", "Expired rows cleared out of a write's way."),
		hidden:      counter("cloudttl.rows.hidden", "{row}", "Expired rows that the server sent and the client dropped."),
		rpcs:        counter("cloudttl.extra_rpcs", "{call}", "Calls that the bare client would not have made, by purpose."),
		conflicts:   counter("cloudttl.conflicts", "{conflict}", "Conditional steps that lost a race and were tried again."),
		sqlCache:    counter("cloudttl.sql.cache.lookups", "{lookup}", "Lookups of rewritten statements, by result."),
	}
	var err error
	r.lifetimes, err = meter.Float64Histogram("cloudttl.lifetime", metric.WithUnit("s"),
		metric.WithDescription("Lifetimes given to writes that expire."), metric.WithExplicitBucketBoundaries(lifetimeBuckets...))
	if o.TracerProvider != nil {
		r.tracer = o.TracerProvider.Tracer(scope)
	}
	if err := errors.Join(append(errs, err, r.registerGauges(meter, o))...); err != nil {
		otel.Handle(err)
	}
	return r
}

// Write records that one row, or one family of a row, took a lifetime at now.
func (r *Recorder) Write(ctx context.Context, table, customer string, c expiry.Choice, now time.Time) {
	counted, measured := r.writes.Enabled(ctx), r.lifetimes.Enabled(ctx)
	if !counted && !measured {
		return
	}
	key := attributeKey{table: table, name: "cloudttl.lifetime.source", value: c.Source.String()}
	if c.Keep {
		key.value = "keep"
	}
	if r.perCustomer {
		key.customer = customer
	}
	options := r.attributes.options(key)
	r.writes.Add(ctx, 1, options.add...)
	if expires, ok := c.Lifetime.Expiry(now); ok && !c.Keep {
		r.lifetimes.Record(ctx, expires.Sub(now).Seconds(), options.record...)
	}
}

// Refused counts err if it is a refusal, and returns it. Data that is not found
// is an answer, not a refusal. table is empty where it is not known.
func (r *Recorder) Refused(ctx context.Context, table string, err error) error {
	if err == nil || !r.refusals.Enabled(ctx) {
		return err
	}
	if reason := refusal.Reason(err); reason != "" && reason != "not_found" {
		r.add(ctx, r.refusals, 1, table, errorType, reason)
	}
	return err
}

// Reclaimed records that a write cleared expired rows out of its way.
func (r *Recorder) Reclaimed(ctx context.Context, table string, rows int64) {
	r.add(ctx, r.reclaimed, rows, table, "", "")
}

// Hidden records that the client dropped expired rows from a result.
func (r *Recorder) Hidden(ctx context.Context, table string, rows int64) {
	r.add(ctx, r.hidden, rows, table, "", "")
}

// ExtraRPC records a call that the bare client would not have made.
func (r *Recorder) ExtraRPC(ctx context.Context, table string, purpose Op) {
	r.add(ctx, r.rpcs, 1, table, operation, string(purpose))
}

// Conflict records that a conditional step lost a race.
func (r *Recorder) Conflict(ctx context.Context, table string, op Op) {
	r.add(ctx, r.conflicts, 1, table, operation, string(op))
}

// SQLCache records one lookup in the cache of rewritten statements.
func (r *Recorder) SQLCache(ctx context.Context, hit bool) {
	result := "miss"
	if hit {
		result = "hit"
	}
	r.add(ctx, r.sqlCache, 1, "", "cloudttl.cache.result", result)
}

func (r *Recorder) add(ctx context.Context, c metric.Int64Counter, n int64, table string, name attribute.Key, value string) {
	if n > 0 && c.Enabled(ctx) {
		c.Add(ctx, n, r.attributes.options(attributeKey{table: table, name: name, value: value}).add...)
	}
}
