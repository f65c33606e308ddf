package spannerjobs_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/spannerttl"
)

func TestPurgeTakesOnlyExpiredRows(t *testing.T) {
	dialects(t, []string{clicks + ttl(7)}, func(t *testing.T, f *fixture) {
		f.put(click("a", 1, -9, -8), click("a", 2, -9, -7), click("a", 3, -9, -6), click("a", 4, -9, nil), click("a", 5, nil, nil),
			click("b", 1, -9, -8), click("held", 1, -9, -8), click("", 1, -9, -8))
		f.setPolicy(lifetimes{"held": hold})
		all, proxy := f.stored("clicks", "customer id"), f.proxied()
		j := f.jobs("clicks")

		check(t, "plan", total(j.Purge(f.ctx, jobs.Options{})), jobs.Purged{Deleted: 3, Held: 1, Nameless: 1})
		f.stores("clicks", "customer id", all...)

		calls := proxy.During(func() {
			check(t, "one customer", total(j.Purge(f.ctx, jobs.Options{Execute: true, Customer: "b"})), jobs.Purged{Deleted: 1})
			check(t, "the rest", total(j.Purge(f.ctx, execute)), jobs.Purged{Deleted: 2, Held: 1, Nameless: 1})
		})
		f.stores("clicks", "customer id", " 1", "a 3", "a 4", "a 5", "held 1")
		var tags []string
		for _, call := range calls {
			if commit, ok := call.Request.(*spannerpb.CommitRequest); ok {
				tags = append(tags, commit.GetRequestOptions().GetTransactionTag())
			}
		}
		check(t, "tags", tags, []string{spannerttl.PurgeTag, spannerttl.PurgeTag})
	})
}

func TestPurgeFollowsSpannersClock(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, clicks+ttl(0))
	f.cfg.Now = nil
	f.put(click("a", 1, 0, 1), click("a", 2, 0, 100*365))
	check(t, "purged", total(f.jobs("clicks").Purge(f.ctx, execute)), jobs.Purged{Deleted: 1})
	f.stores("clicks", "id", "2")
}

func TestPurgeSparesHoldsThroughCascades(t *testing.T) {
	const marks = "CREATE TABLE marks (customer STRING(MAX), id INT64, n INT64, m INT64, owner STRING(MAX), expires TIMESTAMP) PRIMARY KEY (customer, id, n, m), INTERLEAVE IN PARENT notes ON DELETE CASCADE"
	dialects(t, []string{clicks + ttl(0), notes, marks}, func(t *testing.T, f *fixture) {
		f.configureNotes()
		f.configure("marks", f.cfg.Tables["notes"])
		f.cfg.Client.ReadOptions.Limit = 1 // the application's default must not hide a held row
		f.setPolicy(lifetimes{"held": hold})
		f.put(click("a", 1, -9, -1), note("a", 1, "a", nil),
			click("a", 2, -9, -1), note("a", 2, "held", nil),
			click("a", 3, -9, -1), note("a", 3, "a", nil), spanner.InsertMap("marks", fields{"customer": "a", "id": 3, "n": 1, "m": 1, "owner": "held"}),
			click("a", 4, -9, 5), note("a", 4, "a", -1),
			click("a", 5, -9, 5), note("a", 5, "a", 5),
			click("held", 1, -9, -1), note("held", 1, "a", 5)) // retime can still revive both

		check(t, "plan", total(f.jobs("clicks").Purge(f.ctx, jobs.Options{})), jobs.Purged{Deleted: 1, Held: 3})
		check(t, "notes", total(f.jobs("notes").Purge(f.ctx, execute)), jobs.Purged{Deleted: 2, Held: 3})
		check(t, "clicks", total(f.jobs("clicks").Purge(f.ctx, execute)), jobs.Purged{Deleted: 1, Held: 3})
		f.stores("clicks", "customer id", "a 2", "a 3", "a 4", "a 5", "held 1")
		f.stores("notes", "customer id", "a 2", "a 3", "a 5", "held 1")
		f.stores("marks", "id", "3")
	})
}

// The emulator has no foreign key into a table with a policy, so deletion is not yet on.
func TestPurgeFollowsForeignKeys(t *testing.T) {
	const links = `CREATE TABLE links (k INT64, click INT64, customer STRING(MAX), owner STRING(MAX), expires TIMESTAMP,
		CONSTRAINT to_clicks_cascade FOREIGN KEY (customer, click) REFERENCES clicks (customer, id) ON DELETE CASCADE) PRIMARY KEY (k)`
	dialects(t, []string{clicks, links}, func(t *testing.T, f *fixture) {
		f.proxied()
		f.allowMissingPolicy(true)
		f.configure("links", spannerttl.Table{CustomerColumn: "owner", Policy: f, AllowMissingPolicy: true})
		f.setPolicy(lifetimes{"held": hold})
		link := func(k int, customer string, click any, owner string) *spanner.Mutation {
			return spanner.InsertMap("links", fields{"k": k, "customer": customer, "click": click, "owner": owner})
		}
		f.put(click("a", 1, -9, -1), click("a", 2, -9, 5), click("b", 1, -9, -1), click("b", 2, -9, -1),
			link(1, "a", 1, "held"), link(2, "a", 2, "held"), link(3, "b", 2, "b"), link(4, "b", nil, "b"))

		report := total(f.jobs("links").Report(f.ctx, jobs.Options{}))
		check(t, "live and expired links", []int64{report.Live, report.Expired}, []int64{2, 2})
		check(t, "purged", total(f.jobs("clicks").Purge(f.ctx, execute)), jobs.Purged{Deleted: 2, Held: 1})
		f.stores("clicks", "customer id", "a 1", "a 2")
		f.stores("links", "k", "1", "2", "4")
	})
}

