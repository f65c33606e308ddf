package spannerttl

import (
	"context"
	"sync/atomic"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

// A clock follows Spanner's. It adds the monotonic time elapsed here to the last
// time that Spanner told, counted from when that answer arrived. So it trails by
// the network's delay, which is the safe side: nothing is deleted early.
type clock struct {
	epoch  time.Time
	offset atomic.Int64 // Spanner's Unix nanoseconds at epoch
	// wall is the local wall clock's Unix nanoseconds at epoch, as of the last
	// sync. The monotonic clock stops while a machine is suspended; this shows it.
	wall atomic.Int64
}

// maxJump is how far the local wall clock may move against the monotonic one
// before Spanner is asked again.
const maxJump = time.Second

func newClock() *clock { return &clock{epoch: time.Now()} }

// at returns Spanner's time at a reading of the local clock, and whether it can be trusted.
func (c *clock) at(local time.Time) (time.Time, bool) {
	elapsed := local.Sub(c.epoch).Nanoseconds()
	jump := time.Duration(local.UnixNano() - elapsed - c.wall.Load())
	return time.UnixMicro((c.offset.Load() + elapsed) / 1e3).UTC(), jump.Abs() < maxJump
}

// passed moves the clock on, if need be, to an instant that is past on Spanner's.
func (c *clock) passed(t time.Time) {
	offset := t.UnixNano() - time.Since(c.epoch).Nanoseconds()
	for old := c.offset.Load(); offset > old && !c.offset.CompareAndSwap(old, offset); {
		old = c.offset.Load()
	}
}

// sync corrects the clock by a time that Spanner read between sent and received.
func (c *clock) sync(t, sent, received time.Time) {
	earliest := t.UnixNano() - received.Sub(c.epoch).Nanoseconds()
	if offset := c.offset.Load(); offset < earliest || offset > earliest+received.Sub(sent).Nanoseconds() {
		c.offset.Store(earliest)
	}
	c.wall.Store(received.UnixNano() - received.Sub(c.epoch).Nanoseconds())
}

// now reads the clock that judges expiry.
func (m *middleware) now(ctx context.Context) (time.Time, error) {
	if m.cfg.Now != nil {
		return m.cfg.Now().Round(0).UTC(), nil
	}
	now, trusted := m.clock.at(time.Now())
	if trusted {
		return now, nil
	}
	err := m.syncClock(ctx)
	now, _ = m.clock.at(time.Now())
	return now, err
}

func (m *middleware) syncClock(ctx context.Context) error {
	return m.syncs.do(ctx, func() error { return m.probe(ctx, m.client) })
}

// probe asks Spanner for the time through a client, and checks that the question
// passed through this middleware.
func (m *middleware) probe(ctx context.Context, client *spanner.Client) error {
	m.rec.ExtraRPC(ctx, "", telemetry.ReadClock)
	order := &directive{unchanged: true}
	sent := time.Now()
	t, err := spannerschema.ServerTime(ownContext(ctx, order), client)
	received := time.Now()
	switch {
	case err != nil:
		return err
	case order.several.Load():
		return refusal.Errorf("%w: the client has the middleware of two Clients; install only one", expiry.ErrUnsupported)
	case order.first.Load() != m:
		return refusal.Errorf("%w: the client's calls bypass the middleware, as they do with option.WithGRPCConn; let the client dial its own connections",
			expiry.ErrUnsupported)
	case client.DatabaseName() != m.client.DatabaseName():
		return errOtherDatabase()
	}
	m.clock.sync(t, sent, received)
	m.rec.ClockSkew(sent.Add(received.Sub(sent) / 2).Sub(t))
	return nil
}
