package bigtablejobs_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

// A modelCell is what the docs promise of one stored cell.
type modelCell struct {
	expiry.Info
	customer, value string
	byCaller        bool
}

// A history is a table beside its model. Each customer has one row of one column.
type history struct {
	*fixture
	*rand.Rand
	keepLatest bool
	policy     lifetimes
	cells      []modelCell
}

func expiryUnder(l expiry.Lifetime, written time.Time) time.Time {
	expires, _ := l.Expiry(written) // zero for never
	return expires
}

func (h *history) remove(gone func(modelCell) bool) { h.cells = slices.DeleteFunc(h.cells, gone) }

func (h *history) step(value string) {
	customer, now := []string{"a", "b"}[h.IntN(2)], h.clock.Now()
	lifetime := []expiry.Lifetime{days(1), days(1), days(7), days(7), days(40), expiry.Never(), expiry.Hold(), expiry.Hold()}[h.IntN(8)]
	switch h.IntN(14) {
	case 0, 1, 2:
		c, ts := modelCell{customer: customer, value: value}, bigtable.ServerTime
		if h.IntN(3) == 0 && !lifetime.IsHold() {
			ts, c.byCaller = bigtablettl.Expires(lifetime), !h.policy[customer].IsHold()
		}
		if !c.byCaller {
			lifetime = h.policy[customer]
		}
		c.Info = expiry.Info{Written: now, Expires: expiryUnder(lifetime, now)}
		h.must(h.wrapped.Apply(h.ctx, customer+"#", set("c", ts, value)))
		h.remove(func(old modelCell) bool { return h.keepLatest && old.customer == customer })
		h.cells = append(h.cells, c)
	case 3, 4, 5:
		h.policy[customer] = lifetime // no job is running
	case 6, 7, 8:
		h.clock.Advance(time.Duration(h.IntN(20)) * day)
	case 9, 10:
		h.retime(jobs.RetimeOptions{Options: execute, Shorten: h.IntN(2) == 0, Revive: h.IntN(2) == 0})
	case 11, 12:
		_, err := h.Purge(h.ctx, execute)
		h.must(err)
		h.remove(func(c modelCell) bool { return c.Expired(now) && !h.policy[c.customer].IsHold() })
	case 13:
		_, err := h.Collect(h.ctx)
		h.must(err)
		h.remove(func(c modelCell) bool { return c.Expired(now) })
	}
}

func (h *history) retime(o jobs.RetimeOptions) {
	dryRun := o
	dryRun.Execute = false
	plan, err := h.Retime(h.ctx, dryRun)
	h.must(err)
	h.wantRetimed(o, plan.Total)
	now := h.clock.Now()
	for i := range h.cells {
		c := &h.cells[i]
		next := expiry.Info{Written: c.Written, Expires: expiryUnder(h.policy[c.customer], c.Written)}
		switch order := expiry.Compare(next.Expires, c.Expires); {
		case order == 0, c.byCaller && !h.policy[c.customer].IsHold():
		case c.Expired(now) && (next.Expired(now) || !o.Revive):
		case order > 0 || o.Shorten:
			c.Info, c.byCaller = next, false
		}
	}
}

func TestOracleOfJobs(t *testing.T) {
	eachKind(t, func(t *testing.T, family bigtablettl.Family) {
		for i := range uint64(4) {
			seed := 100*uint64(family.Strategy) + 10*uint64(family.Versions) + i
			h := &history{
				fixture: newFixture(t, family), Rand: rand.New(rand.NewPCG(seed, 0)),
				keepLatest: family.Versions == bigtablettl.KeepLatest, policy: lifetimes{"a": days(7), "b": days(30)},
			}
			h.setPolicy(h.policy)
			for step := range 100 {
				h.clock.Advance(7 * time.Minute) // so no two cells have one expiry
				h.step(fmt.Sprint(step))
				var live []string
				for _, c := range h.cells {
					if !c.Expired(h.clock.Now()) {
						live = append(live, fmt.Sprintf("%s# %s %s %s", c.customer, c.value, since(c.Written), since(c.Expires)))
					}
				}
				wantEqual(t, "visible cells", slices.Sorted(slices.Values(h.visible())), slices.Sorted(slices.Values(live)))
				if wantEqual(t, "cells and sidecars stored", len(h.stored()), 2*len(h.cells)); t.Failed() {
					t.Fatalf("at step %d of seed %d", step, seed)
				}
			}
		}
	})
}
