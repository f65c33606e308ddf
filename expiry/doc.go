// Package expiry says how long data lives. Both database wrappers take their
// lifetimes, policies and errors from here.
//
// # Naming a lifetime
//
// A [Lifetime] is [After] a duration, [At] an instant, [Never], [Hold] or
// [Keep]. A [Policy] picks one for each write; [PerCustomer] is the common
// case, and a Lifetime is itself a Policy that always gives the same answer.
// A [Cache] makes a Policy of a slow lookup, such as a table of contracts.
// [WithLifetime] sets one for the writes made with a context.
//
// # Which lifetime wins
//
// A write takes the first of:
//
//  1. the policy's [Hold];
//  2. the cell's or row's own lifetime;
//  3. the context's;
//  4. the policy's;
//  5. the [Shift], where it is not zero.
//
// With none, the write is refused with [ErrNoLifetime]. [Rule.Choose] is that
// list in code.
//
// # What is stored
//
// Both databases collect data whose timestamp is older than a fixed age, the
// [Shift]. So the wrappers store
//
//	timestamp = expiry - shift
//
// and from the instant now >= expiry they answer as if the data were deleted.
package expiry