func TestPurgeLosesToRivals(t *testing.T) {
	for name, when := range map[string]func(spannertest.Point) bool{"before its read": atTransaction, "before its commit": atCommit} {
		t.Run(name, func(t *testing.T) {
			dialects(t, []string{clicks + ttl(0), notes}, func(t *testing.T, f *fixture) {
				f.configureNotes()
				f.put(click("a", 1, -9, -1), click("a", 2, -9, -1), click("a", 3, -9, -1), click("a", 4, -9, -1), click("b", 1, -9, -1))
				f.once(when, func() {
					f.setPolicy(lifetimes{"held": hold, "b": hold})
					f.put(click("a", 1, 0, 30), spanner.Delete("clicks", spanner.Key{"a", 2}), note("a", 3, "held", nil))
				})
				check(t, "purged", total(f.jobs("clicks").Purge(f.ctx, execute)), jobs.Purged{Deleted: 1, Conflicts: 2, Held: 2})
				f.stores("clicks", "customer id expires", "a 1 30", "a 3 -1", "b 1 -1")
			})
		})
	}
}

func TestPurgeWhileTheIntervalIsRaised(t *testing.T) {
	const raise = "ALTER TABLE clicks REPLACE ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 30 DAY))"
	t.Run("during the scan", func(t *testing.T) {
		f := newFixture(t, spanneremu.GoogleSQL, clicks+ttl(0))
		f.put(click("a", 1, -9, -1))
		f.once(func(p spannertest.Point) bool {
			read, _ := p.Request.(*spannerpb.ReadRequest)
			return read.GetLimit() > 0
		}, func() { f.alter(raise) })
		_, err := f.jobs("clicks").Purge(f.ctx, execute)
		fails(t, err, expiry.ErrSchemaMismatch)
		f.stores("clicks", "id", "1")
	})
	t.Run("after its last look", func(t *testing.T) {
		f := newFixture(t, spanneremu.GoogleSQL, clicks+ttl(0))
		f.put(click("a", 1, -9, -1))
		f.once(atTransaction, func() {
			f.alter(raise)
			f.put(click("a", 1, 0, 1-30)) // live for a day
		})
		check(t, "purged", total(f.jobs("clicks").Purge(f.ctx, execute)), jobs.Purged{Conflicts: 1})
		f.stores("clicks", "id", "1")
	})
}

func TestPurgeCancelledAndRunAgain(t *testing.T) {
	dialects(t, []string{clicks + ttl(0)}, func(t *testing.T, f *fixture) {
		const rows = 600
		f.fill(rows, -9, -1)
		ctx, cancel := context.WithCancel(f.ctx)
		var transactions atomic.Int64
		f.once(func(p spannertest.Point) bool { return atTransaction(p) && transactions.Add(1) == 2 }, cancel)
		j, o := f.jobs("clicks"), jobs.Options{Execute: true, Workers: 1}
		result, err := j.Purge(ctx, o)
		fails(t, err, jobs.ErrPartial)
		left := len(f.stored("clicks", "id"))
		if result.Finished || left == 0 || left == rows {
			t.Fatalf("finished = %t with %d rows left", result.Finished, left)
		}

		f.put(click("c3", rows-1, -9, 30))
		check(t, "the second run", total(j.Purge(f.ctx, o)), jobs.Purged{Deleted: int64(left - 1)})
		f.stores("clicks", "id expires", "599 30")
	})
}

func TestPurgeShrinksBatchesAtTheMutationLimit(t *testing.T) {
	dialects(t, []string{clicks + ttl(0)}, func(t *testing.T, f *fixture) {
		f.fill(40, -9, -1)
		// Each row's cascade is a tenth of the limit, but for row 13, which passes it alone.
		f.proxied().Run(spannertest.Script{Fail: func(p spannertest.Point) error {
			commit, _ := p.Request.(*spannerpb.CommitRequest)
			for _, m := range commit.GetMutations() {
				keys := m.GetDelete().GetKeySet().GetKeys()
				tooLarge := len(keys) > 10
				for _, key := range keys {
					tooLarge = tooLarge || key.GetValues()[1].GetStringValue() == "13"
				}
				if tooLarge {
					return status.Error(codes.InvalidArgument, "The transaction contains too many mutations.")
				}
			}
			return nil
		}})
		result, err := f.jobs("clicks").Purge(f.ctx, execute)
		fails(t, err, jobs.ErrPartial, "(c1, 13)", "too many mutations")
		check(t, "purged", result.Total, jobs.Purged{Deleted: 39, Undeletable: 1})
		f.stores("clicks", "id", "13")
	})
}

