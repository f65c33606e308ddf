package jobs_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

func TestTally(t *testing.T) {
	var got jobs.Tally
	for _, it := range []jobs.Item{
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
		one.Add(&it, now)
		got = got.Plus(one)
	}
	want := jobs.Tally{
		Live: 7, Expired: 1, OverPolicy: 3, Held: 2, HeldExpiring: 1, Unstamped: 1, Bytes: 800, ExpiredBytes: 100,
		OldestWrite: in(-10), Expiring: jobs.Histogram{0, 1, 2, 1, 0, 0, 1, 2},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("tally (-want +got):\n%s", diff)
	}

	data, err := json.Marshal(got)
	if err != nil || !strings.Contains(string(data), `{"within":"7d","count":2}`) {
		t.Fatalf("JSON = %s, %v", data, err)
	}
	var back jobs.Tally
	if err := json.Unmarshal(data, &back); err != nil || !cmp.Equal(back, want) {
		t.Errorf("from JSON: %+v, %v", back, err)
	}
}

// A field that Plus forgot would read zero in every result.
func TestPlusAddsEveryCount(t *testing.T) {
	checkPlus[jobs.Tally](t)
	checkPlus[jobs.Retimed](t)
	checkPlus[jobs.Purged](t)
	checkPlus[jobs.Exposure](t)
}

func checkPlus[T jobs.Counts[T]](t *testing.T) {
	t.Helper()
	fill := func(scale int) (counts T) {
		v := reflect.ValueOf(&counts).Elem()
		for i := range v.NumField() {
			if v.Field(i).CanInt() {
				v.Field(i).SetInt(int64(scale * (i + 1)))
			}
		}
		return counts
	}
	if diff := cmp.Diff(fill(3), fill(1).Plus(fill(2))); diff != "" {
		t.Errorf("sum (-want +got):\n%s", diff)
	}
}
