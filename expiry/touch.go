package expiry

import "time"

// A TouchOption makes a Touch decline some changes. A Touch that declines
// writes nothing and returns nil. With several options, all must agree.
type TouchOption struct {
	extendOnly, shortenOnly bool
	remainingBelow          Lifetime
}

// ExtendOnly declines a change that would make the data expire sooner.
func ExtendOnly() TouchOption { return TouchOption{extendOnly: true} }

// ShortenOnly declines a change that would make the data expire later.
func ShortenOnly() TouchOption { return TouchOption{shortenOnly: true} }

// IfRemainingBelow declines while the data has d or more left to live. It gives
// an idle timeout without a write for each read.
func IfRemainingBelow(d time.Duration) TouchOption { return TouchOption{remainingBelow: After(d)} }

// ShouldTouch reports whether a Touch at now moves an expiry from current to
// next. The zero time means never. It is false when the two are equal.
func ShouldTouch(now, current, next time.Time, opts ...TouchOption) bool {
	order := Compare(next, current)
	for _, o := range opts {
		if o.extendOnly && order < 0 || o.shortenOnly && order > 0 {
			return false
		}
		if limit, ok := o.remainingBelow.Expiry(now); ok && Compare(current, limit) >= 0 {
			return false
		}
	}
	return order != 0
}

// Compare orders two expiries as [time.Time.Compare] does, except that the zero
// time, which means never, is later than any other.
func Compare(a, b time.Time) int {
	switch {
	case a.IsZero() == b.IsZero():
		return a.Compare(b)
	case a.IsZero():
		return 1
	default:
		return -1
	}
}
