package spannerjobs_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/spanner"
	"google.golang.org/grpc/codes"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/spannerttl"
)

var (
	extend  = jobs.RetimeOptions{Options: execute}
	shorten = jobs.RetimeOptions{Options: execute, Shorten: true}
)

func TestRetimeNeedsPermissions(t *testing.T) {
	dialects(t, []string{clicks + ttl(0)}, func(t *testing.T, f *fixture) {
		f.put(click("cut", 1, -1, 29), click("cut", 2, -10, 20), click("more", 1, -1, 29), click("more", 2, -40, -10),
			click("same", 1, -1, 29), click("same", 2, nil, 29), click("same", 3, nil, nil), click("", 1, -1, 5))
		f.setPolicy(lifetimes{"cut": days(7), "more": days(90)})
		j, before := f.jobs("clicks"), f.stored("clicks", "customer id page written expires")

		everything := jobs.RetimeOptions{Shorten: true, Revive: true}
		plan, err := j.Retime(f.ctx, everything)
		must(t, err)
		const bytes = int64(len("cut") + 8 + len("/") + 12 + 12)
		check(t, "plan", plan.Total, jobs.Retimed{Unchanged: 1, Extended: 1, Shortened: 1, Vanished: 1, VanishedBytes: bytes, Revived: 1, NoWriteTime: 2, NoLifetime: 1})
		check(t, "plan for cut", plan.Of("cut"), jobs.Retimed{Shortened: 1, Vanished: 1, VanishedBytes: bytes})
		f.stores("clicks", "customer id page written expires", before...)

		check(t, "no permission", total(j.Retime(f.ctx, extend)), jobs.Retimed{Unchanged: 1, Extended: 1, NeedsShorten: 2, NeedsRevive: 1, NoWriteTime: 2, NoLifetime: 1})
		f.stores("clicks", "expires", "5", "29", "20", "89", "-10", "29", "29", "NULL")

		everything.Execute = true
		check(t, "changed", total(j.Retime(f.ctx, everything)).Changed(), 3)
		f.stores("clicks", "page written expires", "/ -1 5", "/ -1 6", "/ -10 -3", "/ -1 89", "/ -40 50", "/ -1 29", "/ NULL 29", "/ NULL NULL")
		check(t, "changed by a second run", total(j.Retime(f.ctx, everything)).Changed(), 0)
	})
}

func TestRetimeAppliesAndReleasesAHold(t *testing.T) {
	for never, ddl := range map[string]string{
		"NULL":                 clicks,
		"9999-12-31T00:00:00Z": strings.Replace(clicks, "expires TIMESTAMP", "expires TIMESTAMP NOT NULL", 1),
	} {
		dialects(t, []string{ddl + ttl(7)}, func(t *testing.T, f *fixture) {
			f.put(click("a", 1, -1, 29-7), click("a", 2, nil, 29-7), click("a", 3, -31, -1-7))
			f.setPolicy(lifetimes{"a": hold})
			j := f.jobs("clicks")
			check(t, "hold", total(j.Retime(f.ctx, jobs.RetimeOptions{Options: execute, Revive: true})), jobs.Retimed{Extended: 2, Revived: 1})
			f.stores("clicks", "written expires", "-1 "+never, "NULL "+never, "-31 "+never)
			_, err := f.Collect(f.ctx, on(10_000))
			must(t, err)

			f.setPolicy(nil)
			check(t, "release unasked", total(j.Retime(f.ctx, extend)), jobs.Retimed{NeedsShorten: 2, NoWriteTime: 1})
			check(t, "released", total(j.Retime(f.ctx, shorten)).Changed(), 2)
			f.stores("clicks", "expires", "22", never, "-8")
		})
	}
}

