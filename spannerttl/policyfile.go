package spannerttl

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cloudttl/cloudttl/expiry/config"
)

// ConfigFrom returns the Config for a policy file's Spanner tables. With a
// [config.Watcher], its policies follow reloads. Where one file describes several
// databases, name this one's tables as the file spells them.
//
// The file does not set Dialect, Client or the telemetry providers.
func ConfigFrom(file config.Provider, tables ...string) (Config, error) {
	described := file.Current().Spanner
	if len(described) == 0 {
		return Config{}, errors.New("spannerttl: the policy file has no Spanner table")
	}
	all := slices.Sorted(maps.Keys(described))
	if len(tables) == 0 {
		tables = all
	}
	cfg := Config{Tables: make(map[string]Table, len(tables))}
	for _, name := range tables {
		t, ok := described[name]
		if !ok {
			return Config{}, fmt.Errorf("spannerttl: the policy file has no Spanner table %q, only %q", name, all)
		}
		cfg.Tables[name] = Table{
			Column:             t.Column,
			Policy:             config.SpannerPolicy(file, name),
			CustomerColumn:     t.CustomerColumn,
			Sidecar:            t.Sidecar,
			AllowMissingPolicy: t.AllowMissingPolicy,
			NoReclaim:          t.NoReclaim,
		}
	}
	return cfg, cfg.Validate()
}
