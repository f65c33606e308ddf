package spannerttl_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/internal/spannertest"
)

// TestSoak runs the oracle's histories in both dialects at once. Beside each, other
// clients contend for a counter through the same middleware and the collector
// runs, while replies are lost, streams are cut, transactions abort, the policy is
// reloaded and the schema changes. CLOUDTTL_SOAK sets how long it goes on.
func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("CLOUDTTL_SOAK"), "0s"))
	must(t, err)
	t.Run("start the emulator", func(t *testing.T) { spanneremu.New(t, spanneremu.GoogleSQL) }) // which outlives the test
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	steps := 100
	if length > 0 {
		steps = 500
	}
	var operations atomic.Int64
	for seed, began := uint64(0), time.Now(); !t.Failed() && (seed == 0 || time.Since(began) < length); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			dialects(t, func(t *testing.T, d spanneremu.Dialect) {
				t.Parallel()
				s := newSoak(t, d, 1000+2*seed+uint64(d))
				for step := range steps {
					if step%40 == 20 {
						s.changeSchema(step / 40)
					}
					operations.Add(s.step())
				}
				s.finish()
			})
		})
	}
	t.Logf("%d operations", operations.Load())
}

// A soak is an oracle's history with rivals and faults.
type soak struct {
	*oracle
	rivals              []*spanner.Client
	cuts, drops, aborts atomic.Int64

	mu      sync.Mutex
	count   int64 // what the counter should hold
	expires time.Time
}

const countersDDL = `CREATE TABLE counters (id INT64 NOT NULL, n INT64, expires TIMESTAMP) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`

func newSoak(t *testing.T, d spanneremu.Dialect, seed uint64) *soak {
	t.Helper()
	s := &soak{oracle: newOracle(t, d, seed)}
	s.alter(countersDDL) // the middleware finds it when it is first used
	// On the emulator, one client cannot run two transactions at once.
	for range 2 {
		rival, err := spanner.NewClientWithConfig(t.Context(), s.db.Name, s.cfg.Client, append(s.Options(), s.proxy.ClientOptions()...)...)
		must(t, err)
		t.Cleanup(rival.Close)
		s.rivals = append(s.rivals, rival)
	}
	s.proxy.Run(spannertest.Script{Split: spannertest.Every(37), CommitTwice: seed%4 < 2, Fail: s.faults()})
	return s
}

// faults strikes whatever can be retried. The reply to a single-use commit is
// spared: losing it leaves the outcome unknown.
func (s *soak) faults() func(spannertest.Point) error {
	var sends, replies, requests atomic.Int64
	return func(p spannertest.Point) error {
		commit, _ := p.Request.(*spannerpb.CommitRequest)
		read, _ := p.Request.(interface {
			GetTransaction() *spannerpb.TransactionSelector
		})
		strike := func(seen, struck *atomic.Int64, every int64, code codes.Code) error {
			if seen.Add(1)%every != 0 {
				return nil
			}
			struck.Add(1)
			return spannertest.Retryable(code)
		}
		switch {
		case p.Stage == spannertest.Sending:
			return strike(&sends, &s.cuts, 23, codes.Unavailable)
		case p.Stage == spannertest.Done && commit.GetSingleUseTransaction() == nil:
			return strike(&replies, &s.drops, 13, codes.Unavailable)
		case p.Stage == spannertest.Arrived && (commit != nil || read != nil && s.proxy.Writes(read.GetTransaction().GetId())):
			return strike(&requests, &s.aborts, 11, codes.Aborted)
		}
		return nil
	}
}

// step returns how many operations it made. The clock and the policy move alone,
// since a call beside them would have two right answers.
func (s *soak) step() (operations int64) {
	s.steps++
	switch n := s.IntN(100); {
	case n < 8:
		s.advance(s.hours(3))
		return 0
	case n < 11:
		s.reloadPolicy()
		return 0
	}
	var others errgroup.Group
	ctx, now := s.t.Context(), s.now
	for _, rival := range s.rivals {
		if s.oneIn(6) {
			others.Go(func() error { return s.increment(ctx, rival, now) })
			operations++
		}
	}
	if s.oneIn(40) {
		others.Go(func() error { _, err := s.db.Collect(ctx, now); return err })
	}
	if s.oneIn(40) {
		others.Go(func() error { return s.Refresh(ctx) })
	}
	defer func() {
		s.same("error beside the history", others.Wait(), nil)
		if operations > 1 {
			s.sees("counters", "n", fmt.Sprint(s.count))
		}
	}()
	oneOf(s.dice, s.commit, s.commit, s.commit, s.commit, s.commit, s.commit, s.read, s.read, s.read, s.touch)()
	return operations + 1
}

// increment adds one to the counter, which starts again when it has expired.
func (s *soak) increment(ctx context.Context, c *spanner.Client, now time.Time) error {
	const lifetime = 4 * time.Hour
	_, err := c.ReadWriteTransaction(ctx, func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
		row, err := tx.ReadRow(ctx, "counters", spanner.Key{1}, []string{"n"})
		if errors.Is(err, spanner.ErrRowNotFound) {
			return tx.BufferWrite([]*spanner.Mutation{spanner.InsertMap("counters", fields{"id": 1, "n": 1, "expires": now.Add(lifetime)})})
		}
		var n int64
		if err == nil {
			err = row.Column(0, &n)
		}
		if err != nil {
			return err
		}
		return tx.BufferWrite([]*spanner.Mutation{spanner.UpdateMap("counters", fields{"id": 1, "n": n + 1})})
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.expires.After(now) {
		s.count, s.expires = 0, now.Add(lifetime)
	}
	s.count++
	return err
}

// changeSchema adds and drops a column and an index unannounced, and moves intervals.
func (s *soak) changeSchema(n int) {
	s.compareAll()
	ctx := s.t.Context()
	switch n % 4 {
	case 0:
		s.alter(`ALTER TABLE users ADD COLUMN spare INT64`, `CREATE UNIQUE NULL_FILTERED INDEX users_by_spare ON users (spare)`)
	case 2:
		s.alter(`DROP INDEX users_by_spare`, `ALTER TABLE users DROP COLUMN spare`)
	default:
		_, err := s.db.Collect(ctx, s.now) // a longer interval would bring back what awaits collection
		must(s.t, err)
		for _, table := range [][2]string{{"events", "expires"}, {"logs", "created"}} {
			days := 1 + s.IntN(3)
			ddl := fmt.Sprintf(`ALTER TABLE %s REPLACE ROW DELETION POLICY (OLDER_THAN(%s, INTERVAL %d DAY))`, table[0], table[1], days)
			s.alter(ddl)
			must(s.t, s.twin.UpdateDDL(ctx, inDialect(s.db.Dialect, ddl)...))
			s.shifts[table[0]] = time.Duration(days) * day
			s.note("%s", ddl)
		}
		must(s.t, s.Refresh(ctx))
		s.advance(0)
	}
}

func (s *soak) finish() {
	s.compareAll()
	check(s.t, "transactions left open", s.proxy.Open(), 0)
	if s.cuts.Load() == 0 || s.drops.Load() == 0 || s.aborts.Load() == 0 {
		s.t.Errorf("%d streams were cut, %d replies lost and %d transactions aborted", s.cuts.Load(), s.drops.Load(), s.aborts.Load())
	}
}
