package jobrun

import (
	"fmt"

	"github.com/cloudttl/cloudttl/jobs"
)

// CheckShards returns an error that matches [jobs.ErrInvalid] unless a table can
// be cut into n shards.
func CheckShards(n int) error {
	if n < 1 || n > jobs.MaxShards {
		return fmt.Errorf("%w: %d shards; want 1 to %d", jobs.ErrInvalid, n, jobs.MaxShards)
	}
	return nil
}

// CheckOptions is [jobs.Options.Validate] for a table whose data does or does not
// name its customer.
func CheckOptions(o jobs.Options, table string, namesCustomer bool) error {
	if o.Customer != "" && !namesCustomer {
		return fmt.Errorf("%w: table %s has no customer source or column, so no row is known to be one customer's", jobs.ErrInvalid, table)
	}
	return o.Validate()
}

// Left returns the error of a run that finished its scan but left n items undone,
// or nil if n is 0. why ends the sentence, and may wrap a cause.
func Left(run jobs.Run, n int64, why error) error {
	if n == 0 {
		return nil
	}
	return fmt.Errorf("%s of %s %w: %d of its %ss %w", run.Job, run.Table, jobs.ErrPartial, n, run.Unit, why)
}
