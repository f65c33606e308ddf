package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
)

const want = `Sessions live 2d; acme's 1h; umbrella is under hold.

                     stored views                           visible views
all visit /home      acme/home globex/home umbrella/home    acme/home globex/home umbrella/home
an hour passes       acme/home globex/home umbrella/home    globex/home umbrella/home
acme visits /cart    acme/cart globex/home umbrella/home    acme/cart globex/home umbrella/home
two days pass        acme/cart globex/home umbrella/home    umbrella/home
the collector runs   umbrella/home                          umbrella/home
`

func TestRun(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), spanneremu.New(t, spanneremu.GoogleSQL, schema...), &out); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Errorf("output (-want +got):\n%s", diff)
	}
}
