package expiry

import (
	"context"
	"fmt"
	"time"
)

// A Source is where a write's lifetime came from.
type Source uint8

// The sources, strongest first.
const (
	FromHold Source = iota + 1
	FromData
	FromContext
	FromPolicy
	FromShift
)

// String returns "hold", "data", "context", "policy", "shift" or "none".
func (s Source) String() string {
	if s > FromShift {
		s = 0
	}
	return [...]string{"none", "hold", "data", "context", "policy", "shift"}[s]
}

// ByCaller reports whether the caller chose the lifetime, not the configuration.
func (s Source) ByCaller() bool { return s == FromData || s == FromContext }

// A Rule is how one family or table is configured to choose lifetimes.
type Rule struct {
	Policy Policy // may be nil
	Shift  Shift
	// NeedsCustomer is set where a customer source is configured. A write that
	// names nobody is then refused: it could belong to a customer under hold.
	NeedsCustomer bool
}

// A Choice is the lifetime that a write takes.
type Choice struct {
	// Lifetime is After, At, Never or Hold. With Keep it is for data that has
	// no live expiry to keep, and it may be unset.
	Lifetime Lifetime
	Source   Source
	Keep     bool // live data keeps its expiry
}

// Choose picks the lifetime of one write, in the order that the package doc
// gives. own is the cell's or row's own lifetime, if it has one. The scope's
// customer stands in where t names none. Errors match [ErrNoLifetime].
func (r Rule) Choose(ctx context.Context, scope Scope, t Target, own Lifetime) (Choice, error) {
	if t.Customer == "" {
		t.Customer = scope.Customer
	}
	if t.Customer == "" && r.NeedsCustomer {
		return Choice{}, errNoCustomer
	}
	var fromPolicy Lifetime
	if r.Policy != nil {
		var err error
		if fromPolicy, err = r.Policy.Lifetime(ctx, t); err != nil {
			return Choice{}, fmt.Errorf("%w: the policy failed: %w", ErrNoLifetime, err)
		}
	}
	if fromPolicy.IsHold() {
		return Choice{Lifetime: fromPolicy, Source: FromHold}, nil
	}
	var c Choice
	switch {
	case c.offer(&own, FromData), c.offer(&scope.Lifetime, FromContext), c.offer(&fromPolicy, FromPolicy):
	case r.Shift > 0:
		c.Lifetime, c.Source = After(time.Duration(r.Shift)), FromShift
	case !c.Keep:
		return Choice{}, errNothingChosen
	}
	return c, nil
}

// offer reports whether l settles the choice.
func (c *Choice) offer(l *Lifetime, from Source) bool {
	switch l.kind {
	case unset:
		return false
	case keep:
		c.Keep = true
		return false
	default:
		c.Lifetime, c.Source = *l, from
		return true
	}
}

// Expiry returns when data written at the given time expires, or the zero time
// for never. The error matches [ErrAlreadyExpired] if that is not after now,
// and [ErrNoLifetime] if c is a Keep with nothing to fall back on.
func (c Choice) Expiry(written, now time.Time) (time.Time, error) {
	if c.Lifetime.IsNever() {
		return time.Time{}, nil
	}
	expires, ok := c.Lifetime.Expiry(written)
	switch {
	case !ok:
		return time.Time{}, errNothingToKeep
	case !expires.After(now):
		return time.Time{}, fmt.Errorf("%w: written at %s with lifetime %s, it expires at or before now (%s); check the timestamp's unit, or give a longer lifetime",
			ErrAlreadyExpired, written.UTC().Format(time.RFC3339Nano), c.Lifetime, now.UTC().Format(time.RFC3339Nano))
	case isNever(expires):
		return time.Time{}, nil
	}
	return expires, nil
}

var (
	errNoCustomer    = fmt.Errorf("%w: the data names no customer; name one in it, or use expiry.WithCustomer", ErrNoLifetime)
	errNothingChosen = fmt.Errorf("%w: set a Policy that covers this write, or use expiry.WithLifetime", ErrNoLifetime)
	errNothingToKeep = fmt.Errorf("%w: Keep found no live data; set a Policy for that case", ErrNoLifetime)
)
