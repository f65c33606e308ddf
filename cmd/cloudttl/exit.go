package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/jobs"
)

const (
	exitDone = iota
	exitFailure
	exitUsage
	exitDrift
	exitRefused
	exitPartial
)

var errDrift = errors.New("the schema has drifted from the policy file")

// A usageError is a mistake in the command line or the policy file.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitCode puts first what running the command again would not mend.
func exitCode(err error) int {
	_, badUsage := errors.AsType[usageError](err)
	_, badFile := errors.AsType[*config.Error](err)
	switch {
	case err == nil:
		return exitDone
	case badUsage, badFile, errors.Is(err, jobs.ErrInvalid):
		return exitUsage
	case errors.Is(err, jobs.ErrRefused):
		return exitRefused
	case errors.Is(err, errDrift), errors.Is(err, expiry.ErrSchemaMismatch):
		return exitDrift
	case errors.Is(err, jobs.ErrPartial):
		return exitPartial
	default:
		return exitFailure
	}
}

// errorLine names the program once, though refusals name it too.
func errorLine(err error) string {
	return "cloudttl: " + printable(strings.ReplaceAll(err.Error(), "cloudttl: ", ""))
}