func TestRetimeBackfills(t *testing.T) {
	dialects(t, []string{clicks}, func(t *testing.T, f *fixture) {
		f.allowMissingPolicy(true)
		old := func(id int, created any) *spanner.Mutation {
			return spanner.InsertMap("clicks", fields{"customer": "a", "id": id, "created": instant(created)})
		}
		f.put(old(1, -5), old(2, nil), click("a", 3, nil, 3))
		j, o := f.jobs("clicks"), shorten
		o.WrittenColumn = "page"
		_, err := j.Retime(f.ctx, o)
		fails(t, err, jobs.ErrInvalid, "page")

		o.WrittenColumn = "created"
		check(t, "from a column", total(j.Retime(f.ctx, o)), jobs.Retimed{Shortened: 1, NoWriteTime: 2})
		o.AssumeWritten = on(-2)
		check(t, "from an assumption", total(j.Retime(f.ctx, o)), jobs.Retimed{Unchanged: 1, Shortened: 1, NoWriteTime: 1})
		f.stores("clicks", "written expires", "-5 25", "-2 28", "NULL 3")
	})
}

// The table's policy counted 30 days from a write time before it was wrapped.
func TestRetimeShiftsAndRollsBack(t *testing.T) {
	dialects(t, []string{clicks + ttl(30)}, func(t *testing.T, f *fixture) {
		f.put(click("a", 1, nil, -5), click("held", 1, -5, nil))
		f.setPolicy(lifetimes{"a": days(90), "held": hold})
		j, o := f.jobs("clicks"), extend
		check(t, "unasked", total(j.Retime(f.ctx, o)), jobs.Retimed{CannotTell: 1, Unchanged: 1})
		o.WrittenColumn = "expires"
		for range 2 {
			total(j.Retime(f.ctx, o))
			f.stores("clicks", "written expires", "-5 55", "-5 NULL")
		}
		check(t, "rollback", total(j.Retime(f.ctx, jobs.RetimeOptions{Options: execute, Unshift: true, Shorten: true})), jobs.Retimed{Shortened: 1, Held: 1})
		f.stores("clicks", "expires", "-5", "NULL")

		f.configure("clicks", spannerttl.Table{Policy: days(90)})
		_, err := f.jobs("clicks").Retime(f.ctx, o)
		fails(t, err, jobs.ErrInvalid, "sidecar")
	})
}

func TestRetimeLosesToRivals(t *testing.T) {
	for name, when := range map[string]func(spannertest.Point) bool{"before its read": atTransaction, "before its commit": atCommit} {
		t.Run(name, func(t *testing.T) {
			dialects(t, []string{clicks + ttl(0)}, func(t *testing.T, f *fixture) {
				f.put(click("a", 1, -1, 29), click("a", 2, -1, 29), click("a", 3, -1, 29), click("a", 4, -1, 29), click("a", 5, -1, 29), click("held", 1, -1, 29))
				f.setPolicy(lifetimes{"a": days(7), "held": hold})
				app := f.app()
				f.once(when, func() {
					_, err := app.Apply(f.ctx, []*spanner.Mutation{
						spanner.InsertOrUpdateMap("clicks", fields{"customer": "a", "id": 1, "page": "written"}),
						spanner.Delete("clicks", spanner.Key{"a", 2}),
						spanner.UpdateMap("clicks", fields{"customer": "a", "id": 3, "page": "updated"}),
					})
					must(t, err)
					must(t, app.Touch(f.ctx, "clicks", spanner.Key{"a", 4}, days(100)))
					f.put(click("held", 1, 0, 30)) // by a writer that has yet to hear of the hold
				})
				check(t, "retimed", total(f.jobs("clicks").Retime(f.ctx, shorten)), jobs.Retimed{Unchanged: 2, Shortened: 2, CallerChose: 1, Extended: 1})
				f.stores("clicks", "id page expires", "1 written 7", "3 updated 6", "4 / 100", "5 / 6", "1 / NULL")
			})
		})
	}
}

