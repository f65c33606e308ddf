package spannerttl

import (
	"context"
	"maps"
	"slices"

	"cloud.google.com/go/spanner"
	"google.golang.org/api/option"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// ProvisionOptions are those of [Provision]. The zero value makes the changes
// that delete no stored row.
type ProvisionOptions struct {
	// DryRun returns the statements, for review, and changes nothing.
	DryRun bool
	// MayDelete says, for tables named as in [Config.Tables], how many stored rows
	// the caller expects to have expired. Deletion is not switched on for a table
	// whose column is in the past in more rows than that.
	MayDelete map[string]int64
}

// Provision gives the tables of cfg the columns and deletion policies that they
// lack, and returns the DDL that it ran. It creates no table, and never changes
// or drops a policy. If it refuses one statement it runs none.
//
// A table that holds data is adopted in stages:
//
//  1. Set [Table.AllowMissingPolicy]. Provision adds the columns and no policy.
//  2. Deploy [NewClient], which stamps new rows.
//  3. Backfill the old rows with the retime job.
//  4. Unset AllowMissingPolicy. Provision switches deletion on, at 0 DAY.
//
// The last stage is refused, with [expiry.ErrSchemaMismatch], if it would delete
// more rows than [ProvisionOptions.MayDelete] allows, as when the column holds
// write times, or if a customer under hold has rows that would expire.
func Provision(ctx context.Context, database string, cfg Config, o ProvisionOptions, opts ...option.ClientOption) ([]string, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	client, err := spanner.NewClientWithConfig(ctx, database, cfg.Client, opts...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	schema, err := spannerschema.Load(ctx, spannerschema.ClientQuerier(client))
	if err != nil {
		return nil, err
	}
	configured, _ := schema.Configure(cfg.setups()) // the mismatches are the work to do
	p := provisioner{client: client, schema: configured, cfg: cfg}
	var ddl []string
	for _, name := range slices.Sorted(maps.Keys(cfg.Tables)) {
		for _, m := range schema.Compare(name, cfg.setups()[name]) {
			if err := p.allow(ctx, name, m, o.MayDelete[name]); err != nil {
				return nil, err
			}
			ddl = append(ddl, m.DDL)
		}
	}
	if !o.DryRun {
		if err := spannerschema.Update(ctx, database, ddl, opts...); err != nil {
			return nil, err
		}
	}
	return ddl, nil
}

type provisioner struct {
	client *spanner.Client
	schema *spannerschema.Schema
	cfg    Config
}

// allow returns why a mismatch may not be mended, or nil.
func (p provisioner) allow(ctx context.Context, name string, m spannerschema.Mismatch, mayDelete int64) error {
	t := p.schema.Table(name)
	reason := p.schema.Obstacle(t, m)
	if reason == "" && m.Kind == spannerschema.MissingPolicy {
		var err error
		if reason, err = p.loss(ctx, t, mayDelete); err != nil {
			return err
		}
	}
	if reason != "" {
		return refusal.Errorf("%w: table %s: %s", expiry.ErrSchemaMismatch, name, reason)
	}
	return nil
}
