package expiry

import (
	"context"
	"time"
)

var _ Policy = Lifetime{}

// A Lifetime says when data expires. The zero value means "not set".
// Lifetimes can be compared with ==.
type Lifetime struct {
	kind  kind
	after time.Duration
	at    time.Time
}

type kind uint8

const (
	unset kind = iota
	after
	at
	never
	hold
	keep
)

// After expires data d after its write time.
func After(d time.Duration) Lifetime { return Lifetime{kind: after, after: d} }

// At expires data at t. The zero time is long past, so it does not mean never:
// a write with it fails with [ErrAlreadyExpired].
func At(t time.Time) Lifetime { return Lifetime{kind: at, at: t.Round(0).UTC()} }

// Never keeps data until it is deleted.
func Never() Lifetime { return Lifetime{kind: never} }

// Hold is [Never] that nothing overrides: while a policy returns it, no write,
// Touch or job may choose less. From anywhere but a policy it is plain Never.
func Hold() Lifetime { return Lifetime{kind: hold} }

// Keep leaves the expiry of live data as it is. Where there is no live data,
// the next source of lifetimes decides, usually the policy.
func Keep() Lifetime { return Lifetime{kind: keep} }

// Lifetime returns l for every target, which makes l a [Policy].
func (l Lifetime) Lifetime(context.Context, Target) (Lifetime, error) { return l, nil }

// IsZero reports whether l is not set.
func (l Lifetime) IsZero() bool { return l.kind == unset }

// IsNever reports whether l is [Never] or [Hold].
func (l Lifetime) IsNever() bool { return l.kind == never || l.kind == hold }

// IsHold reports whether l is [Hold].
func (l Lifetime) IsHold() bool { return l.kind == hold }

// IsKeep reports whether l is [Keep].
func (l Lifetime) IsKeep() bool { return l.kind == keep }

// Duration returns the argument of [After], and false for other lifetimes.
func (l Lifetime) Duration() (time.Duration, bool) { return l.after, l.kind == after }

// Time returns the argument of [At], and false for other lifetimes.
func (l Lifetime) Time() (time.Time, bool) { return l.at, l.kind == at }

// Expiry returns when data written at the given time expires under l. It
// returns false where l names no instant: Never, Hold, Keep and the zero value.
func (l Lifetime) Expiry(written time.Time) (time.Time, bool) {
	if l.kind == after {
		return written.Add(l.after), true
	}
	return l.Time()
}

// String returns l as a policy file spells it, such as "2d", "1h30m" or
// "never". An instant is in RFC 3339 form.
func (l Lifetime) String() string {
	switch l.kind {
	case after:
		return formatDuration(l.after)
	case at:
		return l.at.Format(time.RFC3339Nano)
	case never:
		return "never"
	case hold:
		return "hold"
	case keep:
		return "keep"
	default:
		return "not set"
	}
}
