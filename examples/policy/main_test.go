package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), spanneremu.New(t, spanneremu.GoogleSQL, schema).Name, &out); err != nil {
		t.Fatal(err)
	}
	want := []string{
		"Click 1 of acme lives 1h in Bigtable and 1h in Spanner",
		"Click 2 of acme lives 30d in Bigtable and 30d in Spanner",
		`rejected, line 5: "6 months"`,
		"Click 3 of acme lives 30d in Bigtable and 30d in Spanner",
	}
	for _, system := range []string{"gcp.bigtable", "gcp.spanner "} {
		for _, metric := range []string{"writes = 3", "lifetime = 3600 to 2592000 s", "policy.failed_reloads = [1-9]", "policy.age", "schema.age"} {
			want = append(want, system+" cloudttl."+metric)
		}
	}
	for _, pattern := range want {
		if !regexp.MustCompile(pattern).MatchString(out.String()) {
			t.Errorf("no %q in:\n%s", pattern, &out)
		}
	}
}
