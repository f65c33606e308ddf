package bigtablettl

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cloudttl/cloudttl/expiry/config"
)

// ConfigFrom returns the Config for one of a policy file's Bigtable tables. With
// a [config.Watcher], its policies follow reloads.
//
// The file does not set SingleCluster or the telemetry providers.
func ConfigFrom(file config.Provider, table string) (Config, error) {
	described := file.Current().Bigtable
	t, ok := described[table]
	if !ok {
		return Config{}, fmt.Errorf("bigtablettl: the policy file has no Bigtable table %q, only %q", table, slices.Sorted(maps.Keys(described)))
	}
	cfg := Config{Table: table, Families: make(map[string]Family, len(t.Families))}
	if t.Customer.Separator != "" {
		cfg.Customer = t.Customer.Of
	}
	for name, f := range t.Families {
		cfg.Families[name] = Family{
			Strategy:  fileStrategies[f.Strategy],
			MaxAge:    f.MaxAge,
			Versions:  fileVersions[f.Versions],
			Policy:    config.FamilyPolicy(file, table, name),
			Sidecar:   f.Sidecar,
			Aggregate: fileAggregates[f.Aggregate],
		}
	}
	return cfg, cfg.Validate()
}

var (
	fileStrategies = map[config.Strategy]Strategy{config.ExpiryTimestamp: ExpiryTimestamp, config.Offset: Offset}
	fileVersions   = map[config.Versions]Versions{config.KeepLatest: KeepLatest, config.KeepAll: KeepAll, config.KeepPerExpiry: KeepPerExpiry}
	fileAggregates = map[config.Aggregate]Aggregate{config.Sum: Sum, config.Min: Min, config.Max: Max, config.UniqueCount: UniqueCount}
)
