package expiry

import "context"

var (
	_ Policy = PolicyFunc(nil)
	_ Policy = PerCustomer{}
)

// A Target is the data that a [Policy] is asked about. Family and Column are
// empty for a Spanner row. Customer is empty where nothing names one.
type Target struct{ Table, Family, Column, Customer string }

// A Policy picks the lifetime of the data that a write stores. It is asked on
// every write, even one that brings its own lifetime, because it may answer
// [Hold]. So it must be quick and safe for concurrent use. An error refuses
// the write; the zero Lifetime leaves the choice to the [Shift].
type Policy interface {
	Lifetime(context.Context, Target) (Lifetime, error)
}

// PolicyFunc makes a function a [Policy].
type PolicyFunc func(context.Context, Target) (Lifetime, error)

// Lifetime calls f.
func (f PolicyFunc) Lifetime(ctx context.Context, t Target) (Lifetime, error) { return f(ctx, t) }

// PerCustomer is a [Policy] with a lifetime for each customer. Do not change
// Customers while the policy is in use.
type PerCustomer struct {
	Default   Lifetime
	Customers map[string]Lifetime
}

// Lifetime returns the customer's lifetime where it is set, else the default.
func (p PerCustomer) Lifetime(_ context.Context, t Target) (Lifetime, error) {
	if l := p.Customers[t.Customer]; !l.IsZero() {
		return l, nil
	}
	return p.Default, nil
}
