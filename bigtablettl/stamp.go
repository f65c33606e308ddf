package bigtablettl

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btrow"
)

// maxAhead is how far in the future a write time may be.
const maxAhead = time.Hour

// A stamper chooses where the cells of one call are stored, row after row.
type stamper struct {
	*call
	key string

	customer      string
	knowsCustomer bool
	// last is the latest answer. Cells of one call mostly get the same one.
	last struct {
		family   *family
		ts       bigtable.Timestamp
		customer string
		choice   expiry.Choice
		stamp    btrow.Stamp
		counted  bool // telemetry has it for this row
	}
}

// startRow turns to another row.
func (s *stamper) startRow(key string) {
	s.key, s.customer, s.knowsCustomer, s.last.counted = key, "", false, false
}

// stamp decides the timestamp of a cell that the caller gave ts: a write time,
// ServerTime, or a result of [Expires].
func (s *stamper) stamp(ctx context.Context, f *family, qualifier string, ts bigtable.Timestamp) (*btrow.Stamp, error) {
	last := &s.last
	if f != last.family || ts != last.ts || !f.anyColumn || s.whose() != last.customer {
		if err := s.decide(ctx, f, qualifier, ts); err != nil {
			return nil, err
		}
	}
	if !last.counted {
		last.counted = true
		s.telemetry.Write(ctx, s.name, s.whose(), last.choice, s.now)
	}
	return &last.stamp, nil
}

// decide asks the policy, and puts the answer in s.last.
func (s *stamper) decide(ctx context.Context, f *family, qualifier string, ts bigtable.Timestamp) error {
	written, own, err := s.writeTime(ts)
	if err != nil {
		return err
	}
	choice, err := s.choose(ctx, f, qualifier, own)
	if err != nil {
		return err
	}
	last := &s.last
	same := f == last.family && choice == last.choice
	if !same || ts != last.ts {
		_, absolute := choice.Lifetime.Time()
		stamp := btrow.Stamp{Written: written, ByCaller: choice.Source.ByCaller(), Absolute: absolute, Keep: choice.Keep}
		if stamp.Stored, err = s.stored(f, choice, btformat.Time(written), written); err != nil {
			if !choice.Keep {
				return err
			}
			stamp.NoFallback = f.refuse(err)
		}
		last.family, last.ts, last.choice, last.stamp, last.counted = f, ts, choice, stamp, last.counted && same
	}
	last.customer = s.whose()
	return nil
}

func (s *stamper) writeTime(ts bigtable.Timestamp) (bigtable.Timestamp, expiry.Lifetime, error) {
	now := btformat.Stamp(s.now)
	own, isLifetime := lifetimeIn(ts)
	switch {
	case isLifetime, ts == bigtable.ServerTime:
		return now, own, nil
	case ts < 0:
		return 0, own, fmt.Errorf("%w: the timestamp is negative, as bigtable.Time makes of a time before 1970 or after 2262; give the write time, and an expiry with bigtablettl.Expires", expiry.ErrUnsupported)
	case ts-now > bigtable.Timestamp(maxAhead.Microseconds()):
		return 0, own, fmt.Errorf("%w: the timestamp is over an hour ahead; give the write time in microseconds, not an expiry or a stored time, and an expiry with bigtablettl.Expires", expiry.ErrUnsupported)
	}
	return ts, own, nil
}

func (s *stamper) choose(ctx context.Context, f *family, qualifier string, own expiry.Lifetime) (expiry.Choice, error) {
	if s.name == "" && s.scope.NamesTables {
		return expiry.Choice{}, fmt.Errorf("%w: the context has a lifetime for named tables, and this table's name is not known; set Config.Table", expiry.ErrNoLifetime)
	}
	return f.lifetimes.Choose(ctx, s.scope, expiry.Target{Table: s.name, Family: f.Name, Column: qualifier, Customer: s.whose()}, own)
}

// whose returns the row's customer.
func (s *stamper) whose() string {
	if !s.knowsCustomer {
		if s.knowsCustomer = true; s.Table.customer != nil {
			s.customer = s.Table.customer(s.key)
		}
		if s.customer == "" {
			s.customer = s.scope.Customer
		}
	}
	return s.customer
}

// stored returns the timestamp for a cell whose lifetime counts from the given time.
func (c *call) stored(f *family, choice expiry.Choice, from time.Time, written bigtable.Timestamp) (bigtable.Timestamp, error) {
	expires, err := choice.Expiry(from, c.now)
	if err != nil {
		return 0, err
	}
	switch stored := f.Stored(expires, written); {
	case stored < btformat.EndOfMarkers:
		return 0, errBeforeEpoch
	case stored < f.FirstLive(c.now):
		return 0, errWithinMillisecond
	default:
		return stored, nil
	}
}

var (
	errBeforeEpoch       = fmt.Errorf("%w: the expiry less the family's max age is before 1970; lower the max age, or use the ExpiryTimestamp strategy", expiry.ErrUnsupported)
	errWithinMillisecond = fmt.Errorf("%w: it expires within the present millisecond; give a longer lifetime", expiry.ErrAlreadyExpired)
)
