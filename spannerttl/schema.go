package spannerttl

import (
	"cmp"
	"context"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/internal/telemetry"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

// A snapshot is one version of the schema, with the configuration applied and
// all that is derived from it. It never changes.
type snapshot struct {
	*spannerschema.Schema
	filter   *sqlfilter.Filter
	planner  *spannerplan.Planner
	mismatch error // of the configured tables that are refused
	version  uint32
}

// keptSnapshots bounds the earlier snapshots that streams can be resumed with.
const keptSnapshots = 8

func (m *middleware) current() *snapshot { return m.latest.Load() }

// snapshotOf returns nil for a version that is no longer kept.
func (m *middleware) snapshotOf(version uint32) *snapshot {
	if s := m.current(); s.version == version {
		return s
	}
	s, _ := m.earlier.Get(version)
	return s
}

func (m *middleware) querier(ctx context.Context) (context.Context, spannerschema.Querier) {
	m.rec.ExtraRPC(ctx, "", telemetry.ReadSchema)
	return ownContext(ctx, &directive{unchanged: true}), spannerschema.ClientQuerier(m.client)
}

// loadSchema makes the current snapshot at least as new as this call.
func (m *middleware) loadSchema(ctx context.Context) error {
	return m.loads.do(ctx, func() error {
		found, err := spannerschema.Load(m.querier(ctx))
		if m.rec.SchemaRead(err); err != nil {
			return err
		}
		old := m.current()
		if old != nil && old.Digest == found.Digest {
			return nil // the snapshot holds the cache of rewritten statements
		}
		s, err := newSnapshot(found, m.cfg)
		if err != nil {
			return err
		}
		if old != nil {
			s.version = old.version + 1
			m.earlier.Add(old.version, old)
		}
		m.latest.Store(s)
		return nil
	})
}

func newSnapshot(found *spannerschema.Schema, cfg Config) (*snapshot, error) {
	if postgres := found.Dialect == spannerschema.PostgreSQL; postgres != (cfg.Dialect.Name() == "POSTGRESQL") {
		fix := "leave Config.Dialect nil"
		if postgres {
			fix = "set Config.Dialect to postgres.Dialect"
		}
		return nil, refusal.Errorf("%w: the database's dialect is %s; %s", expiry.ErrSchemaMismatch, found.Dialect, fix)
	}
	s := new(snapshot)
	s.Schema, s.mismatch = found.Configure(cfg.setups())
	s.filter = sqlfilter.New(cfg.Dialect, s.Filter())
	s.planner = spannerplan.New(s.Schema, s.filter)
	return s, nil
}

// keepFresh reads the schema and the clock until ctx ends. A failure shows in the
// metrics, and the last schema stays in use.
func (m *middleware) keepFresh(ctx context.Context) {
	ticker := time.NewTicker(cmp.Or(m.cfg.SchemaRefresh, time.Minute))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-m.doubts:
		}
		attempt, cancel := context.WithTimeout(ctx, time.Minute)
		_, _ = m.syncClock(attempt), m.loadSchema(attempt)
		cancel()
	}
}

// doubt asks for a refresh soon, without waiting for it.
func (m *middleware) doubt() {
	select {
	case m.doubts <- struct{}{}:
	default:
	}
}

// reload reads the schema again for a call that met a name it does not know.
func (c *call) reload() error {
	err := c.m.loadSchema(c.ctx)
	c.schema, c.reloaded = c.m.current(), true
	return err
}

// freshLook checks the deletion policies and cascades that the call went by
// against the database. If they changed, the call has the new schema.
func (c *call) freshLook() (changed bool, err error) {
	m, seen := c.m, c.schema
	err = m.looks.do(c.ctx, func() error {
		changed, err := m.current().RulesChanged(m.querier(c.ctx))
		if err != nil || !changed {
			return err
		}
		return m.loadSchema(c.ctx)
	})
	c.schema = m.current()
	return c.schema != seen, err
}
