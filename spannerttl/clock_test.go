package spannerttl_test

import (
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"

	"github.com/cloudttl/cloudttl/internal/spannertest"
)

// near checks that an instant is about d after this machine's time.
func near(t *testing.T, what string, got time.Time, d time.Duration) {
	t.Helper()
	if off := time.Until(got) - d; off.Abs() > time.Minute {
		t.Errorf("%s is %v, off by %v", what, got, off)
	}
}

// TestClockFollowsSpanners has a row that expired a day ago by this machine's clock.
func TestClockFollowsSpanners(t *testing.T) {
	cfg := stampedHourly("docs")
	collect := metered(t, &cfg)
	s, ctx := newStubbed(t, cfg, canned{rows: 1, deadOf: 10}.answer()), t.Context()
	for _, c := range []struct {
		skew    time.Duration
		expired int
	}{{-2 * day, 0}, {0, 1}, {3 * day, 1}, {-3 * day, 0}} {
		s.Skew.Store(int64(c.skew))
		must(t, s.ours.Refresh(ctx))
		rows, err := rowTexts(s.ours.Single().Read(ctx, "docs", spanner.AllKeys(), idColumn))
		must(t, err)
		check(t, "visible rows", len(rows), 1-c.expired)

		calls := s.During(func() {
			must(t, apply(ctx, s.ours.Client, []*spanner.Mutation{spanner.InsertOrUpdateMap("docs", fields{"id": 7})}))
		})
		mutations := calls[len(calls)-1].Request.(*spannerpb.CommitRequest).GetMutations()
		check(t, "deletes", len(mutations)-1, c.expired)
		stamp, err := time.Parse(time.RFC3339Nano, mutations[len(mutations)-1].GetInsertOrUpdate().GetValues()[0].GetValues()[1].GetStringValue())
		must(t, err)
		near(t, "the stamp", stamp, c.skew+time.Hour)
		near(t, "the time by the skew's gauge", time.Now().Add(-time.Duration(collect()["clock.skew"])*time.Second), c.skew)
	}
}

func TestStaleReadsArePinned(t *testing.T) {
	s := newStubbed(t, stampedHourly("docs"), canned{rows: 1, deadOf: 10}.answer())
	read := func(table string, bound spanner.TimestampBound) (sent *spannerpb.TransactionOptions_ReadOnly, rows []string) {
		calls := s.During(func() {
			var err error
			rows, err = rowTexts(s.ours.Single().WithTimestampBound(bound).Read(t.Context(), table, spanner.AllKeys(), idColumn))
			must(t, err)
		})
		check(t, "calls", spannertest.Methods(calls), []string{"StreamingRead"})
		return calls[0].Request.(*spannerpb.ReadRequest).GetTransaction().GetSingleUse().GetReadOnly(), rows
	}
	sent, rows := read("docs", spanner.ExactStaleness(2*day))
	near(t, "an exact staleness", sent.GetReadTimestamp().AsTime(), -2*day)
	check(t, "rows that were live then", rows, []string{"7"})

	sent, rows = read("docs", spanner.MinReadTimestamp(time.Now().Add(-2*day)))
	near(t, "a least timestamp", sent.GetReadTimestamp().AsTime(), 0)
	check(t, "rows that are live now", rows, nil)

	sent, rows = read("docs", spanner.MaxStaleness(2*day))
	check(t, "a bounded staleness is strong", sent.GetStrong(), true)
	check(t, "rows that are live now", rows, nil)

	sent, _ = read("plain", spanner.MaxStaleness(2*day))
	check(t, "the bound on a table with no policy", sent.GetMaxStaleness().AsDuration(), 2*day)
}
