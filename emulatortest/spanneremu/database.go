package spanneremu

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	database "cloud.google.com/go/spanner/admin/database/apiv1"
	"cloud.google.com/go/spanner/admin/database/apiv1/databasepb"
	"google.golang.org/api/option"

	"github.com/cloudttl/cloudttl/emulatortest/internal/gcloud"
)

// A Dialect is the SQL dialect of a database.
type Dialect = databasepb.DatabaseDialect

// The dialects.
const (
	GoogleSQL  = databasepb.DatabaseDialect_GOOGLE_STANDARD_SQL
	PostgreSQL = databasepb.DatabaseDialect_POSTGRESQL
)

// ErrNoEmulator is what [Create] matches where no emulator is set or installed.
var ErrNoEmulator = gcloud.ErrNotInstalled

const dropTimeout = time.Minute

// A Database is a new database with a name of its own.
type Database struct {
	Name    string // projects/PROJECT/instances/INSTANCE/databases/DATABASE
	Dialect Dialect
	// Client is a bare client, which sees expired rows. On the emulator, one client
	// cannot run two read-write transactions at once.
	Client *spanner.Client
	Admin  *database.DatabaseAdminClient

	server server
}

// New returns a database with the given schema, one statement a string, and
// drops it when the test ends.
func New(tb testing.TB, dialect Dialect, ddl ...string) *Database {
	tb.Helper()
	db, err := Create(tb.Context(), dialect, ddl...)
	gcloud.SkipOrFail(tb, err)
	tb.Cleanup(func() {
		if err := db.Close(); err != nil {
			tb.Error(err)
		}
	})
	return db
}

// Create is [New] for programs. Call [Database.Close] when done.
func Create(ctx context.Context, dialect Dialect, ddl ...string) (*Database, error) {
	db, err := create(ctx, dialect)
	if err != nil {
		return nil, fmt.Errorf("spanneremu: %w", err)
	}
	if err = db.UpdateDDL(ctx, ddl...); err == nil {
		db.Client, err = db.newClient(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close()) //nolint:contextcheck // the drop must outlive ctx
	}
	return db, nil
}

func create(ctx context.Context, dialect Dialect) (*Database, error) {
	srv, err := findServer(ctx)
	if err != nil {
		return nil, err
	}
	admin, err := database.NewDatabaseAdminClient(ctx, srv.options()...)
	if err != nil {
		return nil, err
	}
	id := "cloudttl_" + strings.ToLower(rand.Text()[:16])
	op, err := admin.CreateDatabase(ctx, &databasepb.CreateDatabaseRequest{
		Parent:          srv.instance,
		CreateStatement: "CREATE DATABASE " + id,
		DatabaseDialect: dialect,
	})
	if err == nil {
		_, err = op.Wait(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("creating a database: %w", err), admin.Close())
	}
	return &Database{Name: srv.instance + "/databases/" + id, Dialect: dialect, Admin: admin, server: srv}, nil
}

// ClientOptions returns the options that send a client to the database's server.
// They are needed only if SPANNER_EMULATOR_HOST has changed since it was made.
func (db *Database) ClientOptions() []option.ClientOption { return db.server.options() }

// Addr returns the emulator's host and port, or "" on the real service.
func (db *Database) Addr() string { return db.server.addr }

func (db *Database) newClient(ctx context.Context) (*spanner.Client, error) {
	return spanner.NewClientWithConfig(ctx, db.Name, spanner.ClientConfig{DisableNativeMetrics: true}, db.ClientOptions()...)
}

// UpdateDDL changes the schema, and waits until that is done.
func (db *Database) UpdateDDL(ctx context.Context, ddl ...string) error {
	if len(ddl) == 0 {
		return nil
	}
	op, err := db.Admin.UpdateDatabaseDdl(ctx, &databasepb.UpdateDatabaseDdlRequest{Database: db.Name, Statements: ddl})
	if err == nil {
		err = op.Wait(ctx)
	}
	if err != nil {
		return fmt.Errorf("spanneremu: changing the schema: %w", err)
	}
	return nil
}

// Close drops the database and closes its clients.
func (db *Database) Close() error {
	if db.Client != nil {
		db.Client.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), dropTimeout)
	defer cancel()
	err := db.Admin.DropDatabase(ctx, &databasepb.DropDatabaseRequest{Database: db.Name})
	if err = errors.Join(err, db.Admin.Close()); err != nil {
		return fmt.Errorf("spanneremu: dropping %s: %w", db.Name, err)
	}
	return nil
}
