package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	grpccodes "google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

var (
	now       = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	anHour    = expiry.Choice{Lifetime: expiry.After(time.Hour), Source: expiry.FromPolicy}
	errRefuse = refusal.Errorf("%w: test", expiry.ErrNoLifetime)
)

type stalePolicy struct{ expiry.PerCustomer }

func (stalePolicy) Health() expiry.Health {
	return expiry.Health{Source: "ttl.yaml", Age: time.Minute, Failures: 3}
}

func metered(o telemetry.Options) (*telemetry.Recorder, *sdkmetric.ManualReader) {
	reader := sdkmetric.NewManualReader()
	o.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	return telemetry.New(o), reader
}

// collect returns each point's value, or sum, under "name{attributes}".
func collect(t *testing.T, reader *sdkmetric.ManualReader) map[string]float64 {
	t.Helper()
	var all metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &all); err != nil {
		t.Fatal(err)
	}
	points := map[string]float64{}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			put := func(set attribute.Set, v float64) {
				points[m.Name+"{"+set.Encoded(attribute.DefaultEncoder())+"}"] = v
			}
			var whole []metricdata.DataPoint[int64]
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				whole = data.DataPoints
			case metricdata.Gauge[int64]:
				whole = data.DataPoints
			case metricdata.Gauge[float64]:
				for _, p := range data.DataPoints {
					put(p.Attributes, p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					put(p.Attributes, p.Sum)
				}
			}
			for _, p := range whole {
				put(p.Attributes, float64(p.Value))
			}
		}
	}
	return points
}

func recordAll(ctx context.Context, r *telemetry.Recorder) {
	r.Write(ctx, "t", "acme", anHour, now)
	r.Write(ctx, "t", "acme", expiry.Choice{Lifetime: expiry.Hold(), Source: expiry.FromHold}, now)
	_ = r.Refused(ctx, "t", errRefuse)
	r.Reclaimed(ctx, "t", 2)
	r.Hidden(ctx, "t", 5)
	r.ExtraRPC(ctx, "t", telemetry.Reclaim)
	r.Conflict(ctx, "t", telemetry.Touch)
	r.SQLCache(ctx, true)
	r.ClockSkew(-2 * time.Second)
	_, span := r.Start(ctx, "t", telemetry.Touch)
	span.End(nil)
}

func TestInstruments(t *testing.T) {
	r, reader := metered(telemetry.Options{System: telemetry.Spanner, Policies: []expiry.Policy{nil, expiry.Never(), stalePolicy{}}})
	defer r.Close()
	recordAll(t.Context(), r)
	for _, err := range []error{nil, errors.New("the client's"), refusal.Errorf("%w", expiry.ErrNotFound)} {
		if got := r.Refused(t.Context(), "t", err); !errors.Is(got, err) {
			t.Errorf("Refused(%v) = %v", err, got)
		}
	}
	r.SchemaRead(errRefuse)
	r.SchemaRead(nil)
	r.SchemaRead(errRefuse)

	const db, table = "db.system.name=gcp.spanner", "db.collection.name=t,db.system.name=gcp.spanner"
	got := collect(t, reader)
	if age, ok := got["cloudttl.schema.age{"+db+"}"]; !ok || age > 60 {
		t.Errorf("schema age = %v, %v", age, ok)
	}
	delete(got, "cloudttl.schema.age{"+db+"}")
	want := map[string]float64{
		"cloudttl.writes{cloudttl.lifetime.source=policy," + table + "}":             1,
		"cloudttl.writes{cloudttl.lifetime.source=hold," + table + "}":               1,
		"cloudttl.lifetime{cloudttl.lifetime.source=policy," + table + "}":           3600,
		"cloudttl.refusals{" + table + ",error.type=no_lifetime}":                    1,
		"cloudttl.rows.reclaimed{" + table + "}":                                     2,
		"cloudttl.rows.hidden{" + table + "}":                                        5,
		"cloudttl.extra_rpcs{cloudttl.operation=reclaim," + table + "}":              1,
		"cloudttl.conflicts{cloudttl.operation=touch," + table + "}":                 1,
		"cloudttl.sql.cache.lookups{cloudttl.cache.result=hit," + db + "}":           1,
		"cloudttl.clock.skew{" + db + "}":                                            -2,
		"cloudttl.schema.failed_reloads{" + db + "}":                                 1,
		"cloudttl.policy.age{cloudttl.policy.source=ttl.yaml," + db + "}":            60,
		"cloudttl.policy.failed_reloads{cloudttl.policy.source=ttl.yaml," + db + "}": 3,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestCustomerAttributeIsValidText(t *testing.T) {
	r, reader := metered(telemetry.Options{CustomerAttribute: true})
	r.Write(t.Context(), "", "ac\xffme", anHour, now)
	if got := collect(t, reader); got["cloudttl.writes{cloudttl.customer=ac\uFFFDme,cloudttl.lifetime.source=policy}"] != 1 {
		t.Errorf("points = %v", got)
	}
}

func TestNoAllocationWithoutProvider(t *testing.T) {
	r := telemetry.New(telemetry.Options{System: telemetry.Bigtable, CustomerAttribute: true})
	if n := testing.AllocsPerRun(100, func() { recordAll(t.Context(), r) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestProviderDoesNotKeepRecorderAlive(t *testing.T) {
	r, reader := metered(telemetry.Options{Policies: []expiry.Policy{stalePolicy{}}})
	if len(collect(t, reader)) == 0 {
		t.Fatal("no gauges while the recorder is in use")
	}
	ref := weak.Make(r)
	runtime.GC()
	if ref.Value() != nil {
		t.Error("the recorder is still reachable")
	}
	if got := collect(t, reader); len(got) > 0 {
		t.Errorf("gauges outlive the recorder: %v", got)
	}
}

func TestSpanHasKindOfErrorOnly(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	r := telemetry.New(telemetry.Options{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})
	_, span := r.Start(t.Context(), "t", telemetry.Touch)
	span.End(status.Error(grpccodes.AlreadyExists, "row secret exists"))

	got := spans.Ended()[0]
	text := fmt.Sprintf("%+v", tracetest.SpanStubFromReadOnlySpan(got))
	if got.Name() != "cloudttl.touch" || got.Status().Code != codes.Error || !strings.Contains(text, "AlreadyExists") || strings.Contains(text, "secret") {
		t.Errorf("span = %s", text)
	}
}

func BenchmarkWrite(b *testing.B) {
	withSDK, _ := metered(telemetry.Options{System: telemetry.Bigtable})
	for name, r := range map[string]*telemetry.Recorder{"none": telemetry.New(telemetry.Options{}), "sdk": withSDK} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				r.Write(b.Context(), "t", "acme", anHour, now)
			}
		})
	}
}
