package bigtablettl

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/internal/btschema"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

const (
	defaultRefresh = time.Minute
	refreshTimeout = 30 * time.Second
	// refreshPatience is the longest that a call waits for the refresh it began.
	refreshPatience = time.Second
	// freshFor is how long one fresh look serves. The admin API allows a project
	// about ten reads a second, which busy counters would otherwise use up.
	freshFor = time.Second
)

// schemas keeps a table's schema current. A Table has no Close, so there is no
// timer: the first call that finds the schema old reads it again.
type schemas struct {
	configured map[string]family
	source     *btschema.Table // nil where the configuration is trusted
	interval   time.Duration
	telemetry  *telemetry.Recorder

	current atomic.Pointer[schema]
	triedAt atomic.Int64 // in Unix microseconds

	reading  *semaphore.Weighted // keeps an older answer from replacing a newer
	lookedAt time.Time           // the last fresh look; guarded by reading
}

func newSchemas(cfg Config, recorder *telemetry.Recorder) *schemas {
	return &schemas{
		configured: configuredFamilies(cfg), interval: cmp.Or(cfg.SchemaRefresh, defaultRefresh),
		telemetry: recorder, reading: semaphore.NewWeighted(1),
	}
}

// at returns the schema for a call made at now. If a refresh fails or is slow,
// the last schema stands.
func (s *schemas) at(ctx context.Context, now time.Time) *schema {
	if s.source != nil {
		tried := s.triedAt.Load()
		if now.Sub(time.UnixMicro(tried)).Abs() >= s.interval && s.triedAt.CompareAndSwap(tried, now.UnixMicro()) {
			s.refresh(ctx, now)
		}
	}
	return s.current.Load()
}

func (s *schemas) refresh(ctx context.Context, now time.Time) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTimeout)
		defer cancel()
		if s.reading.Acquire(ctx, 1) == nil {
			defer s.reading.Release(1)
			_, _ = s.read(ctx, now) // telemetry has the error
		}
	}()
	patience := refreshPatience
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/4)
	}
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(patience):
	}
}

// fresh returns a schema that is recent enough to discard data by.
func (s *schemas) fresh(ctx context.Context, now time.Time) (*schema, error) {
	if s.source == nil {
		return s.current.Load(), nil
	}
	if err := s.reading.Acquire(ctx, 1); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	defer s.reading.Release(1)
	if now.Sub(s.lookedAt).Abs() < freshFor {
		return s.current.Load(), nil
	}
	fresh, err := s.read(ctx, now)
	if err == nil {
		s.lookedAt = now
	}
	return fresh, err
}

func (s *schemas) read(ctx context.Context, now time.Time) (fresh *schema, err error) {
	defer func() { s.telemetry.SchemaRead(err) }()
	s.telemetry.ExtraRPC(ctx, s.source.ID, telemetry.ReadSchema)
	s.triedAt.Store(now.UnixMicro())
	actual, err := s.source.Families(ctx)
	if err != nil {
		return nil, err
	}
	if fresh, err = checkedSchema(s.configured, actual); err == nil {
		s.current.Store(fresh)
	}
	return fresh, err
}
