package spannerjobs

import (
	"context"
	"fmt"
	"slices"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/jobs"
)

const (
	// chunkRows is how many rows a worker holds, and does between two checkpoints.
	chunkRows = 4096
	// chunksPerRead is for jobs that write nothing. One that writes reads each chunk
	// afresh, so that few rows have changed by the time it comes to them.
	chunksPerRead = 32
)

// A scan is a job that goes over a table's rows and counts T.
type scan[T jobs.Counts[T]] struct {
	*table
	name, settings string
	width          width
	// visit does a chunk of the rows that the options select. It may reorder them,
	// and must not keep them.
	visit func(ctx context.Context, w *jobrun.Worker[span, T], rows []row, now clock) error
}

func (s scan[T]) job() jobrun.Job[span, T] {
	return jobrun.Job[span, T]{
		Name: s.name, Table: s.ConfigName, Unit: "row", Now: s.db.cfg.Now,
		Settings: fmt.Sprint(s.db.client.DatabaseName(), spannerschema.ColumnNames(s.columns), rules(s.Table), s.settings),
	}
}

// openFor is open for a job that scans. It refuses options that would not narrow
// the job as their caller expects.
func (j *Jobs) openFor(ctx context.Context, o jobs.Options) (*table, error) {
	if o.KeyPrefix != "" {
		return nil, fmt.Errorf("%w: a key prefix is for Bigtable; on Spanner, narrow a job by customer or by shard", jobs.ErrInvalid)
	}
	if err := jobrun.CheckOptions(o, j.name, j.db.setups[j.name].CustomerColumn != ""); err != nil {
		return nil, err
	}
	return j.open(ctx)
}

func (s scan[T]) run(ctx context.Context, o jobs.Options) (jobs.Result[T], error) {
	job := s.job()
	job.Split = func(ctx context.Context) ([]span, error) { return s.split(ctx, o) }
	job.Work = func(ctx context.Context, rest span, w *jobrun.Worker[span, T]) error {
		c := cursor[T]{scan: s, options: o, worker: w, rest: rest}
		return c.finish(ctx)
	}
	return job.Run(ctx, o)
}

// A cursor works through one span.
type cursor[T jobs.Counts[T]] struct {
	scan[T]
	options jobs.Options
	worker  *jobrun.Worker[span, T]
	rest    span
	chunk   []row
	now     clock
}

func (c *cursor[T]) finish(ctx context.Context) error {
	size, chunks := chunkRows, chunksPerRead
	if c.options.Execute {
		chunks = 1
	}
	if rate := c.options.Rate; rate > 0 { // hold no stream open while waiting
		size, chunks = int(min(chunkRows, 16+rate/4)), 1
	}
	for {
		tx, rows := c.db.client.Single(), 0
		err := c.read(ctx, tx, c.rest.keys(), c.width, size*chunks).Do(func(stored *spanner.Row) error {
			if rows++; rows == 1 {
				readAt, err := tx.Timestamp()
				if err != nil {
					return err
				}
				c.now = c.db.clockFrom(readAt)
			}
			if len(c.chunk) == size {
				if err := c.flush(ctx); err != nil {
					return err
				}
			}
			c.chunk = slices.Grow(c.chunk, 1)[:len(c.chunk)+1]
			c.decode(stored, &c.chunk[len(c.chunk)-1])
			return nil
		})
		if err == nil && rows > 0 {
			err = c.flush(ctx)
		}
		if err != nil || rows < size*chunks {
			return err
		}
	}
}

// flush visits the chunk, and moves the checkpoint past it.
func (c *cursor[T]) flush(ctx context.Context) error {
	rows, o := c.chunk, c.options
	c.chunk = c.chunk[:0]
	c.rest.From, c.rest.AfterFrom = slices.Clone(c.key(&rows[len(rows)-1])), true
	rows = front(rows, func(r *row) bool {
		return (o.Customer == "" || r.customer == o.Customer) &&
			(o.Shard.Count <= 1 || len(o.Shard.Bounds) > 0 || o.Shard.Owns(c.id(r)))
	})
	if err := c.worker.Take(ctx, len(rows)); err != nil {
		return err
	}
	if err := c.ask(ctx, rows); err != nil {
		return err
	}
	if err := c.visit(ctx, c.worker, rows, c.now); err != nil {
		return err
	}
	c.worker.Advance(c.rest)
	return nil
}

// front moves the rows that match to the front, in order, and returns them. It
// swaps, since each row's values are reused.
func front(rows []row, match func(*row) bool) []row {
	n := 0
	for i := range rows {
		if match(&rows[i]) {
			if n != i {
				rows[n], rows[i] = rows[i], rows[n]
			}
			n++
		}
	}
	return rows[:n]
}
