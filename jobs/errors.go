package jobs

import "errors"

// A job's error may match one of these with [errors.Is].
var (
	// ErrInvalid reports bad options, or another job's checkpoint. Nothing was done.
	ErrInvalid = errors.New("invalid options")
	// ErrRefused reports that going on could lose live data.
	ErrRefused = errors.New("refused for safety")
	// ErrPartial reports that the job was cancelled, failed midway or left some
	// rows undone. Running it again is safe. The error matches its cause too.
	ErrPartial = errors.New("not finished")
)
