package bigtablettl

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/bigtable"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/readfilter"
)

// A Strategy is how a family's timestamps stand for expiries.
type Strategy int

const (
	// ExpiryTimestamp stores the expiry itself, in a family whose max age is one
	// second. It suits a new family. A cell that a bare client writes there is
	// collected at once.
	ExpiryTimestamp Strategy = iota + 1
	// Offset stores the expiry less the family's max age. A cell with its real
	// timestamp lives for the max age, so it suits a family that has data.
	Offset
)

// Versions is what a column holds.
type Versions int

const (
	// KeepLatest holds the last write applied, whatever its timestamp. Each
	// write deletes the column first, in the same atomic mutation.
	KeepLatest = Versions(btformat.KeepLatest)
	// KeepAll holds one version for each write time, each until its own expiry,
	// as the bare client would. Each call that writes also reads.
	KeepAll = Versions(btformat.KeepAll)
	// KeepPerExpiry holds one version for each expiry instant. Without a sidecar
	// it is Google's recipe exactly, and the latest expiry comes first.
	KeepPerExpiry = Versions(btformat.KeepPerExpiry)
)

// An Aggregate is how an aggregate family combines 64-bit integers.
type Aggregate int

// The kinds of aggregate family.
const (
	Sum Aggregate = iota + 1
	Min
	Max
	UniqueCount // HyperLogLog++
)

// A Family configures one column family.
type Family struct {
	Strategy Strategy      // required
	MaxAge   time.Duration // Offset only: the family's max age, and the default lifetime
	Versions Versions      // required: any guess could lose data
	Policy   expiry.Policy // may be nil
	// Sidecar records each cell's write time in a second cell, so that reads and
	// timestamp filters speak real time. KeepAll always does. Once on, leave it on.
	Sidecar bool
	// Aggregate makes [Provision] create an aggregate family. [Open] finds out
	// for itself. It needs KeepPerExpiry and no sidecar.
	Aggregate Aggregate
}

// A Config configures one table.
type Config struct {
	Families map[string]Family
	// Customer names a row's customer. If it is set and returns "", the context
	// must name one, or the write is refused.
	Customer func(rowKey string) string
	// SingleCluster is the same table, unwrapped, from a client whose app profile
	// allows single-row transactions. Set it where the main client uses
	// multi-cluster routing: conditional writes, increments, Keep and Touch go there.
	SingleCluster bigtable.TableAPI
	// Table is the name that policies and [expiry.WithLifetime] know the table by.
	// Only [Wrap] uses it, for a table that is not the client's and does not hold one.
	Table string
	// SchemaRefresh is how long [Open] trusts the GC rules. Zero is a minute.
	SchemaRefresh time.Duration
	// Now is the clock. Nil is [time.Now], which must agree with other clients'.
	Now func() time.Time

	TracerProvider trace.TracerProvider // nil: the global one
	MeterProvider  metric.MeterProvider // nil: the global one
	// CustomerAttribute adds the customer to the metrics of writes.
	CustomerAttribute bool
}

// Validate reports all that is wrong with c, short of what needs the table.
// The error matches [expiry.ErrUnsupported].
func (c Config) Validate() error {
	var errs []error
	rules := map[string]readfilter.Rule{}
	for _, name := range slices.Sorted(maps.Keys(c.Families)) {
		if problem := c.Families[name].problem(); problem != "" {
			errs = append(errs, fmt.Errorf("family %q: %s", name, problem))
		}
		rules[name] = readfilter.Rule{}
	}
	if c.SchemaRefresh < 0 {
		errs = append(errs, errors.New("SchemaRefresh is negative; leave it zero for the default"))
	}
	if len(errs) > 0 {
		return refusal.Errorf("%w: %w", expiry.ErrUnsupported, errors.Join(errs...))
	}
	_, err := readfilter.Compile(rules) // checks the names and their number
	return err
}

func (f Family) problem() string {
	fixed, _ := f.Policy.(expiry.Lifetime)
	lifetime, relative := fixed.Duration()
	switch {
	case f.Strategy != ExpiryTimestamp && f.Strategy != Offset:
		return "set Strategy: Offset for a family that has data, or ExpiryTimestamp for a new one"
	case f.Versions != KeepLatest && f.Versions != KeepAll && f.Versions != KeepPerExpiry:
		return "set Versions: KeepLatest for one value a column, KeepAll for history, or KeepPerExpiry"
	case f.Strategy == ExpiryTimestamp && f.MaxAge != 0:
		return "MaxAge is for the Offset strategy; give a default lifetime as Policy: expiry.After(d)"
	case f.Strategy == Offset && (f.MaxAge <= 0 || f.MaxAge%time.Millisecond != 0):
		return "the Offset strategy needs MaxAge: the family's max age, in whole milliseconds"
	case relative && lifetime < time.Millisecond:
		return "its Policy expires every write at once; give a lifetime of a millisecond or more, such as expiry.After(time.Hour)"
	case f.Aggregate < 0 || f.Aggregate > UniqueCount:
		return "Aggregate must be Sum, Min, Max or UniqueCount"
	case f.Aggregate != 0 && (f.Versions != KeepPerExpiry || f.Sidecar):
		return "an aggregate family needs KeepPerExpiry and no sidecar"
	}
	return ""
}

func (f Family) format(name string) *btformat.Family {
	return btformat.Managed(name, f.MaxAge, btformat.Versions(f.Versions), f.Sidecar, f.Aggregate != 0)
}
