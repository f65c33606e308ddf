package telemetry_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/spanner"
	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/spannerttl"
)

const policyFile = `
policies:
  p: {default: 1h}
bigtable:
  clicks:
    customer: {separator: "#"}
    families:
      f: {strategy: expiry_timestamp, versions: latest, policy: p}
spanner:
  Clicks: {column: Expires, customer_column: Customer, policy: p}
`

// An application uses both wrappers. Its every customer, key, value and parameter
// has the word "secret" in it.
type application struct {
	*testing.T
	file    *config.Watcher
	meters  *sdkmetric.MeterProvider
	tracers *sdktrace.TracerProvider
}

func (a application) ok(errs ...error) {
	a.Helper()
	if err := errors.Join(errs...); err != nil {
		a.Fatal(err)
	}
}

func (a application) refused(err error) {
	a.Helper()
	if !errors.Is(err, expiry.ErrAlreadyExpired) {
		a.Fatalf("got %v, want a refusal", err)
	}
}

func (a application) useBigtable() {
	ctx, clock := a.Context(), emulatortest.NewClock(time.Now())
	bt := bigtableemu.New(a, bigtableemu.Options{Clock: clock})
	cfg, err := bigtablettl.ConfigFrom(a.file, "clicks")
	cfg.Now, cfg.MeterProvider, cfg.TracerProvider = clock.Now, a.meters, a.tracers
	a.ok(err, bigtablettl.Provision(ctx, bt.Admin, "clicks", cfg))
	table, err := bigtablettl.Open(ctx, bt.Client, bt.Admin, "clicks", cfg)
	a.ok(err)
	a.Cleanup(func() { runtime.KeepAlive(table) }) // and so its gauges

	const row = "secret#1"
	write := func(l expiry.Lifetime) error {
		m := bigtable.NewMutation()
		m.Set("f", "secret", bigtablettl.Expires(l), []byte("secret"))
		return table.Apply(ctx, row, m)
	}
	a.ok(write(expiry.After(time.Hour)))
	a.refused(write(expiry.At(clock.Now())))
	bt.Inject(bigtableemu.Fault{Method: bigtableemu.CheckAndMutateRow, Times: 1, Before: func(bigtableemu.Request) {
		if err := write(expiry.After(time.Minute)); err != nil {
			a.Error(err)
		}
	}})
	a.ok(table.TouchRow(ctx, row, expiry.After(2*time.Hour)))
	clock.Advance(3 * time.Hour)
	more := bigtable.NewReadModifyWrite()
	more.AppendValue("f", "secret", []byte("secret"))
	_, err = table.ApplyReadModifyWrite(ctx, row, more)
	a.ok(err)
}

// useSpanner leaves the client on its default clock, whose skew it then reports.
func (a application) useSpanner() {
	ctx := a.Context()
	db := spanneremu.New(a, spanneremu.GoogleSQL, `CREATE TABLE Clicks (Customer STRING(MAX), Expires TIMESTAMP)
		PRIMARY KEY (Customer), ROW DELETION POLICY (OLDER_THAN(Expires, INTERVAL 0 DAY))`)
	cfg, err := spannerttl.ConfigFrom(a.file)
	a.ok(err)
	cfg.MeterProvider, cfg.TracerProvider = a.meters, a.tracers
	client, err := spannerttl.NewClient(ctx, db.Name, cfg)
	a.ok(err)
	a.Cleanup(client.Close)

	past, discard := time.Now().Add(-time.Hour), func(*spanner.Row) error { return nil }
	_, err = db.Client.Apply(ctx, []*spanner.Mutation{spanner.Insert("Clicks", []string{"Customer", "Expires"}, []any{"secret", past})})
	a.ok(err, client.Single().Read(ctx, "Clicks", spanner.AllKeys(), []string{"Customer"}).Do(discard))
	insert := []*spanner.Mutation{spanner.Insert("Clicks", []string{"Customer"}, []any{"secret"})}
	_, err = client.Apply(expiry.WithLifetime(ctx, expiry.At(past)), insert)
	a.refused(err)
	_, err = client.Apply(ctx, insert)
	a.ok(err, client.Touch(ctx, "Clicks", spanner.Key{"secret"}, expiry.After(time.Minute)))
	query := spanner.Statement{SQL: "SELECT 'secret' FROM Clicks WHERE Customer = @c", Params: map[string]any{"c": "secret"}}
	a.ok(client.Single().Query(ctx, query).Do(discard))
}

func describe(m metricdata.Metrics) (kind string, points []attribute.Set) {
	switch data := m.Data.(type) {
	case metricdata.Sum[int64]:
		for _, p := range data.DataPoints {
			points = append(points, p.Attributes)
		}
		return "counter", points
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			points = append(points, p.Attributes)
		}
		return "histogram", points
	case metricdata.Gauge[int64]:
		for _, p := range data.DataPoints {
			points = append(points, p.Attributes)
		}
	case metricdata.Gauge[float64]:
		for _, p := range data.DataPoints {
			points = append(points, p.Attributes)
		}
	}
	return "gauge", points
}

func TestWrappersEmitWhatTheDocsList(t *testing.T) {
	path, reader, spans := filepath.Join(t.TempDir(), "ttl.yaml"), sdkmetric.NewManualReader(), tracetest.NewSpanRecorder()
	a := application{T: t, meters: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), tracers: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}
	page, err := os.ReadFile("../../docs/telemetry.md")
	a.ok(err, os.WriteFile(path, []byte(policyFile), 0o600))
	a.file, err = config.Watch(t.Context(), path, config.WatchOptions{})
	a.ok(err)
	defer a.file.Close()
	a.useBigtable()
	a.useSpanner()
	var collected metricdata.ResourceMetrics
	a.ok(reader.Collect(t.Context(), &collected))

	listed, emitted := map[string]bool{}, map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\S+)` \\| (counter|histogram|gauge) \\| `(\\S+)` \\| (\\w+) \\|").FindAllStringSubmatch(string(page), -1) {
		for system, name := range map[string]string{"gcp.bigtable": "Bigtable", "gcp.spanner": "Spanner"} {
			if row[4] == name || row[4] == "both" {
				listed[fmt.Sprint(row[1:4], system)] = true
			}
		}
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		kind, points := describe(m)
		for _, attributes := range points {
			system, _ := attributes.Value("db.system.name")
			emitted[fmt.Sprint([]string{m.Name, kind, m.Unit}, system.AsString())] = true
			for _, kv := range attributes.ToSlice() {
				_, values, found := strings.Cut(string(page), "\n| `"+string(kv.Key)+"` | ")
				if values, _, _ = strings.Cut(values, "\n"); !found || values[0] == '`' && !strings.Contains(values, "`"+kv.Value.AsString()+"`") {
					t.Errorf("the page does not list %s = %s", kv.Key, kv.Value.AsString())
				}
			}
		}
	}
	// That takes a scripted server, and spannerttl has the test.
	delete(listed, "[cloudttl.conflicts counter {conflict}]gcp.spanner")
	if diff := cmp.Diff(listed, emitted); diff != "" {
		t.Errorf("instruments (-listed +emitted):\n%s", diff)
	}

	text, touches := fmt.Sprint(collected), 0
	for _, span := range spans.Ended() {
		if text += fmt.Sprint(span.Name(), span.Attributes(), span.Events(), span.Status()); span.Name() == "cloudttl.touch" {
			touches++
		}
	}
	if touches != 2 || strings.Contains(text, "secret") {
		t.Errorf("want a span for each Touch, and no customer, key or value, in: %s", text)
	}
}
