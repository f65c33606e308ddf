package telemetry

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/cloudttl/cloudttl/expiry"
)

// gauges is the state that is read when a provider collects.
type gauges struct {
	table          string
	policies       []expiry.HealthReporter
	schemaRead     atomic.Pointer[time.Time]
	schemaFailures atomic.Int64
	skew           atomic.Pointer[time.Duration]
	unregister     func()

	schemaAge, policyAge, clockSkew metric.Float64ObservableGauge
	schemaFailed, policyFailed      metric.Int64ObservableGauge
}

// SchemaRead records the outcome of an attempt to read the schema.
func (r *Recorder) SchemaRead(err error) {
	if err != nil {
		r.gauges.schemaFailures.Add(1)
		return
	}
	r.gauges.schemaRead.Store(new(time.Now()))
	r.gauges.schemaFailures.Store(0)
}

// ClockSkew records how far the local clock is ahead of the server's.
func (r *Recorder) ClockSkew(ahead time.Duration) {
	if old := r.gauges.skew.Load(); old == nil || (ahead-*old).Abs() >= time.Millisecond {
		r.gauges.skew.Store(new(ahead))
	}
}

// Close stops the gauges at once. A wrapper that has no Close need not call it.
func (r *Recorder) Close() { r.gauges.unregister() }

// registerGauges gives the provider only a weak reference to r: the provider
// outlives it, and a Bigtable table is never closed.
func (r *Recorder) registerGauges(meter metric.Meter, o Options) error {
	g := &r.gauges
	g.table, g.unregister = o.Table, func() {}
	for _, p := range o.Policies {
		if h, ok := p.(expiry.HealthReporter); ok {
			g.policies = append(g.policies, h)
		}
	}
	var errs []error
	seconds := func(name, description string) metric.Float64ObservableGauge {
		gauge, err := meter.Float64ObservableGauge(name, metric.WithUnit("s"), metric.WithDescription(description))
		errs = append(errs, err)
		return gauge
	}
	reloads := func(name, description string) metric.Int64ObservableGauge {
		gauge, err := meter.Int64ObservableGauge(name, metric.WithUnit("{reload}"), metric.WithDescription(description))
		errs = append(errs, err)
		return gauge
	}
	g.schemaAge = seconds("cloudttl.schema.age", "Time since the schema was last read.")
	g.policyAge = seconds("cloudttl.policy.age", "Time since the policy was last known to match its source.")
	g.clockSkew = seconds("cloudttl.clock.skew", "How far the local clock is ahead of the server's.")
	g.schemaFailed = reloads("cloudttl.schema.failed_reloads", "Reads of the schema that failed since the last good one.")
	g.policyFailed = reloads("cloudttl.policy.failed_reloads", "Reloads of the policy that failed since the last good one.")

	ref := weak.Make(r)
	registration, err := meter.RegisterCallback(func(_ context.Context, to metric.Observer) error {
		if r := ref.Value(); r != nil {
			r.observe(to)
		}
		return nil
	}, g.schemaAge, g.policyAge, g.clockSkew, g.schemaFailed, g.policyFailed)
	if registration != nil {
		g.unregister = sync.OnceFunc(func() {
			if err := registration.Unregister(); err != nil {
				otel.Handle(err)
			}
		})
		// Unregister waits for a collection in progress, and a cleanup must not block.
		runtime.AddCleanup(r, func(unregister func()) { go unregister() }, g.unregister)
	}
	return errors.Join(append(errs, err)...)
}

func (r *Recorder) observe(to metric.Observer) {
	g := &r.gauges
	own := metric.WithAttributes(r.attributes.list(attributeKey{table: g.table})...)
	if read := g.schemaRead.Load(); read != nil {
		to.ObserveFloat64(g.schemaAge, time.Since(*read).Seconds(), own)
		to.ObserveInt64(g.schemaFailed, g.schemaFailures.Load(), own)
	}
	if skew := g.skew.Load(); skew != nil {
		to.ObserveFloat64(g.clockSkew, skew.Seconds(), own)
	}
	for _, p := range g.policies {
		h := p.Health()
		source := metric.WithAttributes(r.attributes.list(attributeKey{table: g.table, name: "cloudttl.policy.source", value: h.Source})...)
		to.ObserveFloat64(g.policyAge, h.Age.Seconds(), source)
		to.ObserveInt64(g.policyFailed, h.Failures, source)
	}
}
