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
// that lose no live row.
type ProvisionOptions struct {
	// DryRun returns the statements, for review, and changes nothing.
	DryRun bool
	// AssumeExpiries names the tables for which the caller vouches that
	// [Table.Column] holds each row's expiry. Deletion is then switched on whatever
	// the policy would have chosen, unless a held row would go.
	AssumeExpiries []string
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
// The last stage reads the table, since its column may hold write times, or times
// shifted for a policy that a restore dropped. It is refused, with
// [expiry.ErrSchemaMismatch], for a row that is held, that would go sooner than
// its policy says, or whose time is past and is not its sidecar's plus its
// lifetime. For a large table use the apply job, which reads in parallel and resumes.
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
	p := provisioner{client: client, schema: configured, cfg: cfg, options: o}
	mismatches := schema.CompareAll(cfg.setups())
	var ddl []string
	for _, name := range slices.Sorted(maps.Keys(cfg.Tables)) {
		for _, m := range mismatches[name] {
			if err := p.allow(ctx, name, m); err != nil {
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
	client  *spanner.Client
	schema  *spannerschema.Schema
	cfg     Config
	options ProvisionOptions
}

// allow returns why a mismatch may not be mended, or nil.
func (p provisioner) allow(ctx context.Context, name string, m spannerschema.Mismatch) error {
	t := p.schema.Table(name)
	reason := p.schema.Obstacle(t, m)
	if reason == "" && m.Kind == spannerschema.MissingPolicy {
		var err error
		if reason, err = p.loss(ctx, t); err != nil {
			return err
		}
	}
	if reason != "" {
		return refusal.Errorf("%w: table %s: %s", expiry.ErrSchemaMismatch, name, reason)
	}
	return nil
}
