// Package bench times a job beside its baseline in one run.
//
// A shared machine's speed drifts by far more than the few percent that we must
// see. So [Compare] alternates the two sides, and reports the median of the
// ratios of neighbouring calls. To run every benchmark and print the ratios:
//
//	go run ./internal/bench/ratios
package bench

import (
	"runtime"
	"slices"
	"testing"
	"time"
)

// The units of the metrics that [Compare] reports.
const (
	UnitRatio          = "ratio"
	UnitTarget         = "max-ratio"
	UnitOursTime       = "ours-ns/op"
	UnitBaselineTime   = "base-ns/op"
	UnitOursAllocs     = "ours-allocs/op"
	UnitBaselineAllocs = "base-allocs/op"
)

// A Target is the largest acceptable ratio of our time to the baseline's.
// Zero means that there is none.
type Target float64

// Parity is the target against the same job hand-written on the bare client.
const Parity Target = 1.03

// Faster is the target of being at least n times as fast as the baseline.
func Faster(n float64) Target { return Target(1 / n) }

// A Pair is one job done two ways. An error from any function ends the benchmark.
type Pair struct {
	Target         Target
	Baseline, Ours func() error
	// Reset, if set, runs untimed before each call of either side: for jobs
	// that use up their input.
	Reset func() error
}

const (
	minPairs = 3
	// Quicker calls are timed in batches, so that reading the clock is no part of them.
	minSample = 20 * time.Microsecond
	// Allocations are counted over about this long, apart from the timing,
	// because counting them stops the world.
	allocSample = 50 * time.Millisecond
)

// Compare is the body of a benchmark. It reports the ratio, the target, and each
// side's median time and mean allocations. Allocations are those of the whole
// process, an in-process server's included. A missed target does not fail.
func Compare(b *testing.B, p Pair) {
	b.Helper()
	r := runner{b: b, reset: p.Reset, batch: 1}
	r.time(p.Baseline) // connections and caches
	r.time(p.Ours)
	for p.Reset == nil && r.time(p.Ours)*float64(r.batch) < float64(minSample) {
		r.batch *= 2
	}

	var ours, baseline, ratios []float64
	pair := func() {
		var o, base float64
		if len(ratios)%2 == 0 {
			o, base = r.time(p.Ours), r.time(p.Baseline)
		} else {
			base, o = r.time(p.Baseline), r.time(p.Ours)
		}
		ours, baseline, ratios = append(ours, o), append(baseline, base), append(ratios, o/base)
	}
	for b.Loop() {
		pair()
	}
	for len(ratios) < minPairs {
		pair()
	}

	b.ReportMetric(0, "ns/op") // hides it: it would be the sum of both sides
	b.ReportMetric(median(ratios), UnitRatio)
	if p.Target > 0 {
		b.ReportMetric(float64(p.Target), UnitTarget)
	}
	b.ReportMetric(median(ours), UnitOursTime)
	b.ReportMetric(median(baseline), UnitBaselineTime)
	b.ReportMetric(r.allocs(p.Ours, median(ours)), UnitOursAllocs)
	b.ReportMetric(r.allocs(p.Baseline, median(baseline)), UnitBaselineAllocs)
}

type runner struct {
	b     *testing.B
	reset func() error
	batch int
}

func (r runner) call(f func() error, times int) {
	if f == nil {
		return
	}
	for range times {
		if err := f(); err != nil {
			r.b.Fatal(err)
		}
	}
}

// time returns the nanoseconds of one call.
func (r runner) time(f func() error) float64 {
	r.call(r.reset, 1)
	start := time.Now()
	r.call(f, r.batch)
	return float64(max(1, time.Since(start))) / float64(r.batch)
}

func (r runner) allocs(f func() error, nanos float64) float64 {
	calls := 1
	if r.reset == nil {
		calls += int(float64(allocSample) / nanos)
	}
	var before, after runtime.MemStats
	r.call(r.reset, 1)
	runtime.ReadMemStats(&before)
	r.call(f, calls)
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs-before.Mallocs) / float64(calls)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
