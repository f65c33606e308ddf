package cloud

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFromEnv(t *testing.T) {
	for _, c := range []struct {
		value string
		want  *Instance
		bad   bool
	}{
		{value: ""},
		{value: "projects/p/instances/i", want: &Instance{"p", "i"}},
		{value: "p/i", bad: true},
		{value: "projects/p/instances/i/tables/t", bad: true},
	} {
		t.Setenv("SOME_INSTANCE", c.value)
		got, err := FromEnv("SOME_INSTANCE")
		if !cmp.Equal(got, c.want) || (err != nil) != c.bad {
			t.Errorf("%q: got %v, %v", c.value, got, err)
		}
	}
}
