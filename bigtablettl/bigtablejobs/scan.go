package bigtablejobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/jobs"
)

// A batch ends at the first of these. They bound a worker's memory, the keys in
// one read request, and how stale a row is by the time it is written.
const (
	batchRows     = 512
	batchBytes    = 4 << 20
	batchKeyBytes = 256 << 10
	batchTime     = time.Second
)

// A row is a row as the scan found it.
type row struct {
	key, customer string
	cells         bigtable.Row
}

// A scan is a job that passes over rows in batches and counts T.
type scan[T jobs.Counts[T]] struct {
	name, settings string
	filter         btfilter.Filter
	// recheck, if set, runs before each batch.
	recheck func(context.Context) error
	// visit is called concurrently, and must not keep the slice.
	visit func(context.Context, []row, *jobrun.Worker[span, T]) error
}

// validate is what a scanning job does before any call.
func (j *Jobs) validate(opts jobs.Options) error {
	return jobrun.CheckOptions(opts, j.schema.ID, j.cfg.Customer != nil)
}

func (s scan[T]) run(ctx context.Context, j *Jobs, opts jobs.Options) (jobs.Result[T], error) {
	settings := j.schema.Instance + " " + s.settings
	for _, name := range j.names {
		settings += fmt.Sprint(*j.families[name])
	}
	return jobrun.Job[span, T]{
		Name: s.name, Table: j.schema.ID, Unit: unit, Settings: settings, Now: j.cfg.Now,
		Split: func(ctx context.Context) ([]span, error) {
			samples, err := j.table.SampleRowKeys(ctx)
			return scope(opts).split(samples, maxSpans), err
		},
		Work: func(ctx context.Context, part span, w *jobrun.Worker[span, T]) error {
			return s.work(ctx, j, opts, part, w)
		},
	}.Run(ctx, opts)
}

func (s scan[T]) work(ctx context.Context, j *Jobs, opts jobs.Options, part span, w *jobrun.Worker[span, T]) error {
	filter, visit := s.filter, func(rows []row) error { return s.visit(ctx, rows, w) }
	if hashed := opts.Shard.Count > 1 && len(opts.Shard.Bounds) == 0; (hashed || opts.Customer != "") && !stripsValues(filter) {
		// Most rows are another's, so read keys first and leave those values on the server.
		filter = btfilter.Chain(filter, btfilter.First(1), btfilter.StripValue)
		visit = func(rows []row) error { return s.fetch(ctx, j, rows, w) }
	}
	ours := func(r row) (bool, error) {
		if !opts.Shard.Owns(r.key) || opts.Customer != "" && r.customer != opts.Customer {
			return false, nil
		}
		return true, w.Take(ctx, 1)
	}
	return j.readBatches(ctx, part.rows(), filter, ours, func(rows []row, last string) error {
		if s.recheck != nil {
			if err := s.recheck(ctx); err != nil {
				return err
			}
		}
		if len(rows) > 0 {
			if err := visit(rows); err != nil {
				return err
			}
		}
		w.Advance(part.after(last))
		return nil
	})
}

func stripsValues(f btfilter.Filter) bool {
	return slices.Contains(btfilter.Stages(nil, f), btfilter.StripValue)
}

// fetch visits rows of which only the keys were read.
func (s scan[T]) fetch(ctx context.Context, j *Jobs, rows []row, w *jobrun.Worker[span, T]) error {
	keys := make(bigtable.RowList, len(rows))
	for i, r := range rows {
		keys[i] = r.key
	}
	all := func(row) (bool, error) { return true, nil }
	return j.readBatches(ctx, keys, s.filter, all, func(rows []row, _ string) error { return s.visit(ctx, rows, w) })
}

// readBatches gives flush the rows that keep accepts, and the last key read.
func (j *Jobs) readBatches(ctx context.Context, rows bigtable.RowSet, filter btfilter.Filter,
	keep func(row) (bool, error), flush func(batch []row, last string) error,
) error {
	var (
		batch           []row
		bytes, keyBytes int
		last            string
		began           = time.Now()
		failure         error
	)
	endBatch := func() {
		failure = flush(batch, last)
		clear(batch)
		batch, bytes, keyBytes, last, began = batch[:0], 0, 0, "", time.Now()
	}
	err := j.table.ReadRows(ctx, rows, func(cells bigtable.Row) bool {
		last = cells.Key()
		r := row{key: last, customer: j.customer(last), cells: cells}
		var kept bool
		if kept, failure = keep(r); failure != nil {
			return false
		}
		if kept {
			batch, bytes, keyBytes = append(batch, r), bytes+memoryOf(cells), keyBytes+len(r.key)
		}
		if len(batch) >= batchRows || bytes >= batchBytes || keyBytes >= batchKeyBytes || time.Since(began) >= batchTime {
			endBatch()
		}
		return failure == nil
	}, bigtable.RowFilter(btclient.Filter(filter)))
	if err == nil && failure == nil && last != "" {
		endBatch()
	}
	return cmp.Or(failure, err)
}

func memoryOf(cells bigtable.Row) (bytes int) {
	const perCell = 100
	for _, items := range cells {
		for i := range items {
			bytes += perCell + len(items[i].Column) + len(items[i].Value)
		}
	}
	return bytes
}

// inFamilies passes the cells of the named families.
func inFamilies(names []string) btfilter.Filter {
	if len(names) == 0 {
		return btfilter.BlockAll
	}
	return btfilter.FamilyRegex(btfilter.OneOf(names))
}
