package judge

import (
	"context"
	"fmt"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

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
	if target.Customer == "" && (rule.NeedsCustomer || byCustomer(rule.Policy)) {
		today.Nameless = true
		return today, nil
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

// byCustomer reports whether a policy is known to tell customers apart.
func byCustomer(policy expiry.Policy) bool {
	switch p := policy.(type) {
	case expiry.PerCustomer:
		return len(p.Customers) > 0
	case *expiry.PerCustomer:
		return byCustomer(*p)
	case interface{ Snapshot() expiry.PerCustomer }: // a watched file's
		return len(p.Snapshot().Customers) > 0
	case *expiry.Cache:
		return true
	}
	return false
}

// Protected reports whether the item is held, or may be.
func (t Today) Protected() bool { return t.Policy.IsHold() || t.Nameless }

// Spared reports whether purge must keep an expired item, and if so counts it.
func (t Today) Spared(p *jobs.Purged) bool {
	switch {
	case t.Policy.IsHold():
		p.Held++
	case t.Nameless:
		p.Nameless++
	}
	return t.Protected()
}
