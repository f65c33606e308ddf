package spannerjobs_test

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/internal/bench"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/spannerttl/spannerjobs"
)

// A job runs over a whole table, and returns how many rows it acted on.
type job func(context.Context, *spannerjobs.Jobs, jobs.Options) (int64, error)

func retimeJob(ctx context.Context, j *spannerjobs.Jobs, o jobs.Options) (int64, error) {
	r, err := j.Retime(ctx, jobs.RetimeOptions{Options: o, Shorten: true})
	return r.Total.Changed(), err
}

func purgeJob(ctx context.Context, j *spannerjobs.Jobs, o jobs.Options) (int64, error) {
	r, err := j.Purge(ctx, o)
	return r.Total.Deleted, err
}

func reportJob(ctx context.Context, j *spannerjobs.Jobs, o jobs.Options) (int64, error) {
	r, err := j.Report(ctx, o)
	return r.Total.Live, err
}

func (run job) over(ctx context.Context, j *spannerjobs.Jobs, o jobs.Options, rows int) error {
	n, err := run(ctx, j, o)
	if err == nil && n != int64(rows) {
		return fmt.Errorf("the job did %d rows, want %d", n, rows)
	}
	return err
}

// rowByRow is what users do without the jobs: a transaction for each row, which
// deletes it if it has expired and otherwise gives it 7 days.
func rowByRow(ctx context.Context, c *spanner.Client, table string, keyColumns []string, rows int, key func(int) spanner.Key, now time.Time) error {
	for i := range rows {
		if _, err := c.ReadWriteTransaction(ctx, func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
			var expires, written time.Time
			row, err := tx.ReadRow(ctx, table, key(i), []string{"expires", "written"})
			if err == nil {
				err = row.Columns(&expires, &written)
			}
			if err != nil {
				return err
			}
			m := spanner.Update(table, append(keyColumns, "expires"), append(key(i), written.Add(7*day)))
			if !expires.After(now) {
				m = spanner.Delete(table, key(i))
			}
			return tx.BufferWrite([]*spanner.Mutation{m})
		}); err != nil {
			return err
		}
	}
	return nil
}

var timedJobs = []struct {
	name string
	run  job
	now  time.Time
}{{"retime", retimeJob, on(1)}, {"purge", purgeJob, on(30)}, {"report", reportJob, on(1)}}

func BenchmarkAgainstRowByRow(b *testing.B) {
	for _, job := range timedJobs[:2] {
		for _, rows := range []int{200, 1000} {
			b.Run(fmt.Sprintf("%s/rows=%d", job.name, rows), func(b *testing.B) {
				client, j := (&synthetic{rows: rows, partitions: 1, payloads: 1}).open(b, job.now)
				key := func(i int) spanner.Key { return spanner.Key{i} }
				bench.Compare(b, bench.Pair{
					Target:   bench.Faster(10),
					Baseline: func() error { return rowByRow(b.Context(), client, "t", []string{"id"}, rows, key, job.now) },
					Ours:     func() error { return job.run.over(b.Context(), j, execute, rows) },
				})
			})
		}
		b.Run(job.name+"/emulator", func(b *testing.B) {
			const rows = 500
			f := newFixture(b, spanneremu.GoogleSQL, clicks+ttl(0))
			f.proxied().Run(spannertest.Script{Fail: func(p spannertest.Point) error {
				if p.Stage == spannertest.Arrived {
					time.Sleep(latency)
				}
				return nil
			}})
			f.clock.Set(job.now)
			f.setPolicy(lifetimes{"c0": days(7), "c1": days(7), "c2": days(7), "c3": days(7)})
			client, err := spanner.NewClient(f.ctx, f.Name, f.options...)
			must(b, err)
			defer client.Close()
			j, key := f.jobs("clicks"), func(i int) spanner.Key { return spanner.Key{fmt.Sprint("c", i%4), i} }
			bench.Compare(b, bench.Pair{
				Target:   bench.Faster(10),
				Reset:    func() error { f.fill(rows, 0, 30); return nil },
				Baseline: func() error { return rowByRow(f.ctx, client, "clicks", []string{"customer", "id"}, rows, key, job.now) },
				Ours:     func() error { return job.run.over(f.ctx, j, execute, rows) },
			})
		})
	}
}

// With one partition a report is one stream, as the bare scan is. The bare scan
// decodes no value.
func BenchmarkReportAgainstBareScan(b *testing.B) {
	for _, s := range []*synthetic{
		{rows: 200_000, payloads: 1, partitions: 1},
		{rows: 200_000, payloads: 1, partitions: 1, interleaved: true},
		{rows: 200_000, payloads: 1, partitions: 16},
		{rows: 20_000, payloads: 50, partitions: 1},
	} {
		b.Run(fmt.Sprintf("rows=%d/columns=%d/partitions=%d/interleaved=%t", s.rows, len(s.columns()), s.partitions, s.interleaved), func(b *testing.B) {
			client, j := s.open(b, start)
			bench.Compare(b, bench.Pair{
				Target: bench.Faster(0.8),
				Baseline: func() error {
					return client.Single().Read(b.Context(), "t", spanner.AllKeys(), s.columns()).Do(func(*spanner.Row) error { return nil })
				},
				Ours: func() error { return job(reportJob).over(b.Context(), j, jobs.Options{}, s.rows) },
			})
		})
	}
}

// BenchmarkMemory reports the most heap that was live after a collection, the
// server's included.
func BenchmarkMemory(b *testing.B) {
	for _, job := range timedJobs {
		for _, rows := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/rows=%d", job.name, rows), func(b *testing.B) {
				_, j := (&synthetic{rows: rows, partitions: 4, payloads: 1}).open(b, job.now)
				live, peak := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
				o := jobs.Options{Execute: true, Progress: func(jobs.Progress) {
					metrics.Read(live)
					peak = max(peak, live[0].Value.Uint64())
				}}
				runtime.GC()
				for b.Loop() {
					must(b, job.run.over(b.Context(), j, o, rows))
				}
				b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
			})
		}
	}
}
