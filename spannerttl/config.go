package spannerttl

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/spanner"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

// A Table says how the rows written to one table get their expiry.
type Table struct {
	// Column is the TIMESTAMP column that the table's row deletion policy names.
	// It may not be a key, generated or commit-timestamp column. Required.
	Column string
	// Policy picks the lifetime of a write that brings none. It may be nil where
	// the deletion policy's interval is the default, or every write brings one.
	Policy expiry.Policy
	// CustomerColumn, if set, holds the customer that Policy is asked about. A
	// write that names no customer, there or in its context, is then refused.
	CustomerColumn string
	// Sidecar is an optional TIMESTAMP column for the real write time. It is
	// filled whenever a row is stamped, unless the write gives it.
	Sidecar string
	// AllowMissingPolicy stamps and hides rows before deletion is switched on.
	// Column then holds the expiry itself, so only a 0 DAY policy may follow.
	AllowMissingPolicy bool
	// NoReclaim keeps blind writes blind: they do not look for expired rows in
	// their way, so an insert may meet one and an upsert may bring one back.
	NoReclaim bool
}

// A Config says which tables are stamped, and how. The zero value stamps none,
// and hides every row that a deletion policy has yet to collect.
type Config struct {
	// Tables is keyed by table name: "Sessions", or "sales.Orders" in a named
	// schema. A table that it omits is never stamped, but its deletion policy is
	// enforced exactly.
	Tables map[string]Table
	// Client configures the Spanner client that [NewClient] makes.
	Client spanner.ClientConfig
	// Dialect is nil for GoogleSQL, and postgres.Dialect for PostgreSQL.
	Dialect sqlfilter.Dialect
	// Now replaces the clock, for tests. The default follows Spanner's own, so
	// that a wrong local clock deletes nothing.
	Now func() time.Time
	// SchemaRefresh is how often the schema is read again. Zero means a minute.
	SchemaRefresh time.Duration

	// The providers default to the global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// CustomerAttribute labels the metrics of writes with their customer. Mind
	// the cardinality.
	CustomerAttribute bool
}

// Validate reports every mistake in c that shows without the schema.
// [NewClient] calls it, and then checks c against the database.
func (c Config) Validate() error {
	var errs []error
	if c.SchemaRefresh < 0 {
		errs = append(errs, errors.New("spannerttl: SchemaRefresh is negative"))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Tables)) {
		if err := c.Tables[name].validate(name); err != nil {
			errs = append(errs, fmt.Errorf("spannerttl: table %q: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func (t Table) validate(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case t.Column == "":
		return errors.New("set Column to the TIMESTAMP column of the row deletion policy")
	case strings.EqualFold(t.Column, t.Sidecar):
		return errors.New("set Column and Sidecar apart; the write time needs a column of its own")
	case strings.EqualFold(t.Column, t.CustomerColumn), t.Sidecar != "" && strings.EqualFold(t.Sidecar, t.CustomerColumn):
		return errors.New("CustomerColumn names a column that holds a timestamp")
	}
	return nil
}

func (c Config) setups() map[string]spannerschema.Setup {
	setups := make(map[string]spannerschema.Setup, len(c.Tables))
	for name, t := range c.Tables {
		setups[name] = spannerschema.Setup{
			Column: t.Column, CustomerColumn: t.CustomerColumn, Sidecar: t.Sidecar,
			AllowMissingPolicy: t.AllowMissingPolicy, NoReclaim: t.NoReclaim,
		}
	}
	return setups
}