func TestPurgeReportsRowsThatChildrenBlock(t *testing.T) {
	dialects(t, []string{clicks, strings.Replace(notes, "CASCADE", "NO ACTION", 1)}, func(t *testing.T, f *fixture) {
		f.allowMissingPolicy(true)
		f.put(click("a", 1, -9, -1), click("a", 2, -9, -1), note("a", 2, "a", nil))
		result, err := f.jobs("clicks").Purge(f.ctx, execute)
		fails(t, err, jobs.ErrPartial, "(a, 2)")
		check(t, "purged", result.Total, jobs.Purged{Deleted: 1, Undeletable: 1})
		f.stores("clicks", "id", "2")
	})
}

func TestAFailingPolicyStopsPurge(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, clicks+ttl(0))
	f.put(click("a", 1, -9, -1))
	var broken atomic.Bool
	cause := status.Error(codes.FailedPrecondition, "quota exceeded") // as a rejected commit might be worded
	f.configure("clicks", spannerttl.Table{CustomerColumn: "customer", Policy: expiry.PolicyFunc(func(context.Context, expiry.Target) (expiry.Lifetime, error) {
		if broken.Load() {
			return expiry.Lifetime{}, cause
		}
		return days(1), nil
	})})
	f.once(atTransaction, func() { broken.Store(true) })
	result, err := f.jobs("clicks").Purge(f.ctx, execute)
	if !errors.Is(err, expiry.ErrNoLifetime) || !errors.Is(err, cause) || result.Finished {
		t.Errorf("finished = %t, error %v", result.Finished, err)
	}
	f.stores("clicks", "id", "1")
}

func isPartitionedDelete(c spannertest.Call) bool {
	statement, _ := c.Request.(*spannerpb.ExecuteSqlRequest)
	return strings.HasPrefix(statement.GetSql(), "DELETE")
}

func TestPurgeByPartitionedDML(t *testing.T) {
	dialects(t, []string{clicks + ttl(7), notes}, func(t *testing.T, f *fixture) {
		proxy := f.proxied()
		purge := func(what string, o jobs.Options, partitioned bool, want jobs.Purged) {
			t.Helper()
			f.put(click("a", 1, -9, -7), click("a", 2, -9, -6), click("a", 3, -9, nil))
			j := f.jobs("clicks")
			calls := proxy.During(func() { check(t, what, total(j.Purge(f.ctx, o)), want) })
			check(t, what+" is partitioned", slices.ContainsFunc(calls, isPartitionedDelete), partitioned)
			if o.Execute {
				f.stores("clicks", "id", []string{"1", "2", "3"}[want.Deleted:]...)
			}
		}
		one := jobs.Purged{Deleted: 1}
		purge("by customer", execute, false, one)
		f.configure("clicks", spannerttl.Table{Policy: f})
		purge("one lifetime", execute, true, one)
		purge("dry run", jobs.Options{}, false, one)
		purge("paced", jobs.Options{Execute: true, Rate: 1e6}, false, one)

		f.setPolicy(lifetimes{"": hold})
		purge("table under hold", execute, false, jobs.Purged{Held: 1})
		f.setPolicy(nil)

		proxy.Run(spannertest.Script{Fail: func(p spannertest.Point) error {
			if isPartitionedDelete(p.Call) {
				return status.Error(codes.InvalidArgument, "The transaction contains too many mutations.")
			}
			return nil
		}})
		purge("statement too large", execute, true, one)
		proxy.Run(spannertest.Script{})

		f.configureNotes()
		purge("children may be held", execute, false, one)
		delete(f.cfg.Tables, "notes")

		f.alter("CREATE CHANGE STREAM everything FOR ALL")
		purge("a change stream needs the tag", execute, false, one)
	})
}

func TestAHoldCancelsPartitionedDML(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, clicks+ttl(0))
	f.configure("clicks", spannerttl.Table{Policy: f})
	f.put(click("a", 1, -9, -1))
	released := make(chan struct{})
	defer close(released)
	f.proxied().Run(spannertest.Script{Fail: func(p spannertest.Point) error {
		if !isPartitionedDelete(p.Call) {
			return nil
		}
		f.setPolicy(lifetimes{"": hold})
		<-released // the statement never ends by itself
		return context.Canceled
	}})
	check(t, "purged", total(f.jobs("clicks").Purge(f.ctx, execute)), jobs.Purged{Held: 1})
	f.stores("clicks", "id", "1")
}
