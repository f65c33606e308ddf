package jobs

import (
	"context"
	"fmt"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
)

// An Item is a stored cell or row, as a job judges it.
type Item struct {
	expiry.Info
	Today
	Bytes int64
	// Precision is what the database truncates an expiry to. Zero is exact.
	Precision time.Duration
	// Unstamped is set where the item bears no mark of the wrapper.
	Unstamped bool
	// Ambiguous is set where the stored timestamp may or may not be the write
	// time. Written is then zero.
	Ambiguous bool
	// ByCaller is set where it is recorded that the caller chose the lifetime.
	ByCaller bool
}

// Today is what the configuration now says about an item.
type Today struct {
	// Policy is the policy's lifetime, else the shift's, else unset.
	Policy expiry.Lifetime
	Shift  expiry.Shift
	// Nameless is set where the policy goes by customer and the item names none.
	// It may be anyone's, even held, so no job changes it.
	Nameless bool
}

// Ask puts a target to a rule's policy. A customer or lifetime in ctx plays no
// part: it would not be that of the stored data.
func Ask(ctx context.Context, rule expiry.Rule, target expiry.Target) (Today, error) {
	today := Today{Shift: rule.Shift}
	if target.Customer == "" {
		known, _ := rule.Policy.(expiry.PerCustomer)
		if today.Nameless = rule.NeedsCustomer || len(known.Customers) > 0; today.Nameless {
			return today, nil
		}
	}
	if rule.Policy != nil {
		var err error
		if today.Policy, err = rule.Policy.Lifetime(ctx, target); err != nil {
			return Today{}, fmt.Errorf("%w: the policy failed: %w", expiry.ErrNoLifetime, err)
		}
	}
	if today.Policy.IsZero() && rule.Shift > 0 {
		today.Policy = expiry.After(time.Duration(rule.Shift))
	}
	return today, nil
}

// expiryUnder returns the item's expiry under l, or false if that is not known.
func (it *Item) expiryUnder(l expiry.Lifetime) (time.Time, bool) {
	if l.IsNever() {
		return time.Time{}, true
	}
	if _, relative := l.Duration(); relative && it.Written.IsZero() {
		return time.Time{}, false
	}
	expires, ok := l.Expiry(it.Written)
	return expiry.Shift(0).Expiry(expires.Truncate(it.Precision)), ok
}
