package bigtablettl

import (
	"context"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btformat"
)

// A lifetime travels as -(lifetimeBase + amount*lifetimeKinds + kind)
// milliseconds. That is below any overflowed bigtable.Time, and survives the
// truncation in Mutation.Set.
const (
	lifetimeBase = 9_300_000_000_001
	lastInstant  = 253_402_300_799_999 // of the year 9999, in Unix milliseconds
)

const (
	isUnset = iota
	isAfter
	isAt
	isNever
	isKeep
	lifetimeKinds
)

// Expires gives one cell its own lifetime, in place of a timestamp. The cell's
// write time is the time of the call:
//
//	mut.Set("f", "c", bigtablettl.Expires(expiry.After(time.Hour)), value)
//
// The lifetime is rounded down to milliseconds. The result is a negative number
// that a bare table rejects, as does a family that is not configured.
func Expires(l expiry.Lifetime) bigtable.Timestamp {
	var kind, amount int64
	if d, ok := l.Duration(); ok {
		kind, amount = isAfter, d.Milliseconds()
	} else if t, ok := l.Time(); ok {
		kind, amount = isAt, lastInstant
		if t.Before(time.UnixMilli(lastInstant)) {
			amount = max(t.Unix(), -1)*1000 + int64(t.Nanosecond())/1e6
		}
	} else if l.IsNever() {
		kind = isNever
	} else if l.IsKeep() {
		kind = isKeep
	}
	return -bigtable.Timestamp(lifetimeBase+max(amount, 0)*lifetimeKinds+kind) * btformat.Millisecond
}

// lifetimeIn is the inverse of [Expires].
func lifetimeIn(ts bigtable.Timestamp) (expiry.Lifetime, bool) {
	code := -int64(ts/btformat.Millisecond) - lifetimeBase
	if code < 0 || ts%btformat.Millisecond != 0 {
		return expiry.Lifetime{}, false
	}
	switch amount := code / lifetimeKinds; code % lifetimeKinds {
	case isAfter:
		d := time.Duration(amount) * time.Millisecond
		return expiry.After(d), d.Milliseconds() == amount
	case isAt:
		return expiry.At(time.UnixMilli(amount)), amount <= lastInstant
	case isNever:
		return expiry.Never(), amount == 0
	case isKeep:
		return expiry.Keep(), amount == 0
	default:
		return expiry.Lifetime{}, amount == 0
	}
}

type storedTimeKey struct{}

// StoredTime makes timestamp filters, bounded deletes and results speak stored
// time, the expiry less the family's shift. Versions then come latest expiry
// first. The timestamp given to Set is the write time still.
func StoredTime(ctx context.Context) context.Context {
	return context.WithValue(ctx, storedTimeKey{}, true)
}

func speaksStoredTime(ctx context.Context) bool { return ctx.Value(storedTimeKey{}) != nil }
