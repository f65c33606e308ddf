package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// printMetrics stands in for an exporter.
func printMetrics(ctx context.Context, out io.Writer, reader *sdkmetric.ManualReader) error {
	var all metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &all); err != nil {
		return err
	}
	var lines []string
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			add := func(attributes attribute.Set, value string) {
				system, _ := attributes.Value("db.system.name")
				operation, _ := attributes.Value("cloudttl.operation")
				lines = append(lines, fmt.Sprintf("  %-12s %s = %s\n", system.AsString(), strings.TrimSpace(m.Name+" "+operation.AsString()), value))
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, fmt.Sprint(p.Value))
				}
			case metricdata.Gauge[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, fmt.Sprint(p.Value))
				}
			case metricdata.Gauge[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, fmt.Sprintf("%.1f %s", p.Value, m.Unit))
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					shortest, _ := p.Min.Value()
					longest, _ := p.Max.Value()
					add(p.Attributes, fmt.Sprintf("%.0f to %.0f %s", shortest, longest, m.Unit))
				}
			}
		}
	}
	slices.Sort(lines)
	_, err := fmt.Fprint(out, "Metrics\n", strings.Join(lines, ""))
	return err
}
