package bigtablejobs_test

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/bigtablettl/bigtablejobs"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/bench"
	"github.com/cloudttl/cloudttl/internal/bench/synthetic"
	"github.com/cloudttl/cloudttl/jobs"
)

// serve returns the bare table, and jobs for which the cells have the given age
// and the policy gives seven days.
func serve(b *testing.B, s synthetic.Table, age time.Duration) (*bigtable.Table, *bigtablejobs.Jobs) {
	b.Helper()
	s.Written = start
	client, admin := s.Serve(b)
	family := offset
	family.Policy = expiry.PerCustomer{Default: days(7), Customers: lifetimes{"someone": days(1)}}
	j, err := bigtablejobs.New(client, admin, "t", bigtablettl.Config{
		Families: map[string]bigtablettl.Family{synthetic.Family: family},
		Customer: func(key string) string { return key[:3] },
		Now:      func() time.Time { return start.Add(age) },
	})
	if err != nil {
		b.Fatal(err)
	}
	return client.Open("t"), j
}

func counted(what string, got int64, want int, err error) error {
	if err == nil && got != int64(want) {
		return fmt.Errorf("%s %d cells, want %d", what, got, want)
	}
	return err
}

func retimeAll(ctx context.Context, j *bigtablejobs.Jobs, opts jobs.Options, cells int) error {
	got, err := j.Retime(ctx, jobs.RetimeOptions{Options: opts, Shorten: true})
	return counted("retimed", got.Total.Changed(), cells, err)
}

func purgeAll(ctx context.Context, j *bigtablejobs.Jobs, opts jobs.Options, cells int) error {
	got, err := j.Purge(ctx, opts)
	return counted("purged", got.Total.Deleted, cells, err)
}

func reportAll(ctx context.Context, j *bigtablejobs.Jobs, opts jobs.Options, cells int) error {
	got, err := j.Report(ctx, opts)
	return counted("reported", got.Total.Live, cells, err)
}

var writingJobs = []struct {
	name  string
	run   func(context.Context, *bigtablejobs.Jobs, jobs.Options, int) error
	age   time.Duration // of the cells
	shift time.Duration // for RowByRow
}{
	{"retime", retimeAll, day, -23 * day},
	{"purge", purgeAll, 30 * day, 0},
}

func BenchmarkAgainstRowByRow(b *testing.B) {
	const rows = 500
	for _, job := range writingJobs {
		for _, columns := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/columns=%d", job.name, columns), func(b *testing.B) {
				s := synthetic.Table{Rows: rows, Columns: columns, Tablets: 1}
				table, j := serve(b, s, job.age)
				bench.Compare(b, bench.Pair{
					Target:   bench.Faster(10),
					Baseline: func() error { return synthetic.RowByRow(b.Context(), table, rows, s.Key, job.shift) },
					Ours:     func() error { return job.run(b.Context(), j, execute, rows*columns) },
				})
			})
		}
		b.Run(job.name+"/emulator", func(b *testing.B) {
			f := newFixture(b, offset)
			f.Inject(bigtableemu.Fault{Latency: synthetic.Latency})
			var keys []string
			bench.Compare(b, bench.Pair{
				Target: bench.Faster(10),
				Reset: func() error {
					f.clock.Set(start)
					f.setPolicy(nil)
					keys = f.fill(rows)
					f.clock.Advance(job.age)
					f.setPolicy(lifetimes{"c0": days(7), "c1": days(7), "c2": days(7), "c3": days(7)})
					return nil
				},
				Baseline: func() error {
					return synthetic.RowByRow(f.ctx, f.Table, rows, func(i int) string { return keys[i] }, job.shift)
				},
				Ours: func() error { return job.run(f.ctx, f.Jobs, execute, rows) },
			})
		})
	}
}

// With one tablet a report is one stream, as the bare scan is.
func BenchmarkReportAgainstBareScan(b *testing.B) {
	for _, s := range []synthetic.Table{
		{Rows: 100_000, Columns: 1, Tablets: 1},
		{Rows: 100_000, Columns: 1, Tablets: 16},
		{Rows: 2_000, Columns: 100, Tablets: 1},
	} {
		b.Run(fmt.Sprintf("rows=%d/columns=%d/tablets=%d", s.Rows, s.Columns, s.Tablets), func(b *testing.B) {
			table, j := serve(b, s, 0)
			bench.Compare(b, bench.Pair{
				Target:   bench.Faster(0.8),
				Baseline: func() error { return synthetic.BareScan(b.Context(), table) },
				Ours:     func() error { return reportAll(b.Context(), j, jobs.Options{}, s.Rows*s.Columns) },
			})
		})
	}
}

// BenchmarkMemory reports the most heap that was live after a collection. Retime
// is a dry run: a million guarded writes would take minutes.
func BenchmarkMemory(b *testing.B) {
	for _, job := range []struct {
		name string
		run  func(context.Context, *bigtablejobs.Jobs, jobs.Options, int) error
		age  time.Duration
	}{{"report", reportAll, day}, {"retime", retimeAll, day}, {"purge", purgeAll, 30 * day}} {
		for _, rows := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/rows=%d", job.name, rows), func(b *testing.B) {
				_, j := serve(b, synthetic.Table{Rows: rows, Columns: 1, Tablets: 4}, job.age)
				live, peak := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
				opts := jobs.Options{Execute: job.name == "purge", Progress: func(jobs.Progress) {
					metrics.Read(live)
					peak = max(peak, live[0].Value.Uint64())
				}}
				runtime.GC()
				for b.Loop() {
					if err := job.run(b.Context(), j, opts, rows); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
			})
		}
	}
}
