package jobrun

import (
	"context"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cloudttl/cloudttl/jobs"
)

// A Worker is one part's link to its job. What it counts joins the result at
// [Worker.Advance] or when the part is done, and is dropped if the part fails
// first, so a resumed job counts nothing twice. It is for one goroutine.
type Worker[P any, T jobs.Counts[T]] struct {
	run    *run[P, T]
	index  int
	rows   int64
	counts map[string]*T
}

// Counts returns where to count a customer's items, until the next Advance.
func (w *Worker[P, T]) Counts(customer string) *T {
	c, ok := w.counts[customer]
	if !ok {
		c = new(T)
		w.counts[strings.Clone(customer)] = c // it may be part of a large key
	}
	return c
}

// Take counts rows as scanned, after waiting until the job's rate allows them.
func (w *Worker[P, T]) Take(ctx context.Context, rows int) error {
	for left, limiter := rows, w.run.limiter; limiter != nil && left > 0; left -= limiter.Burst() {
		// Not WaitN: near a deadline it fails early, with an error that hides the cause.
		if delay := limiter.ReserveN(time.Now(), min(left, limiter.Burst())).Delay(); delay > 0 {
			select {
			case <-time.After(delay):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	w.rows += int64(rows)
	w.run.seen.Add(int64(rows))
	return nil
}

// Each calls write(0) to write(n-1) concurrently, within the job's bound on
// writes in flight. It waits for them, and returns the first error. They must
// not use the Worker.
func (w *Worker[P, T]) Each(ctx context.Context, n int, write func(ctx context.Context, i int) error) error {
	g, groupCtx := errgroup.WithContext(ctx)
	for i := range n {
		if w.run.writes.Acquire(groupCtx, 1) != nil {
			break
		}
		g.Go(func() error {
			defer w.run.writes.Release(1)
			return write(groupCtx, i)
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// Advance records that all but rest of the part is done. Do not change what rest
// refers to afterwards.
func (w *Worker[P, T]) Advance(rest P) { w.commit(&rest) }

func (w *Worker[P, T]) commit(rest *P) {
	r := w.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.parts[w.index] = rest; rest == nil {
		r.done++
	}
	r.header.Rows += w.rows
	for name, c := range w.counts {
		r.counts[name] = r.counts[name].Plus(*c)
	}
	w.rows = 0
	clear(w.counts)
}
