package spannerjobs_test

import (
	"strings"
	"testing"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/spannerttl"
)

var (
	carefully = jobs.ApplyOptions{Options: execute}
	vouching  = jobs.ApplyOptions{Options: execute, AssumeExpiries: true}
)

// collects runs the collector, and checks how many rows it took.
func (f *fixture) collects(day int, want int64) {
	f.t.Helper()
	n, err := f.Collect(f.ctx, on(day))
	must(f.t, err)
	check(f.t, "rows collected", n, want)
}

func TestAdoptInStages(t *testing.T) {
	dialects(t, []string{"CREATE TABLE clicks (customer STRING(MAX), id INT64, created TIMESTAMP) PRIMARY KEY (customer, id)"}, func(t *testing.T, f *fixture) {
		for id, created := range []int{-1, -40} {
			f.put(spanner.InsertMap("clicks", fields{"customer": "a", "id": id, "created": on(created)}))
		}
		f.allowMissingPolicy(true)
		j := f.jobs("clicks")
		for _, o := range []jobs.ApplyOptions{{}, carefully} {
			plan, err := j.Apply(f.ctx, o)
			must(t, err)
			check(t, "changes", len(plan.Changes), 2)
			check(t, "executed", plan.Executed, o.Execute)
		}
		total(j.Retime(f.ctx, jobs.RetimeOptions{Options: execute, Shorten: true, WrittenColumn: "created"}))
		f.collects(0, 0)

		f.allowMissingPolicy(false)
		j = f.jobs("clicks")
		plan, err := j.Apply(f.ctx, carefully)
		must(t, err)
		check(t, "exposed", plan.Changes[0].Customers, []jobs.Customer[jobs.Exposure]{{Name: "a", Counts: jobs.Exposure{Expired: 1, ExpiredBytes: 1 + 8 + 3*12}}})
		f.collects(0, 1)
		f.stores("clicks", "id expires", "0 29")
		plan, err = j.Apply(f.ctx, carefully)
		must(t, err)
		check(t, "changes left", plan.Changes, nil)
	})
}

func TestApplyRefusesToLoseLiveRows(t *testing.T) {
	for name, c := range map[string]struct {
		rows      []*spanner.Mutation
		want      jobs.Exposure
		evenVouch bool
	}{
		"the column holds write times":         {rows: []*spanner.Mutation{click("a", 1, nil, -1)}, want: jobs.Exposure{Live: 1}},
		"restored from 90 days, no write time": {rows: []*spanner.Mutation{click("a", 1, nil, 29-90)}, want: jobs.Exposure{Live: 1}},
		"restored from 90 days, own lifetime":  {rows: []*spanner.Mutation{click("a", 1, -40, 20-90)}, want: jobs.Exposure{Live: 1}},
		"restored from 7 days":                 {rows: []*spanner.Mutation{click("a", 1, -1, 29-7)}, want: jobs.Exposure{Sooner: 1}},
		"no customer":                          {rows: []*spanner.Mutation{click("", 1, -1, 29)}, want: jobs.Exposure{Sooner: 1}},
		"a held row":                           {[]*spanner.Mutation{click("held", 1, -1, 29)}, jobs.Exposure{Sooner: 1}, true},
		"a held child":                         {[]*spanner.Mutation{click("a", 1, -31, -1), note("a", 1, "held", nil)}, jobs.Exposure{Live: 1}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, spanneremu.GoogleSQL, clicks, notes)
			f.configureNotes()
			f.setPolicy(lifetimes{"held": hold})
			f.put(c.rows...)
			j := f.jobs("clicks")
			plan, err := j.Apply(f.ctx, carefully)
			fails(t, err, jobs.ErrRefused)
			got := plan.Changes[0].Exposes
			got.LiveBytes = 0
			check(t, "exposed", got, c.want)
			f.collects(100, 0)

			if _, err = j.Apply(f.ctx, vouching); c.evenVouch {
				fails(t, err, jobs.ErrRefused, "held")
				f.collects(100, 0)
			} else {
				must(t, err)
				f.collects(100, 1)
			}
		})
	}
}

func TestApplyRefusesWhatNoOptionMakesSafe(t *testing.T) {
	for word, ddl := range map[string][]string{
		"does not cascade":     {clicks, strings.Replace(notes, "CASCADE", "NO ACTION", 1)},
		"names column created": {clicks + strings.Replace(ttl(9), "expires", "created", 1)},
	} {
		f := newFixture(t, spanneremu.GoogleSQL, ddl...)
		plan, err := f.jobs("clicks").Apply(f.ctx, vouching)
		fails(t, err, jobs.ErrRefused, word)
		check(t, "executed", plan.Executed, false)
	}
	f := newFixture(t, spanneremu.GoogleSQL, clicks)
	f.configure("CLICKS", spannerttl.Table{})
	_, err := f.jobs("clicks").Apply(f.ctx, vouching)
	fails(t, err, expiry.ErrSchemaMismatch, "configure it once")
}

// Deletes cascade to a table whether or not the role can see it.
func TestARoleThatCannotSeeATableDeletesNothing(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, clicks+ttl(0))
	f.configureNotes()
	f.put(click("a", 1, -31, -1), click("a", 2, -1, 50))
	f.needsEmulator("it accepts any role")
	f.cfg.Client.DatabaseRole = "janitor"
	j := f.jobs("clicks")
	_, err := j.Purge(f.ctx, execute)
	fails(t, err, expiry.ErrSchemaMismatch, "janitor", "notes")
	_, err = j.Retime(f.ctx, shorten)
	fails(t, err, expiry.ErrSchemaMismatch, "janitor", "notes")
	f.stores("clicks", "expires", "-1", "50")
}
