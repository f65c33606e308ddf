package bigtablejobs

import (
	"cmp"
	"context"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/jobs"
)

// maxDeletes is half of the service's limit on one row's mutation.
const maxDeletes = 50_000

// Purge deletes the cells that were expired when it started, with their
// sidecars, except those of customers under hold.
//
// It deletes by timestamp, and no live cell has an expired one. So it needs no
// conditional write, and works under multi-cluster routing.
func (j *Jobs) Purge(ctx context.Context, opts jobs.Options) (jobs.Result[jobs.Purged], error) {
	if err := j.validate(opts); err != nil {
		return jobs.Result[jobs.Purged]{}, err
	}
	// The clock is read before the rules. Whatever they become, each cell that is
	// deleted had expired under them.
	p := purge{Jobs: j, now: j.cfg.Now(), execute: opts.Execute}
	_, recheck, err := j.watchSchema(ctx)
	if err != nil {
		return jobs.Result[jobs.Purged]{}, err
	}
	return scan[jobs.Purged]{name: "purge", filter: p.filter(), recheck: recheck, visit: p.visit}.run(ctx, j, opts)
}

type purge struct {
	*Jobs
	now     time.Time
	execute bool
}

// filter passes the expired cells, without their values.
func (p purge) filter() btfilter.Filter {
	byCutoff := map[bigtable.Timestamp][]string{}
	for _, name := range p.names {
		if firstLive := p.families[name].FirstLive(p.now); firstLive > 0 { // 0 would be no end
			byCutoff[firstLive] = append(byCutoff[firstLive], name)
		}
	}
	var branches []btfilter.Filter
	for firstLive, names := range byCutoff {
		branches = append(branches, btfilter.Chain(btfilter.Times(0, firstLive), inFamilies(names)))
	}
	return btfilter.Chain(btfilter.Interleave(branches...), btfilter.StripValue)
}

func (p purge) visit(ctx context.Context, rows []row, w *jobrun.Worker[span, jobs.Purged]) error {
	var d deletes
	for i := range rows {
		for name := range rows[i].cells {
			if err := p.plan(ctx, &rows[i], p.families[name], w.Counts(rows[i].customer), &d); err != nil {
				return err
			}
		}
	}
	if !p.execute || len(d.keys) == 0 {
		return nil
	}
	errs, err := p.table.ApplyBulk(ctx, d.keys, d.mutations)
	return cmp.Or(err, cmp.Or(errs...))
}

// plan treats a sidecar's column as a column like any other, so one that has lost
// its cell goes too.
func (p purge) plan(ctx context.Context, r *row, f *btformat.Family, counts *jobs.Purged, d *deletes) error {
	var (
		column string
		today  judge.Today
	)
	for i := range r.cells[f.Name] {
		item := &r.cells[f.Name][i]
		if f.IsMarker(item.Timestamp) {
			continue
		}
		qualifier, isSidecar := qualifierOf(f, item)
		if item.Column != column {
			var err error
			if today, err = p.ask(ctx, f, qualifier, r.customer); err != nil {
				return err
			}
			if column = item.Column; !today.Protected() {
				d.add(r.key, f.Name, column[len(f.Name)+1:], item.Timestamp)
			}
		}
		if !isSidecar && !today.Spared(counts) {
			counts.Deleted++
		}
	}
	return nil
}

// deletes are the arguments of a bulk write.
type deletes struct {
	keys      []string
	mutations []*bigtable.Mutation
	inLast    int
}

// add deletes a column's cells up to the millisecond of newest.
func (d *deletes) add(key, family, qualifier string, newest bigtable.Timestamp) {
	if n := len(d.keys); n == 0 || d.keys[n-1] != key || d.inLast == maxDeletes {
		d.keys, d.mutations, d.inLast = append(d.keys, key), append(d.mutations, bigtable.NewMutation()), 0
	}
	d.mutations[len(d.keys)-1].DeleteTimestampRange(family, qualifier, 0, newest.TruncateToMilliseconds()+btformat.Millisecond)
	d.inLast++
}
