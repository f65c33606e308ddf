package bigtablettl_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
)

func TestTelemetry(t *testing.T) {
	reader, spans := sdkmetric.NewManualReader(), tracetest.NewSpanRecorder()
	x := newFixture(t, bigtablettl.Config{
		Families: families{"f": modeNamed("expiry,latest")}, Customer: customerOf,
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)),
	}, nil)
	const row = "secret#1"
	m := set("f:secret", at(0), "secret")
	m.Set("f", "n", at(0), []byte(counter(1)))
	x.must(x.Apply(x.ctx, row, m))
	wantError(t, x.Apply(x.ctx, row, set("f:secret", 0, "secret")), expiry.ErrAlreadyExpired)
	x.before(bigtableemu.CheckAndMutateRow, func() { x.put(row, "f:secret", after(time.Minute), "secret") })
	x.must(x.Touch(x.ctx, row, "f", "secret", expiry.Never()))
	x.clock.Advance(day)
	x.increment(row, "f:n")

	var collected metricdata.ResourceMetrics
	x.must(reader.Collect(x.ctx, &collected))
	got := map[string]int64{}
	for _, metric := range collected.ScopeMetrics[0].Metrics {
		sum, _ := metric.Data.(metricdata.Sum[int64])
		for _, point := range sum.DataPoints {
			own, _ := point.Attributes.Filter(func(kv attribute.KeyValue) bool { return strings.HasPrefix(string(kv.Key), "cloudttl.") })
			name := metric.Name
			for _, kv := range own.ToSlice() {
				name += " " + kv.Value.AsString()
			}
			got[name] += point.Value
		}
	}
	equal(t, "counters", got, map[string]int64{
		"cloudttl.writes policy": 1, "cloudttl.writes data": 1, "cloudttl.writes keep": 1,
		"cloudttl.refusals": 1, "cloudttl.conflicts touch": 1, "cloudttl.rows.reclaimed": 1,
		"cloudttl.extra_rpcs touch": 2, "cloudttl.extra_rpcs read_modify_write": 1, "cloudttl.extra_rpcs read_schema": 2,
	})
	var names []string
	text := fmt.Sprint(collected)
	for _, span := range spans.Ended() {
		names, text = append(names, span.Name()), text+fmt.Sprint(span.Attributes(), span.Events(), span.Status())
	}
	equal(t, "spans", names, []string{"cloudttl.touch", "cloudttl.read_modify_write"})
	if strings.Contains(text, "secret") {
		t.Errorf("a key, value or customer is in the telemetry: %s", text)
	}
}
