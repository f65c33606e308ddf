// Package refusal makes the errors with which the wrappers decline a call. Each
// matches a sentinel of package expiry and carries a gRPC code that neither
// client retries or takes as a cue to change protocol.
package refusal

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/expiry"
)

var kinds = [...]struct {
	sentinel error
	code     codes.Code
	reason   string
}{
	// First, because it may wrap a policy's error, which could match any other.
	{expiry.ErrNoLifetime, codes.FailedPrecondition, "no_lifetime"},
	{expiry.ErrAlreadyExpired, codes.InvalidArgument, "already_expired"},
	{expiry.ErrNotFound, codes.NotFound, "not_found"},
	{expiry.ErrSchemaMismatch, codes.FailedPrecondition, "schema_mismatch"},
	{expiry.ErrUnsupported, codes.FailedPrecondition, "unsupported"},
}

type refusal struct {
	err    error
	code   codes.Code
	reason string
}

func (r *refusal) Error() string              { return "cloudttl: " + r.err.Error() }
func (r *refusal) Unwrap() error              { return r.err }
func (r *refusal) GRPCStatus() *status.Status { return status.New(r.code, r.Error()) }

// Errorf is fmt.Errorf for refusals. It must wrap, with %w, a sentinel of
// package expiry or an error that matches one. Name the place, the cause and the
// way out, and never a key or a value: the clients put errors on their spans.
func Errorf(format string, args ...any) error {
	r := &refusal{err: fmt.Errorf(format, args...), code: codes.FailedPrecondition, reason: "other"}
	for _, k := range kinds {
		if errors.Is(r.err, k.sentinel) {
			r.code, r.reason = k.code, k.reason
			break
		}
	}
	return r
}

// Reason names the kind of a refusal, such as "no_lifetime", for telemetry. It
// returns "" for nil and for errors that are not refusals.
func Reason(err error) string {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.reason
	}
	return ""
}
