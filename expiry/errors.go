package expiry

import "errors"

// The wrappers' refusals match one of these with [errors.Is], and carry a gRPC
// status code that the clients do not retry. A refused write writes nothing.
var (
	// ErrAlreadyExpired refuses a write that would be born expired (InvalidArgument).
	ErrAlreadyExpired = errors.New("already expired")
	// ErrNoLifetime refuses a write whose lifetime is not known (FailedPrecondition).
	ErrNoLifetime = errors.New("no lifetime")
	// ErrNotFound reports that the data is absent or expired (NotFound).
	ErrNotFound = errors.New("not found")
	// ErrSchemaMismatch reports that the schema and the configuration disagree (FailedPrecondition).
	ErrSchemaMismatch = errors.New("schema mismatch")
	// ErrUnsupported refuses what could show expired data or lose live data (FailedPrecondition).
	ErrUnsupported = errors.New("unsupported")
)
