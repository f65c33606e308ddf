package spannerttl_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/spannerttl"
)

// metered gives cfg a provider, and returns what reads it. A point is named by its
// metric and the values of its attributes, but for those that all points have.
func metered(t *testing.T, cfg *spannerttl.Config) func() map[string]float64 {
	t.Helper()
	reader := sdkmetric.NewManualReader()
	cfg.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	return func() map[string]float64 {
		var collected metricdata.ResourceMetrics
		must(t, reader.Collect(t.Context(), &collected))
		points := map[string]float64{}
		for _, scope := range collected.ScopeMetrics {
			for _, m := range scope.Metrics {
				eachPoint(m.Data, func(set attribute.Set, value float64) {
					system, _ := set.Value("db.system.name")
					check(t, "db.system.name", system.AsString(), "gcp.spanner")
					name := strings.TrimPrefix(m.Name, "cloudttl.")
					for _, kv := range set.ToSlice() {
						if kv.Key != "db.system.name" && kv.Key != "db.namespace" {
							name += " " + kv.Value.AsString()
						}
					}
					points[name] = value
				})
			}
		}
		return points
	}
}

func eachPoint(data metricdata.Aggregation, f func(attribute.Set, float64)) {
	var counts []metricdata.DataPoint[int64]
	switch data := data.(type) {
	case metricdata.Sum[int64]:
		counts = data.DataPoints
	case metricdata.Gauge[int64]:
		counts = data.DataPoints
	case metricdata.Gauge[float64]:
		for _, p := range data.DataPoints {
			f(p.Attributes, p.Value)
		}
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			f(p.Attributes, p.Sum)
		}
	}
	for _, p := range counts {
		f(p.Attributes, float64(p.Value))
	}
}

func TestTelemetry(t *testing.T) {
	f, ctx, spans := newDatabase(t, spanneremu.GoogleSQL, append(sessionsDDL, clicksDDL)...), t.Context(), tracetest.NewSpanRecorder()
	f.cfg.Tables, f.cfg.TracerProvider = perCustomer, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	collect := metered(t, &f.cfg)
	f.Client = f.connect()
	secret := func(id int) fields { return fields{"id": id, "customer": "secret", "note": "secret"} }

	f.write(insertSession(secret(1)), insertSession(secret(2)), insertSession(fields{"id": 3, "customer": "held"}),
		spanner.InsertMap("clicks", fields{"id": 1, "stamp": f.clock.Now().Add(-day)}))
	refused(t, f.try(ctx, insertSession(fields{"id": 4})), expiry.ErrNoLifetime)
	f.clock.Advance(time.Hour)
	f.sees("sessions", "id", "3")
	f.writeFor(time.Minute, insertSession(secret(1)))
	f.write(upsertSession(fields{"id": 1}))
	must(t, f.Touch(ctx, "sessions", spanner.Key{1}, expiry.After(day)))
	refused(t, f.Touch(ctx, "sessions", spanner.Key{1}, expiry.After(0)), expiry.ErrAlreadyExpired)
	f.alter(`ALTER TABLE clicks REPLACE ROW DELETION POLICY (OLDER_THAN(stamp, INTERVAL 7 DAY))`)
	f.write(spanner.UpdateMap("clicks", fields{"id": 1, "note": "secret"}))

	got := collect()
	for _, gauge := range []string{"schema.age", "clock.skew"} {
		if value, ok := got[gauge]; !ok || value < -60 || value > 60 {
			t.Errorf("%s is %v, reported: %v", gauge, value, ok)
		}
		delete(got, gauge)
	}
	check(t, "metrics", got, map[string]float64{
		"writes policy sessions": 3, "writes hold sessions": 1, "writes context sessions": 1, "writes data sessions": 1,
		"lifetime policy sessions": 3 * 3600, "lifetime context sessions": 60, "lifetime data sessions": 24 * 3600,
		"refusals sessions no_lifetime": 1, "refusals sessions already_expired": 1,
		"rows.hidden sessions": 2, "rows.reclaimed sessions": 1, "conflicts reclaim clicks": 1,
		"extra_rpcs reclaim sessions": 2, "extra_rpcs find_customer sessions": 1, "extra_rpcs reclaim clicks": 2,
		"extra_rpcs read_clock": 1, "extra_rpcs read_schema": 4, "schema.failed_reloads": 0,
	})
	var names []string
	text := fmt.Sprint(got)
	for _, span := range spans.Ended() {
		names, text = append(names, span.Name()+" "+span.Status().Code.String()), text+fmt.Sprint(span.Attributes(), span.Events(), span.Status())
	}
	check(t, "spans", names, []string{"cloudttl.touch Unset", "cloudttl.touch Error"})
	if strings.Contains(text, "secret") {
		t.Errorf("a value or a customer is in the telemetry: %s", text)
	}

	f.proxy.Run(spannertest.Script{Fail: func(p spannertest.Point) error {
		if strings.Contains(fmt.Sprint(p.Request), "information_schema") {
			return status.Error(codes.PermissionDenied, "no")
		}
		return nil
	}})
	failed(t, f.Refresh(ctx), codes.PermissionDenied)
	check(t, "failed reloads", collect()["schema.failed_reloads"], 1)
	f.sees("sessions", "id", "1", "3")
}

func TestCustomerAttribute(t *testing.T) {
	cfg := stampedHourly("docs")
	cfg.CustomerAttribute = true
	collect := metered(t, &cfg)
	s := newStubbed(t, cfg, nil)
	must(t, apply(expiry.WithCustomer(t.Context(), "acme"), s.ours.Client, []*spanner.Mutation{spanner.InsertMap("docs", fields{"id": 1})}))
	check(t, "writes", collect()["writes acme policy docs"], 1)
}

// telemetryAllocations counts those made so far under a function of package telemetry.
func telemetryAllocations() (count int64) {
	runtime.GC() // the profile trails by a cycle
	runtime.GC()
	n, _ := runtime.MemProfile(nil, true)
	records := make([]runtime.MemProfileRecord, 2*n)
	n, _ = runtime.MemProfile(records, true)
	for _, r := range records[:n] {
		for frames, more := runtime.CallersFrames(r.Stack()), true; more; {
			var frame runtime.Frame
			if frame, more = frames.Next(); strings.Contains(frame.Function, "cloudttl/internal/telemetry.") {
				count += r.AllocObjects
				break
			}
		}
	}
	return count
}

func TestTelemetryAllocatesOnlyWithAProvider(t *testing.T) {
	for _, provider := range []bool{false, true} {
		cfg := stampedHourly("docs")
		if provider {
			metered(t, &cfg)
		}
		s := newStubbed(t, cfg, canned{rows: 1}.answer())
		calls := func(ctx context.Context) {
			write := []*spanner.Mutation{spanner.InsertOrUpdateMap("docs", fields{"id": 7})}
			must(t, apply(ctx, s.ours.Client, write))
			refused(t, apply(expiry.WithLifetime(ctx, expiry.After(0)), s.ours.Client, write), expiry.ErrAlreadyExpired)
			must(t, readRow(ctx, s.ours.Client, "docs", spanner.Key{7}, bodyOnly))
			must(t, s.ours.Touch(ctx, "docs", spanner.Key{7}, expiry.Never()))
		}
		before := telemetryAllocations()
		rate := runtime.MemProfileRate
		runtime.MemProfileRate = 1
		calls(t.Context())
		runtime.MemProfileRate = rate
		check(t, fmt.Sprint("allocates, with a provider: ", provider), telemetryAllocations() > before, provider)
	}
}