func TestRetimeKeepsTheParentsOfHeldRows(t *testing.T) {
	dialects(t, []string{clicks + ttl(0), notes}, func(t *testing.T, f *fixture) {
		f.configureNotes()
		f.put(click("a", 1, -1, 29), note("a", 1, "held", nil), click("a", 2, -10, 20), note("a", 2, "held", nil), click("a", 3, -1, 29), note("a", 3, "a", nil))
		f.setPolicy(lifetimes{"a": days(7), "held": hold})
		for _, o := range []jobs.RetimeOptions{{Shorten: true}, shorten} {
			check(t, "retimed", total(f.jobs("clicks").Retime(f.ctx, o)), jobs.Retimed{Held: 2, Shortened: 1})
		}
		f.stores("clicks", "expires", "29", "20", "6")
	})
}

func TestRetimeSaysWhenAParentDefeatsAHold(t *testing.T) {
	dialects(t, []string{clicks + ttl(0), notes}, func(t *testing.T, f *fixture) {
		f.configureNotes()
		f.put(click("a", 1, -1, 29), note("a", 1, "held", 5), click("a", 2, -1, nil), note("a", 2, "held", 5), click("held", 1, -1, 29), note("held", 1, "held", 5))
		f.setPolicy(lifetimes{"held": hold})
		result, err := f.jobs("notes").Retime(f.ctx, extend)
		fails(t, err, jobs.ErrPartial, "(a, 1, 1)", "table clicks")
		check(t, "retimed", result.Total, jobs.Retimed{Extended: 2, Conflicts: 1})
		f.stores("notes", "expires", "NULL", "NULL", "NULL")
	})
}

func TestRetimeReportsRowsThatSpannerRejects(t *testing.T) {
	dialects(t, []string{clicks + ttl(0), "ALTER TABLE clicks ADD CONSTRAINT bounded CHECK (id <> 2 OR expires IS NOT NULL)"}, func(t *testing.T, f *fixture) {
		f.put(click("a", 1, -1, 29), click("a", 2, -1, 29), click("a", 3, -1, 29))
		f.setPolicy(lifetimes{"a": expiry.Never()})
		result, err := f.jobs("clicks").Retime(f.ctx, extend)
		fails(t, err, jobs.ErrPartial, "(a, 2)", "bounded")
		check(t, "retimed", result.Total, jobs.Retimed{Extended: 2, Conflicts: 1})
		f.stores("clicks", "expires", "NULL", "29", "NULL")
	})
}

func TestRetimeUpdatesAGeneratedKey(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, `CREATE TABLE clicks (customer STRING(MAX), id INT64 NOT NULL, shard INT64 AS (MOD(id, 4)) STORED, page STRING(MAX),
		expires TIMESTAMP, written TIMESTAMP OPTIONS (allow_commit_timestamp = true)) PRIMARY KEY (shard, id)`+ttl(0))
	f.put(click("a", 6, -1, 2))
	check(t, "retimed", total(f.jobs("clicks").Retime(f.ctx, extend)), jobs.Retimed{Extended: 1})
	f.stores("clicks", "shard written expires", "2 -1 29")
}

func TestJobsSurviveAbortsAndCutStreams(t *testing.T) {
	const rows = 600
	f := newFixture(t, spanneremu.GoogleSQL, clicks+ttl(0))
	f.fill(rows, -1, 2)
	var commits, messages atomic.Int64
	f.proxied().Run(spannertest.Script{Split: spannertest.Every(2000), CommitTwice: true, Fail: func(p spannertest.Point) error {
		switch {
		case atCommit(p) && p.Stage == spannertest.Arrived && commits.Add(1)%5 == 1:
			return spannertest.Retryable(codes.Aborted)
		case p.Stage == spannertest.Sending && messages.Add(1)%7 == 0:
			return spannertest.Retryable(codes.Unavailable)
		}
		return nil
	}})
	j := f.jobs("clicks")
	check(t, "retimed", total(j.Retime(f.ctx, extend)), jobs.Retimed{Extended: rows})
	f.stores("clicks", "expires", slices.Repeat([]string{"29"}, rows)...)
	f.clock.Set(on(29))
	check(t, "purged", total(j.Purge(f.ctx, execute)), jobs.Purged{Deleted: rows})
	f.stores("clicks", "id")
}
