package bigtablettl

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btrow"
	"github.com/cloudttl/cloudttl/internal/btschema"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

var _ bigtable.TableAPI = (*Table)(nil)

// A Table is a Bigtable table whose expired cells are as good as deleted. It
// takes the client's own mutations, filters and options, and never edits them.
// It is safe for concurrent use, and needs no closing.
type Table struct {
	name      string
	bare      bigtable.TableAPI
	customer  func(rowKey string) string
	now       func() time.Time
	schemas   *schemas
	editor    *btrow.Editor
	telemetry *telemetry.Recorder
}

// Open wraps a table, after it has checked cfg against the table's GC rules.
// Families that cfg omits are written untouched and read through their own GC
// rule, so an empty Config hides all that awaits collection.
//
// The Table reads the rules again every [Config.SchemaRefresh], so a must stay
// open. While a configured family's rule does not match, calls that concern it
// fail with [expiry.ErrSchemaMismatch].
func Open(ctx context.Context, c *bigtable.Client, a *bigtable.AdminClient, table string, cfg Config) (*Table, error) {
	if c == nil || a == nil {
		return nil, refusal.Errorf("%w: Open needs a client and an admin client; without an admin client, use Wrap", expiry.ErrUnsupported)
	}
	source, err := btschema.Open(a, table)
	if err != nil {
		return nil, err
	}
	cfg.Table = table
	t, err := newTable(c.Open(table), cfg)
	if err != nil {
		return nil, err
	}
	t.schemas.source = &source
	s, err := t.schemas.read(ctx, t.now())
	if err == nil {
		err = s.check(s.broken)
	}
	if err != nil {
		t.telemetry.Close()
		return nil, err
	}
	return t, nil
}

// Wrap wraps a table and trusts that its GC rules match cfg. It is for
// authorized views, and for callers who may not read the schema. Families that
// cfg omits are written and read untouched.
func Wrap(t bigtable.TableAPI, cfg Config) (*Table, error) {
	if t == nil {
		return nil, refusal.Errorf("%w: Wrap needs a table", expiry.ErrUnsupported)
	}
	wrapped, err := newTable(t, cfg)
	if err != nil {
		return nil, err
	}
	s, err := trustedSchema(wrapped.schemas.configured)
	if err != nil {
		wrapped.telemetry.Close()
		return nil, err
	}
	wrapped.schemas.current.Store(s)
	return wrapped, nil
}

func newTable(bare bigtable.TableAPI, cfg Config) (*Table, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	name, err := nameOf(bare, cfg)
	if err != nil {
		return nil, err
	}
	var policies []expiry.Policy
	for _, f := range cfg.Families {
		policies = append(policies, f.Policy)
	}
	recorder := telemetry.New(telemetry.Options{
		System: telemetry.Bigtable, Table: name, Policies: policies,
		TracerProvider: cfg.TracerProvider, MeterProvider: cfg.MeterProvider, CustomerAttribute: cfg.CustomerAttribute,
	})
	t := &Table{
		name: name, bare: bare, customer: cfg.Customer, now: cfg.Now, telemetry: recorder,
		schemas: newSchemas(cfg, recorder),
		editor:  &btrow.Editor{Table: bare, SingleCluster: cfg.SingleCluster, Name: name, Telemetry: recorder},
	}
	if t.now == nil {
		t.now = time.Now
	}
	return t, nil
}

// nameOf returns the table's name, having checked that it can be wrapped.
func nameOf(bare bigtable.TableAPI, cfg Config) (string, error) {
	if err := btclient.Check(); err != nil {
		return "", err
	}
	main, single := btclient.Trace(bare, reflect.TypeFor[Table]()), btclient.Trace(cfg.SingleCluster, reflect.TypeFor[Table]())
	switch {
	case main.Wrapped || single.Wrapped:
		return "", refusal.Errorf("%w: the table is wrapped already, and its timestamps would be shifted twice; give the client's own table", expiry.ErrUnsupported)
	case main.MaterializedView:
		return "", refusal.Errorf("%w: a materialized view's cells carry no expiry; read it unwrapped", expiry.ErrUnsupported)
	case main.Table != "" && single.Table != "" && main.Table != single.Table:
		return "", refusal.Errorf("%w: Config.SingleCluster is table %q; open %q with the single-cluster client", expiry.ErrUnsupported, single.Table, main.Table)
	}
	return cmp.Or(cfg.Table, main.Table), nil
}

// SampleRowKeys is the client's. The keys mark where the table splits, whatever is live.
func (t *Table) SampleRowKeys(ctx context.Context) ([]string, error) {
	return t.bare.SampleRowKeys(ctx)
}

// A call is all that one operation judges by, gathered once at its start.
type call struct {
	*Table
	*schema
	now        time.Time
	scope      expiry.Scope
	storedTime bool
}

func (t *Table) begin(ctx context.Context) call {
	now := t.now()
	return call{t, t.schemas.at(ctx, now), now, expiry.ScopeOf(ctx, t.name), speaksStoredTime(ctx)}
}

// edit returns an edit of a row, as of the call's instant.
func (c *call) edit(key string, purpose telemetry.Op, needs *btrow.Needs, plan func(*btrow.Row) error) *btrow.Edit {
	return &btrow.Edit{Key: key, Now: c.now, Family: c.format, Purpose: purpose, Read: needs.Filter(c.now), Plan: plan}
}

// refused counts err if it is a refusal, and returns it.
func (t *Table) refused(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return t.telemetry.Refused(ctx, t.name, err)
}
