package spannerttl

import (
	"context"
	"maps"
	"slices"
	"sync"

	"cloud.google.com/go/spanner"
	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/telemetry"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/googlesql"
)

// A Client is a Spanner client on which expired rows do not exist. The embedded
// client is a real one with the middleware installed: hand it to any code. A
// Client is safe for concurrent use.
type Client struct {
	*spanner.Client

	m          *middleware
	stop       context.CancelFunc
	refreshing sync.WaitGroup
}

// NewClient connects to a database, reads its schema and checks cfg against it.
// A table that does not fit is [expiry.ErrSchemaMismatch], with the DDL that
// mends it. option.WithGRPCConn is [expiry.ErrUnsupported], because it would
// leave the middleware out. Interceptors in opts see what goes to Spanner.
func NewClient(ctx context.Context, database string, cfg Config, opts ...option.ClientOption) (*Client, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	c := &Client{m: newMiddleware(database, cfg), stop: func() {}}
	var err error
	if c.Client, err = spanner.NewClientWithConfig(ctx, database, cfg.Client, slices.Concat(c.Options(), opts)...); err != nil {
		c.m.rec.Close()
		return nil, err
	}
	c.m.client = c.Client
	if err := c.Refresh(ctx); err != nil {
		c.Close()
		return nil, err
	}
	background, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.refreshing.Go(func() { c.m.keepFresh(background) })
	return c, nil
}

func newMiddleware(database string, cfg Config) *middleware {
	cfg.Tables = maps.Clone(cfg.Tables)
	if cfg.Dialect == nil {
		cfg.Dialect = googlesql.Dialect
	}
	var policies []expiry.Policy
	for _, t := range cfg.Tables {
		policies = append(policies, t.Policy)
	}
	return &middleware{
		cfg:       cfg,
		sessions:  database + "/sessions/",
		clock:     newClock(),
		sightings: sightings{newCache[transactionKey, *sighted](maxSightedTransactions)},
		earlier:   newCache[uint32, *snapshot](keptSnapshots),
		loads:     newSharedRun(),
		looks:     newSharedRun(),
		syncs:     newSharedRun(),
		doubts:    make(chan struct{}, 1),
		rec: telemetry.New(telemetry.Options{
			System: telemetry.Spanner, Namespace: database, Policies: policies,
			TracerProvider: cfg.TracerProvider, MeterProvider: cfg.MeterProvider, CustomerAttribute: cfg.CustomerAttribute,
		}),
	}
}

// Options installs c's middleware on another client of the same database, such
// as one that a driver or a multi-endpoint constructor builds. Put them before
// other interceptors, check that client with [Client.Probe], and keep c open for
// as long as it is in use.
func (c *Client) Options() []option.ClientOption {
	return []option.ClientOption{
		option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(c.m.interceptUnary)),
		option.WithGRPCDialOption(grpc.WithChainStreamInterceptor(c.m.interceptStream)),
	}
}

// Probe proves, with one query, that another client's calls pass through c's
// middleware. The error matches [expiry.ErrUnsupported] where they do not.
func (c *Client) Probe(ctx context.Context, other *spanner.Client) error {
	return c.m.probe(ctx, other)
}

// Refresh reads the schema and Spanner's clock now, without waiting for
// [Config.SchemaRefresh]. Call it after a migration. If a configured table no
// longer fits, that is the error, and calls on that table are refused.
func (c *Client) Refresh(ctx context.Context) error {
	if err := c.m.syncClock(ctx); err != nil {
		return err
	}
	if err := c.m.loadSchema(ctx); err != nil {
		return err
	}
	return c.m.current().mismatch
}

// Close stops the refreshing of the schema and closes the embedded client.
func (c *Client) Close() {
	c.stop()
	c.refreshing.Wait()
	c.m.rec.Close()
	c.Client.Close()
}
