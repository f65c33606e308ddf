package spannerjobs

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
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

	oneAtATime atomic.Bool // see transaction
	turn       sync.RWMutex
}

// Open connects to a database, named projects/P/instances/I/databases/D. Give it
// the whole configuration, since a hold in one table protects rows of others.
// Jobs find the dialect themselves, and ignore cfg.Dialect.
func Open(ctx context.Context, database string, cfg spannerttl.Config, opts ...option.ClientOption) (*Database, error) {
	if err := cfg.Validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", jobs.ErrInvalid, err)
	}
	client, err := spanner.NewClientWithConfig(context.WithoutCancel(ctx), database, cfg.Client, opts...)
	if err != nil {
		return nil, err
	}
	db := &Database{client: client, cfg: cfg, opts: opts, setups: map[string]spannerschema.Setup{}}
	for name, t := range cfg.Tables {
		db.setups[name] = spannerschema.Setup{Column: t.Column, CustomerColumn: t.CustomerColumn, Sidecar: t.Sidecar, AllowMissingPolicy: t.AllowMissingPolicy}
	}
	if _, err := db.serverTime(ctx); err != nil { // fail here, and not in the first job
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
	for configured := range db.cfg.Tables {
		if strings.EqualFold(configured, name) {
			return &Jobs{db: db, name: configured}, nil
		}
	}
	return nil, fmt.Errorf("%w: table %q is not in the configuration", jobs.ErrInvalid, name)
}

func (db *Database) serverTime(ctx context.Context) (now time.Time, err error) {
	err = db.client.Single().Query(ctx, spanner.NewStatement("SELECT CURRENT_TIMESTAMP")).
		Do(func(r *spanner.Row) error { return r.Column(0, &now) })
	return now, err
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

// transaction runs work, which uses a transaction of more than one call. The
// emulator ends such a transaction when its client begins another; once it has
// said so, they take turns.
func (db *Database) transaction(work func() error) error {
	if !db.oneAtATime.Load() {
		db.turn.RLock()
		err := work()
		db.turn.RUnlock()
		if err == nil || !strings.Contains(spanner.ErrDesc(err), "invalidated by a later transaction") {
			return err
		}
		db.oneAtATime.Store(true)
	}
	db.turn.Lock()
	defer db.turn.Unlock()
	return work()
}
