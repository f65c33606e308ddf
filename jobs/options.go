package jobs

import (
	"fmt"
	"time"
)

// DefaultWorkers stands in for an [Options.Workers] of zero.
const DefaultWorkers = 32

// Options are those of every job that scans. The zero value is a dry run over
// the whole table.
type Options struct {
	// Execute makes the changes. Without it a job only counts them.
	Execute bool
	// Customer, if set, limits the job to that customer's data.
	Customer string
	// KeyPrefix, on Bigtable, limits the job to the row keys that start with it.
	// Where keys start with the customer, it spares reading everyone else's.
	KeyPrefix Key
	// Workers bounds the scans in flight, and likewise the writes.
	Workers int
	// Rate bounds the rows that this process takes a second. Zero is no bound.
	Rate float64
	// Checkpoint names a file in which the job keeps its place. It resumes from
	// the file if there is one, and removes it on finishing. A file left by
	// another job, table, shard, policy hash or mode is [ErrInvalid].
	Checkpoint string
	// Shard, if set, limits the job to a share of the rows.
	Shard Shard
	// PolicyHash names the policy in results and checkpoints.
	PolicyHash string
	// Progress, if set, is called a few times a second and at the end, one call
	// at a time.
	Progress func(Progress)
}

// Validate returns an error that matches [ErrInvalid] if o makes no sense.
func (o Options) Validate() error {
	switch {
	case o.Workers < 0:
		return fmt.Errorf("%w: workers is %d; want 1 or more, or 0 for the default", ErrInvalid, o.Workers)
	case !(o.Rate >= 0):
		return fmt.Errorf("%w: rate is %v; want rows a second, or 0 for no limit", ErrInvalid, o.Rate)
	}
	return o.Shard.validate()
}

// Progress is how far a job has come, earlier runs from its checkpoint included.
type Progress struct {
	Rows     int64
	Fraction float64 // from 0 to 1: an estimate, by the database's partitions
}

// RetimeOptions are [Options] and the permissions that retime needs.
type RetimeOptions struct {
	Options
	// Shorten allows an earlier expiry. Releasing a hold, and giving an expiry to
	// data that has none, need it too.
	Shorten bool
	// Revive allows expired data that is still stored to become live again.
	Revive bool
	// Unshift, for a rollback, moves data back to its write time in place of
	// applying the policy. The database's own age limit then decides its expiry.
	Unshift bool

	// AssumeUnshifted, on Bigtable, vouches that nothing was written through the
	// wrapper before the sidecar was switched on. A cell with no sidecar in an
	// Offset family then counts as written at its timestamp.
	AssumeUnshifted bool
	// WrittenColumn, on Spanner, names a TIMESTAMP column that holds the write
	// time of rows with none in the sidecar.
	WrittenColumn string
	// AssumeWritten, on Spanner, is the write time of unstamped rows that have no other.
	AssumeWritten time.Time
}

// ApplyOptions are those of apply. It scans to see what a change exposes, and
// must see everything, so Customer, KeyPrefix and Shard are [ErrInvalid].
type ApplyOptions struct {
	Options
	// Planned, if set, is given the plan before any change is made.
	Planned func(Plan)
	// AssumeExpiries, on Spanner, vouches that the configured column holds each
	// row's expiry, so deletion may be switched on even for rows that today's policy
	// would keep longer. Held rows still refuse it.
	AssumeExpiries bool
}

// Validate returns an error that matches [ErrInvalid] if o makes no sense.
func (o ApplyOptions) Validate() error {
	if o.Customer != "" || o.KeyPrefix != "" || o.Shard.Count > 1 {
		return fmt.Errorf("%w: a schema change affects all data, so apply takes no customer, prefix or shard", ErrInvalid)
	}
	return o.Options.Validate()
}

// InspectOptions are those of inspect.
type InspectOptions struct {
	Values bool // include the stored values
}
