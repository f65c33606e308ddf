// Package emulatortest helps to test code that expires data, without waiting
// and without a cloud account.
//
// Give [Clock.Now] to a wrapper's Config and move the clock to make data expire.
// The subpackages bigtableemu and spanneremu give a test its own table or
// database, with a collector that runs on demand by the same clock.
package emulatortest

import (
	"sync/atomic"
	"time"
)

// A Clock stands still until it is moved. It is safe for concurrent use.
type Clock struct{ now atomic.Pointer[time.Time] }

// NewClock returns a clock that reads start.
func NewClock(start time.Time) *Clock {
	c := new(Clock)
	c.Set(start)
	return c
}

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return *c.now.Load() }

// Set moves the clock to t, forward or back.
func (c *Clock) Set(t time.Time) {
	t = t.Round(0).UTC()
	c.now.Store(&t)
}

// Advance moves the clock by d and returns the new time.
func (c *Clock) Advance(d time.Duration) time.Time {
	for {
		old := c.now.Load()
		if t := old.Add(d); c.now.CompareAndSwap(old, &t) {
			return t
		}
	}
}
