package spannerttl_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/spannerttl"
)

func TestConfigFrom(t *testing.T) {
	file, err := config.Parse("ttl.yaml", []byte(`
policies:
  p: {customers: {acme: hold}}
spanner:
  Clicks: {column: E, customer_column: C, sidecar: W, policy: p, no_reclaim: true}
  sales.Orders: {column: E, ttl: never, allow_missing_policy: true}
`))
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := spannerttl.ConfigFrom(file)
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]spannerttl.Table{
		"Clicks":       {Column: "E", CustomerColumn: "C", Sidecar: "W", NoReclaim: true, Policy: file.Policies["p"]},
		"sales.Orders": {Column: "E", AllowMissingPolicy: true, Policy: expiry.PerCustomer{Default: expiry.Never()}},
	}
	if diff := cmp.Diff(want, cfg.Tables, cmpopts.EquateComparable(expiry.Lifetime{})); diff != "" {
		t.Error(diff)
	}
	if cfg, err := spannerttl.ConfigFrom(file, "Clicks"); err != nil || len(cfg.Tables) != 1 {
		t.Errorf("one table: %+v, %v", cfg, err)
	}
	if _, err := spannerttl.ConfigFrom(file, "Click"); err == nil || !strings.Contains(err.Error(), `"Clicks"`) {
		t.Errorf("an unknown table: %v", err)
	}
}
