package bigtablettl_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"golang.org/x/sync/errgroup"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
)

// TestOracle replays random histories through the wrapper and on a twin from
// which expired cells are really deleted. Every answer must match, whenever the
// collector runs. CLOUDTTL_SEEDS sets the number of histories for each setting.
func TestOracle(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("CLOUDTTL_SEEDS"), "1"))
	if err != nil {
		t.Fatal(err)
	}
	for i, m := range allModes() {
		for j, collector := range []string{"off", "on", "random"} {
			for seed := range seeds {
				t.Run(fmt.Sprintf("%s/collector=%s/seed=%d", m.name, collector, seed), func(t *testing.T) {
					t.Parallel()
					h := newHistory(t, rand.New(rand.NewPCG(uint64(seed), uint64(3*i+j))), m.Family, 1)
					for range 150 {
						h.step(collector)
					}
					h.finish()
				})
			}
		}
	}
}

// A history is users at work on one table. Family "a" is the one under test,
// "b" is configured at random, and "p" and "q" are not configured.
type history struct {
	*fixture
	*rand.Rand
	policy atomic.Pointer[expiry.PerCustomer]
	users  []*user
	steps  int
	// storedTime is set where no family has a sidecar, so that the twin speaks stored time.
	storedTime bool
}

// A user works on rows of its own.
type user struct {
	*history
	*rand.Rand
	name string
	rows []string
	twin *twin
}

func newHistory(t *testing.T, r *rand.Rand, a bigtablettl.Family, users int) *history {
	h := &history{Rand: r}
	h.reloadPolicy()
	cfg := bigtablettl.Config{Customer: customerOf, Families: families{"a": a, "b": pick(r, allModes()...).Family}}
	for name, f := range cfg.Families {
		otherwise := f.Policy
		f.Policy = expiry.PolicyFunc(func(ctx context.Context, target expiry.Target) (expiry.Lifetime, error) {
			if l := h.policy.Load().Customers[target.Customer]; !l.IsZero() || otherwise == nil {
				return l, nil
			}
			return otherwise.Lifetime(ctx, target)
		})
		cfg.Families[name] = f
	}
	h.storedTime = !a.Sidecar && !cfg.Families["b"].Sidecar
	h.fixture = newFixture(t, cfg, bigtableemu.Families{"p": bigtable.MaxAgePolicy(plainMaxAge), "q": nil})
	for i := range users {
		u := &user{history: h, Rand: rand.New(rand.NewPCG(r.Uint64(), 0)), name: fmt.Sprintf("u%02d", i)}
		for _, row := range []string{"brief#%s#0", "brief#%s#1", "held#%s#2", "usual#%s#0", "usual#%s#3"} {
			u.rows = append(u.rows, fmt.Sprintf(row, u.name))
		}
		table, err := h.server.CreateTable(h.ctx, u.name, bigtableemu.Families{"a": nil, "b": nil, "p": nil, "q": nil})
		h.must(err)
		u.twin = &twin{table, cfg.Families, map[place][]version{}}
		h.users = append(h.users, u)
	}
	return h
}

func (h *history) reloadPolicy() {
	h.policy.Store(&expiry.PerCustomer{Customers: map[string]expiry.Lifetime{
		"brief": expiry.After(time.Duration(2+h.IntN(4)) * time.Minute),
		"held":  pick(h.Rand, expiry.Hold(), expiry.Hold(), expiry.Never(), expiry.After(9*time.Minute)),
	}})
}

// step moves the clock, and lets each user make one call while the collector runs.
func (h *history) step(collector string) {
	h.t.Helper()
	h.steps++
	h.clock.Advance(time.Millisecond)
	if h.IntN(8) == 0 {
		h.clock.Advance(pick(h.Rand, time.Minute, time.Minute, 2*time.Minute, 4*time.Minute, 25*time.Minute))
	}
	if h.IntN(40) == 0 {
		h.reloadPolicy()
	}
	var all errgroup.Group
	if seed := h.Uint64(); collector == "on" || collector == "random" && seed%4 == 0 {
		all.Go(func() error {
			r := rand.New(rand.NewPCG(seed, 0))
			_, err := h.server.CollectIf(h.ctx, func(_, _ string) bool { return collector == "on" || r.IntN(2) == 0 })
			return err
		})
	}
	for _, u := range h.users {
		all.Go(u.act)
	}
	if err := all.Wait(); err != nil {
		h.t.Fatalf("step %d, with b = %+v: %v", h.steps, h.cfg.Families["b"], err)
	}
}

func (h *history) finish() {
	h.t.Helper()
	for _, u := range h.users {
		h.must(cmp.Or(u.readRows(nil), u.inspectRows()))
	}
}

func (u *user) act() error {
	now := u.clock.Now().UnixMilli()
	if err := u.twin.removeWhere(u.ctx, func(_ place, v version) bool { return v.expires <= now }); err != nil {
		return err
	}
	name := pick(u.Rand, "apply", "apply", "apply", "apply", "bulk", "bulk", "if", "if", "if", "modify", "modify", "touch", "touch",
		"read", "read", "read", "read", "read", "read", "inspect", "inspectRows")
	err := map[string]func() error{
		"apply": u.apply, "bulk": u.applyBulk, "if": u.applyIf, "modify": u.readModifyWrite, "touch": u.touch,
		"read": u.read, "inspect": u.inspect, "inspectRows": u.inspectRows,
	}[name]()
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (u *user) row() string { return pick(u.Rand, append(u.rows, u.rows[0], u.rows[3], u.rows[3])...) }

func (u *user) place(row string) place {
	// The last qualifier sorts after every sidecar.
	return place{row, pick(u.Rand, "a", "a", "a", "a", "b", "b", "p", "q"), pick(u.Rand, "c", "c", "c", "n", "n", "", "\xff\xffz")}
}

func (u *user) speak(ctx context.Context) context.Context {
	if u.storedTime {
		return bigtablettl.StoredTime(ctx)
	}
	return ctx
}
