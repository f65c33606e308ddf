package bigtablejobs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btschema"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/readfilter"
)

// lastPrintable stands in for later timestamps, which JSON cannot hold.
var lastPrintable = time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)

// Inspect returns every stored cell of a row, in every family, and says why reads
// skip those that they do. A row with none is expiry.ErrNotFound.
func (j *Jobs) Inspect(ctx context.Context, key string, opts jobs.InspectOptions) (jobs.Inspection, error) {
	if key == "" {
		return jobs.Inspection{}, fmt.Errorf("%w: the row key is empty", jobs.ErrInvalid)
	}
	actual, err := j.matchingSchema(ctx)
	if err != nil {
		return jobs.Inspection{}, err
	}
	r, now := row{key: key, customer: j.customer(key)}, j.cfg.Now()
	result := jobs.Inspection{Table: j.schema.ID, Key: jobs.Key(key), Customer: jobs.Key(r.customer), Now: now.UTC()}
	if r.cells, err = j.table.ReadRow(ctx, key); err != nil {
		return result, err
	}
	for _, name := range slices.Sorted(maps.Keys(r.cells)) {
		entries, err := j.inspectFamily(ctx, &r, name, actual[name].GetGcRule(), now)
		if err != nil {
			return result, err
		}
		for _, e := range entries {
			if !opts.Values {
				e.Value = nil
			}
			result.Entries = append(result.Entries, e)
		}
	}
	if len(result.Entries) == 0 {
		return result, refusal.Errorf("%w: table %s stores nothing under that key", expiry.ErrNotFound, j.schema.ID)
	}
	return result, nil
}

func (j *Jobs) inspectFamily(ctx context.Context, r *row, name string, gc *adminpb.GcRule, now time.Time) ([]jobs.Entry, error) {
	rule, err := readfilter.FromGCRule(gc)
	if err != nil {
		return nil, err
	}
	spared, err := j.spared(ctx, r.key, name, rule, now)
	if err != nil {
		return nil, err
	}
	var entries []jobs.Entry
	add := func(c cell, it judge.Item) {
		e := jobs.Entry{
			Family: name, Column: jobs.Key(c.qualifier), Stored: printable(btformat.Time(c.Stored)), Written: printable(it.Written),
			Expires: it.Expires, ByCaller: it.ByCaller, Value: new(jobs.Key(c.Value)),
		}
		if !it.Policy.IsZero() {
			e.Policy = it.Policy.String()
		}
		switch {
		case it.Expired(now):
			e.Hidden = "expired at " + it.Expires.Format(time.RFC3339Nano)
		case c.newer >= spared[name+":"+c.qualifier]:
			e.Hidden = "awaits collection under the GC rule " + btschema.Describe(gc)
		}
		entries = append(entries, e)
	}
	if f := j.families[name]; f != nil {
		err := j.eachItem(ctx, r, f, now, add)
		return entries, err
	}
	f := btformat.Plain(name, rule)
	for c := range cellsOf(f, r.cells[name]) {
		add(c, judge.Item{Info: f.Info(c.Stored, c.Written, false)})
	}
	return entries, nil
}

// spared returns how many versions of each column of a family the rule keeps.
func (j *Jobs) spared(ctx context.Context, key, family string, rule readfilter.Rule, now time.Time) (map[string]int, error) {
	rules, err := readfilter.Compile(map[string]readfilter.Rule{family: rule})
	if err != nil {
		return nil, err
	}
	filter, err := rules.Filter(now, btclient.Filter(btfilter.Chain(inFamilies([]string{family}), btfilter.StripValue)))
	if err != nil {
		return nil, err
	}
	kept, err := j.table.ReadRow(ctx, key, bigtable.RowFilter(filter))
	versions := map[string]int{}
	for _, item := range kept[family] {
		versions[item.Column]++
	}
	return versions, err
}

func printable(t time.Time) time.Time {
	if t.After(lastPrintable) {
		return lastPrintable
	}
	return t
}
