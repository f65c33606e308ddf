package expiry

import "time"

// Health says how current a policy is that follows an outside source.
type Health struct {
	// Source names what is followed, such as a file's path.
	Source string
	// Age is how long the source may have differed from the lifetimes in use.
	Age time.Duration
	// Failures counts the reloads that have failed since the last good one.
	Failures int64
}

// A HealthReporter is a [Policy] that follows an outside source. The wrappers
// publish the health of each such policy in their Config as metrics.
type HealthReporter interface {
	Health() Health
}
