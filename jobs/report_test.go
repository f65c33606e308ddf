package jobs_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cloudttl/cloudttl/jobs"
)

func TestTallySurvivesJSON(t *testing.T) {
	want := jobs.Tally{Live: 7, Expiring: jobs.Histogram{0, 1, 2, 1, 0, 0, 1, 2}}
	data, err := json.Marshal(want)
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
