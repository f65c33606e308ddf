// Package sqldriver puts cloudttl under github.com/googleapis/go-sql-spanner, so
// that database/sql, and the ORMs on it, never meet an expired row.
//
//	db, err := sqldriver.Open(ctx, "projects/p/instances/i/databases/d", cfg)
//
// The result is a plain *sql.DB whose connections are the driver's own. For a
// driver configuration that no connection string can spell, or for Inspect and
// Touch, use [NewConnector].
//
// # Contexts
//
// A statement takes its lifetime and customer from its own context, also when the
// driver replays it after an abort or a rollback to a savepoint. One in a batch
// takes them from the call that runs the batch.
package sqldriver

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"cloud.google.com/go/spanner"
	spannerdriver "github.com/googleapis/go-sql-spanner"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/spannerttl"
)

var (
	_ driver.Connector = (*Connector)(nil)
	_ io.Closer        = (*Connector)(nil)
)

// Open returns a database for one of the driver's connection strings. Unlike
// [sql.Open] it connects at once, to check cfg against the schema.
func Open(ctx context.Context, dsn string, cfg spannerttl.Config) (*sql.DB, error) {
	config, err := spannerdriver.ExtractConnectorConfig(dsn)
	if err != nil {
		return nil, err
	}
	c, err := NewConnector(ctx, config, cfg)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(c), nil
}

// A Connector makes the driver's connections, with the middleware installed. Give
// it to [sql.OpenDB]; closing that database closes it.
type Connector struct {
	inner  driver.Connector
	client *spannerttl.Client
	probed atomic.Pointer[spanner.Client] // the driver makes a new one after its last connection closes
}

// NewConnector connects, checks cfg as [spannerttl.NewClient] does, and proves
// that the driver's calls pass through the middleware. The role, credentials and
// other settings of the client are those of config: cfg.Client is not used.
func NewConnector(ctx context.Context, config spannerdriver.ConnectorConfig, cfg spannerttl.Config) (*Connector, error) {
	opts, err := settings(config, &cfg.Client)
	if err != nil {
		return nil, err
	}
	c := new(Connector)
	database := fmt.Sprintf("projects/%s/instances/%s/databases/%s", cmp.Or(config.Project, "default"), cmp.Or(config.Instance, "default"), config.Database)
	if c.client, err = spannerttl.NewClient(ctx, database, cfg, slices.Concat(emulatorOptions(config), opts)...); err != nil {
		return nil, err
	}
	replays := newJournal(c.client, cfg)
	config.Configurator = func(client *spanner.ClientConfig, all *[]option.ClientOption) {
		*client, *all = cfg.Client, slices.Concat(opts, replays.options(), c.client.Options())
	}
	if c.inner, err = spannerdriver.CreateConnector(config); err != nil {
		c.client.Close()
		return nil, err
	}
	conn, err := c.Connect(ctx)
	if err == nil {
		err = conn.Close()
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// settings returns the options with which the driver would make its client, and
// sets client to its configuration.
func settings(config spannerdriver.ConnectorConfig, client *spanner.ClientConfig) (opts []option.ClientOption, err error) {
	configure := config.Configurator
	config.Configurator = func(c *spanner.ClientConfig, all *[]option.ClientOption) {
		if configure != nil {
			configure(c, all)
		}
		*client, opts = *c, *all
	}
	unused, err := spannerdriver.CreateConnector(config)
	if err != nil {
		return nil, err
	}
	return opts, closeConnector(unused)
}

// autoConfigsEmulator looks for a connection property, whose name the driver takes
// with or without underscores and in any case.
func autoConfigsEmulator(config spannerdriver.ConnectorConfig) bool {
	for key, value := range config.Params {
		if on, _ := strconv.ParseBool(value); on && strings.EqualFold(strings.ReplaceAll(key, "_", ""), "autoConfigEmulator") {
			return true
		}
	}
	return config.AutoConfigEmulator
}

// emulatorOptions are those that the driver adds for autoConfigEmulator, after
// it has called the Configurator.
func emulatorOptions(config spannerdriver.ConnectorConfig) []option.ClientOption {
	if !autoConfigsEmulator(config) {
		return nil
	}
	return []option.ClientOption{
		option.WithEndpoint("passthrough:///" + cmp.Or(config.Host, "localhost:9010")),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
		option.WithoutAuthentication(),
	}
}

// Client returns a client of the same database, for Inspect, Touch and Refresh.
// It is closed with the connector.
func (c *Connector) Client() *spannerttl.Client { return c.client }

// Connect returns one of the driver's own connections. The error matches
// [expiry.ErrUnsupported] if its calls would not pass through the middleware.
func (c *Connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.inner.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.probe(ctx, conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (c *Connector) probe(ctx context.Context, conn driver.Conn) error {
	spannerConn, ok := conn.(spannerdriver.SpannerConn)
	if !ok {
		return refusal.Errorf("%w: this version of go-sql-spanner does not show its client; upgrade cloudttl", expiry.ErrUnsupported)
	}
	client, err := spannerConn.UnderlyingClient()
	if err != nil || c.probed.Load() == client {
		return err
	}
	if err := c.client.Probe(ctx, client); err != nil {
		return err
	}
	c.probed.Store(client)
	return nil
}

// Driver returns go-sql-spanner's driver. Connections opened on that directly
// have no middleware.
func (c *Connector) Driver() driver.Driver { return c.inner.Driver() }

// Close closes the driver's clients and the connector's own.
func (c *Connector) Close() error {
	defer c.client.Close()
	return closeConnector(c.inner)
}

func closeConnector(c driver.Connector) error {
	if closer, ok := c.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
