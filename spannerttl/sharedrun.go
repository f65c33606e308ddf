package spannerttl

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc/status"
)

// A sharedRun lets many callers share one run of a task. Unlike with
// singleflight, a caller never takes the result of a run that began before it
// asked, which could have missed the change that it is asking about.
type sharedRun struct {
	turn      chan struct{}
	started   atomic.Uint64
	succeeded uint64 // the number of the last run that did; guarded by turn
}

func newSharedRun() *sharedRun { return &sharedRun{turn: make(chan struct{}, 1)} }

func (s *sharedRun) do(ctx context.Context, task func() error) error {
	before := s.started.Load()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	if s.succeeded > before {
		return nil
	}
	run := s.started.Add(1)
	err := task()
	if err == nil {
		s.succeeded = run
	}
	return err
}
