package bigtablettl_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
)

func TestConfigFrom(t *testing.T) {
	file, err := config.Parse("ttl.yaml", []byte(`
policies:
  p: {customers: {acme: hold}}
bigtable:
  clicks:
    customer: {separator: "#", segment: 1}
    families:
      a: {strategy: offset, max_age: 2d, versions: latest, sidecar: true, policy: p}
      b: {strategy: expiry_timestamp, versions: all, ttl: 15m}
      c: {strategy: offset, max_age: 1h, versions: per_expiry, aggregate: max}
  anonymous:
    families:
      a: {strategy: expiry_timestamp, versions: latest}
`))
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := bigtablettl.ConfigFrom(file, "clicks")
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]bigtablettl.Family{
		"a": {Strategy: bigtablettl.Offset, MaxAge: 48 * time.Hour, Versions: bigtablettl.KeepLatest, Sidecar: true, Policy: file.Policies["p"]},
		"b": {Strategy: bigtablettl.ExpiryTimestamp, Versions: bigtablettl.KeepAll, Policy: expiry.PerCustomer{Default: expiry.After(15 * time.Minute)}},
		"c": {Strategy: bigtablettl.Offset, MaxAge: time.Hour, Versions: bigtablettl.KeepPerExpiry, Aggregate: bigtablettl.Max, Policy: expiry.PerCustomer{}},
	}
	if diff := cmp.Diff(want, cfg.Families, cmpopts.EquateComparable(expiry.Lifetime{})); diff != "" {
		t.Error(diff)
	}
	if got := cfg.Customer("eu#acme#7"); got != "acme" {
		t.Errorf("customer = %q", got)
	}
	if cfg, err := bigtablettl.ConfigFrom(file, "anonymous"); err != nil || cfg.Customer != nil {
		t.Errorf("a table with no customer: %+v, %v", cfg, err)
	}
	if _, err := bigtablettl.ConfigFrom(file, "click"); err == nil || !strings.Contains(err.Error(), `"clicks"`) {
		t.Errorf("an unknown table: %v", err)
	}
}
