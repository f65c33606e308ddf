package judge_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/jobs"
)

func TestCount(t *testing.T) {
	var got jobs.Tally
	for _, it := range []judge.Item{
		item(now, after(10)),
		item(in(1), after(11)),
		item(in(2), after(11)),           // over policy
		item(in(7), after(7), ambiguous), // may be on policy
		item(in(8), after(7), unwritten), // over policy, whenever it was written
		item(never, after(7), byCaller),  // over policy
		item(never, expiry.Hold()),
		item(in(366), expiry.Hold()),
	} {
		var one jobs.Tally
		it.Count(&one, now)
		got = got.Plus(one)
	}
	want := jobs.Tally{
		Live: 7, Expired: 1, OverPolicy: 3, Held: 2, HeldExpiring: 1, Unstamped: 1, Bytes: 800, ExpiredBytes: 100,
		OldestWrite: in(-10), Expiring: jobs.Histogram{0, 1, 2, 1, 0, 0, 1, 2},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("tally (-want +got):\n%s", diff)
	}
}
