// Package jobrun runs a scan for either database: it spreads the parts of a table
// over workers, paces them, adds up their counts and keeps the checkpoint.
package jobrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/cloudttl/cloudttl/jobs"
)

const (
	progressEvery   = 200 * time.Millisecond
	checkpointEvery = time.Second
)

// A Job is a scan that counts T. P describes what is left of one part of the
// table. It goes into the checkpoint as JSON, so keep bytes in a [jobs.Key].
//
// Work applies the options' Customer, KeyPrefix, Shard and Execute. Run does the rest.
type Job[P any, T jobs.Counts[T]] struct {
	Name, Table, Unit string
	// Settings is whatever else a checkpoint must agree on, such as the
	// database's name and [RetimeSettings].
	Settings string
	Now      func() time.Time // nil for time.Now
	// Split cuts the table into parts of about one size. A resumed job skips it.
	Split func(context.Context) ([]P, error)
	// Work does one part. It is called concurrently.
	Work func(ctx context.Context, part P, w *Worker[P, T]) error
}

// RetimeSettings spells retime's own options for [Job.Settings].
func RetimeSettings(o jobs.RetimeOptions) string {
	return fmt.Sprintf("shorten=%t revive=%t unshift=%t assume-unshifted=%t written-column=%q assume-written=%s",
		o.Shorten, o.Revive, o.Unshift, o.AssumeUnshifted, o.WrittenColumn, o.AssumeWritten.UTC().Format(time.RFC3339Nano))
}

type run[P any, T jobs.Counts[T]] struct {
	job     Job[P, T]
	opts    jobs.Options
	limiter *rate.Limiter // nil for no limit
	writes  *semaphore.Weighted
	seen    atomic.Int64 // rows, counted or not yet

	mu     sync.Mutex
	header jobs.Run
	parts  []*P // nil where done
	done   int
	counts map[string]T
}

// Run runs the job. The result is filled as far as the job came, also on error.
func (j Job[P, T]) Run(ctx context.Context, opts jobs.Options) (jobs.Result[T], error) {
	if j.Now == nil {
		j.Now = time.Now
	}
	r := &run[P, T]{job: j, opts: opts, counts: map[string]T{}, header: jobs.Run{
		Job: j.Name, Table: j.Table, Unit: j.Unit, Customer: jobs.Key(opts.Customer), KeyPrefix: opts.KeyPrefix,
		Shard: opts.Shard, PolicyHash: opts.PolicyHash, Started: j.Now().UTC(), Executed: opts.Execute,
	}}
	err := opts.Validate()
	if err == nil {
		err = r.start(ctx)
	}
	if err == nil {
		err = r.finish(r.work(ctx))
	}
	result := r.result()
	if err != nil && !errors.Is(err, jobs.ErrInvalid) && !errors.Is(err, jobs.ErrRefused) && (ctx.Err() != nil || result.Rows > 0) {
		if ctx.Err() != nil {
			err = context.Cause(ctx) // gRPC's own error would not match it
		}
		err = fmt.Errorf("%s of %s %w, run it again: %w", j.Name, j.Table, jobs.ErrPartial, err)
	}
	return result, err
}

func (r *run[P, T]) start(ctx context.Context) error {
	r.opts.Workers = cmp.Or(r.opts.Workers, jobs.DefaultWorkers)
	r.writes = semaphore.NewWeighted(int64(r.opts.Workers))
	if r.opts.Rate > 0 {
		r.limiter = rate.NewLimiter(rate.Limit(r.opts.Rate), 1+int(min(r.opts.Rate/20, 1e6)))
	}
	if resumed, err := r.load(); resumed || err != nil {
		return err
	}
	parts, err := r.job.Split(ctx)
	if err != nil {
		return err
	}
	for i := range parts {
		r.parts = append(r.parts, &parts[i])
	}
	return r.save() // a path that cannot be written fails now, not hours in
}

func (r *run[P, T]) work(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	finished := make(chan error)
	go func() { finished <- r.workParts(ctx) }()

	progress, checkpoint := time.NewTicker(progressEvery), time.NewTicker(checkpointEvery)
	defer progress.Stop()
	defer checkpoint.Stop()
	for {
		select {
		case err := <-finished:
			r.reportProgress()
			if err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
			return nil
		case <-progress.C:
			r.reportProgress()
		case <-checkpoint.C:
			began := time.Now()
			if err := r.save(); err != nil {
				cancel(err)
			}
			// With very many customers a save is slow: keep it a small share of the time.
			checkpoint.Reset(max(checkpointEvery, 20*time.Since(began)))
		}
	}
}

func (r *run[P, T]) workParts(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(r.opts.Workers)
	for i, part := range slices.Clone(r.parts) {
		if part == nil {
			continue
		}
		g.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			w := &Worker[P, T]{run: r, index: i, counts: map[string]*T{}}
			if err := r.job.Work(ctx, *part, w); err != nil {
				return err
			}
			w.commit(nil)
			return nil
		})
	}
	return g.Wait()
}

func (r *run[P, T]) finish(err error) error {
	if err != nil {
		return errors.Join(err, r.save())
	}
	r.header.Finished = true
	return r.removeCheckpoint()
}

func (r *run[P, T]) reportProgress() {
	if r.opts.Progress == nil {
		return
	}
	p := jobs.Progress{Rows: r.seen.Load(), Fraction: 1}
	r.mu.Lock()
	if len(r.parts) > 0 {
		p.Fraction = float64(r.done) / float64(len(r.parts))
	}
	r.mu.Unlock()
	r.opts.Progress(p)
}

// result needs mu held, or the workers stopped.
func (r *run[P, T]) result() jobs.Result[T] {
	result := jobs.Result[T]{Run: r.header, Customers: make([]jobs.Customer[T], 0, len(r.counts))}
	for _, name := range slices.Sorted(maps.Keys(r.counts)) {
		result.Total = result.Total.Plus(r.counts[name])
		result.Customers = append(result.Customers, jobs.Customer[T]{Name: jobs.Key(name), Counts: r.counts[name]})
	}
	return result
}
