package spannerjobs

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/api/option"

	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/spannerttl"
)

// priority keeps the jobs behind live traffic.
const priority = spannerpb.RequestOptions_PRIORITY_LOW

// A Database is a connection for jobs. It is safe for concurrent use.
type Database struct {
	client *spanner.Client // bare: a wrapped one would hide the rows that jobs are for
	cfg    spannerttl.Config
	opts   []option.ClientOption
	setups map[string]spannerschema.Setup

	// The emulator ends a transaction when its client begins another, so there they
	// take turns.
	emulated bool
	turn     sync.Mutex
}

// Open connects to a database, named projects/P/instances/I/databases/D. Give it
// the whole configuration, since a hold in one table protects rows of others.
// Jobs find the dialect themselves, and ignore cfg.Dialect.
func Open(ctx context.Context, database string, cfg spannerttl.Config, opts ...option.ClientOption) (*Database, error) {
	if err := cfg.Validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", jobs.ErrInvalid, err)
	}
	// The application's defaults, such as a limit or a weaker isolation, would hide
	// rows from a job or let it overwrite a rival.
	cfg.Client.ReadOptions, cfg.Client.TransactionOptions = spanner.ReadOptions{}, spanner.TransactionOptions{}
	cfg.Tables = maps.Clone(cfg.Tables)
	client, err := spanner.NewClientWithConfig(context.WithoutCancel(ctx), database, cfg.Client, opts...)
	if err != nil {
		return nil, err
	}
	db := &Database{client: client, cfg: cfg, opts: opts, setups: map[string]spannerschema.Setup{}, emulated: os.Getenv("SPANNER_EMULATOR_HOST") != ""}
	for name, t := range cfg.Tables {
		db.setups[name] = spannerschema.Setup{Column: t.Column, CustomerColumn: t.CustomerColumn, Sidecar: t.Sidecar, AllowMissingPolicy: t.AllowMissingPolicy}
	}
	if _, err := spannerschema.ServerTime(ctx, client); err != nil { // fail here, and not in the first job
		client.Close()
		return nil, err
	}
	return db, nil
}

// Close ends the connection.
func (db *Database) Close() { db.client.Close() }

// Jobs are the jobs over one table. Each reads the schema afresh.
type Jobs struct {
	db   *Database
	name string // as the configuration spells it
}

// Table returns the jobs over a table of the configuration.
func (db *Database) Table(name string) (*Jobs, error) {
	for _, configured := range slices.Sorted(maps.Keys(db.cfg.Tables)) {
		if strings.EqualFold(configured, name) {
			return &Jobs{db: db, name: configured}, nil
		}
	}
	return nil, fmt.Errorf("%w: table %q is not in the configuration", jobs.ErrInvalid, name)
}

// A clock tells the time by which a job judges.
type clock func() time.Time

// clockFrom returns a clock that runs on from a time that Spanner has just told,
// so that a wrong local clock deletes nothing. It trails by the network's delay.
func (db *Database) clockFrom(told time.Time) clock {
	if db.cfg.Now != nil {
		return db.cfg.Now
	}
	received := time.Now()
	return func() time.Time { return told.Add(time.Since(received)) }
}

// transaction runs work, which uses a transaction of more than one call.
func (db *Database) transaction(work func() error) error {
	if db.emulated {
		db.turn.Lock()
		defer db.turn.Unlock()
	}
	return work()
}
