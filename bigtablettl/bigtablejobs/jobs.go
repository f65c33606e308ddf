package bigtablejobs

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btschema"
	"github.com/cloudttl/cloudttl/internal/judge"
)

const unit = "cell"

// Jobs runs jobs on one table. It is safe for concurrent use.
type Jobs struct {
	table    *bigtable.Table
	admin    *bigtable.AdminClient
	schema   btschema.Table
	cfg      bigtablettl.Config
	names    []string // of the configured families, sorted
	families map[string]*btformat.Family
}

// New prepares jobs on a table. It makes no call.
func New(c *bigtable.Client, a *bigtable.AdminClient, table string, cfg bigtablettl.Config) (*Jobs, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	schema, err := btschema.Open(a, table)
	if err != nil {
		return nil, err
	}
	if cfg.Families = maps.Clone(cfg.Families); cfg.Now == nil {
		cfg.Now = time.Now
	}
	j := &Jobs{
		table: c.Open(table), admin: a, schema: schema, cfg: cfg,
		names: slices.Sorted(maps.Keys(cfg.Families)), families: map[string]*btformat.Family{},
	}
	for name, f := range cfg.Families {
		j.families[name] = btformat.Managed(name, f.MaxAge, btformat.Versions(f.Versions), f.Sidecar, f.Aggregate != 0)
	}
	return j, nil
}

func (j *Jobs) customer(key string) string {
	if j.cfg.Customer == nil {
		return ""
	}
	return j.cfg.Customer(key)
}

// ask returns what the policy says today about a column of a configured family.
func (j *Jobs) ask(ctx context.Context, f *btformat.Family, qualifier, customer string) (judge.Today, error) {
	rule := expiry.Rule{Policy: j.cfg.Families[f.Name].Policy, Shift: f.Shift, NeedsCustomer: j.cfg.Customer != nil}
	return judge.Ask(ctx, rule, expiry.Target{Table: j.schema.ID, Family: f.Name, Column: qualifier, Customer: customer})
}

// matchingSchema reads the table's families, and fails unless they are as configured.
func (j *Jobs) matchingSchema(ctx context.Context) (map[string]*adminpb.ColumnFamily, error) {
	actual, err := j.schema.Families(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range j.names {
		if err := btschema.Check(j.families[name], actual[name]); err != nil {
			return nil, err
		}
	}
	return actual, nil
}

// schemaTrust is a compromise with the quota on admin calls, which shards share.
const schemaTrust = 10 * time.Second

// watchSchema checks the schema now, and returns a function for a scan to call
// often, which checks it again when the last look is too old.
func (j *Jobs) watchSchema(ctx context.Context) (actual map[string]*adminpb.ColumnFamily, recheck func(context.Context) error, err error) {
	var mu sync.Mutex
	looked := j.cfg.Now()
	actual, err = j.matchingSchema(ctx)
	return actual, func(ctx context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		if now := j.cfg.Now(); now.Sub(looked) >= schemaTrust {
			if _, err := j.matchingSchema(ctx); err != nil {
				return err
			}
			looked = now
		}
		return nil
	}, err
}
