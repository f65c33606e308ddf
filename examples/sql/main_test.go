package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), spanneremu.New(t, spanneremu.GoogleSQL, schema).Name, &out); err != nil {
		t.Fatal(err)
	}
	const want = `A guest may hold a seat for ten minutes, and a member for an hour.
  09:00  guest-1  gets A1: true   seats held: 1
  09:00  member-1 gets A2: true   seats held: 2
  09:09  guest-2  gets A1: false  seats held: 2
  09:10  guest-2  gets A1: true   seats held: 2
  09:20  guest-3  gets A2: false  seats held: 1
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Errorf("output (-want +got):\n%s", diff)
	}
}
