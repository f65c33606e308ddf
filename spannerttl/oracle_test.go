package spannerttl_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannertest"
)

// TestOracle runs seeded histories through the middleware, and through the bare
// client on a twin from which expired rows are really deleted. Every answer must
// match. CLOUDTTL_SEEDS sets how many histories there are.
func TestOracle(t *testing.T) {
	seeds := uint64(2)
	if text := os.Getenv("CLOUDTTL_SEEDS"); text != "" {
		var err error
		seeds, err = strconv.ParseUint(text, 10, 32)
		must(t, err)
	}
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		for seed := range seeds {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				o := newOracle(t, d, 2*seed+uint64(d)) //nolint:gosec // 1 or 2
				o.collects = seed%2 == 1
				o.proxy.Run(spannertest.Script{Split: spannertest.Every(11), CommitTwice: seed%2 == 0})
				for range 250 {
					o.step()
				}
				o.compareAll()
				if !o.collects && o.hidden == 0 {
					t.Error("no expired row was stored at any comparison")
				}
				check(t, "transactions left open", o.proxy.Open(), 0)
			})
		}
	})
}

type oracle struct {
	*fixture
	dice
	model

	twin     *spanneremu.Database
	live     atomic.Pointer[expiry.PerCustomer] // the model's policy, for the middleware
	collects bool
	history  []string
	steps    int
	hidden   int // how many expired rows the comparisons found still stored
}

func newOracle(t *testing.T, d spanneremu.Dialect, seed uint64) *oracle {
	t.Helper()
	o := &oracle{dice: dice{rand.New(rand.NewPCG(seed, 0))}, twin: spanneremu.New(t, d, inDialect(d, oracleDDL...)...)}
	policy := expiry.PolicyFunc(func(ctx context.Context, target expiry.Target) (expiry.Lifetime, error) {
		return o.live.Load().Lifetime(ctx, target)
	})
	o.fixture = newFixture(t, d, tables{
		"users":    {Column: "expires", Sidecar: "written", CustomerColumn: "customer", Policy: policy},
		"events":   {Column: "expires"},
		"accounts": {Column: "expires", Policy: expiry.After(accountLifetime), AllowMissingPolicy: true},
	}, oracleDDL...)
	o.now, o.shifts = o.clock.Now(), map[string]time.Duration{"events": 2 * day, "logs": day}
	o.reloadPolicy()
	return o
}

func (o *oracle) note(format string, args ...any) {
	o.history = append(o.history[max(0, len(o.history)-200):], fmt.Sprintf(format, args...))
}

// same ends the test at the first difference, with what led to it.
func (o *oracle) same(what string, got, want any) {
	o.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		o.t.Fatalf("step %d: %s:\n got %v\nwant %v\nafter:\n%s", o.steps, what, got, want, strings.Join(o.history, "\n"))
	}
}

func (o *oracle) step() {
	o.steps++
	switch n := o.IntN(100); {
	case n < 52:
		o.commit()
	case n < 80:
		o.read()
	case n < 86:
		o.touch()
	case n < 96:
		o.advance(o.hours(3))
	case n < 98:
		o.reloadPolicy()
	default:
		o.compareAll()
	}
}

func (o *oracle) reloadPolicy() {
	o.model.policy = o.dice.policy()
	o.live.Store(new(o.model.policy))
	o.note("policy %v", o.model.policy)
}

func (o *oracle) advance(d time.Duration) {
	o.now = o.clock.Advance(d)
	o.note("now %v", o.now)
	ctx := o.t.Context()
	_, err := o.twin.Collect(ctx, o.now)
	must(o.t, err)
	must(o.t, o.load(ctx, o.twin.Client))
	for key := range o.model.rows {
		if expires := o.expiryOf(key); key.table == "accounts" && !expires.IsZero() && !expires.After(o.now) {
			_, err := o.twin.Client.Apply(ctx, []*spanner.Mutation{spanner.Delete(key.table, spanner.Key{key.id})})
			must(o.t, err)
		}
	}
	if o.collects && o.oneIn(3) {
		_, err := o.db.Collect(ctx, o.now)
		must(o.t, err)
	}
}

// scope picks what the next call's context says.
func (o *oracle) scope() context.Context {
	o.model.lifetime, o.customer = o.dice.lifetime(), oneOf(o.dice, "", "long", "short")
	must(o.t, o.load(o.t.Context(), o.twin.Client))
	o.note("lifetime %v, customer %q", o.model.lifetime, o.customer)
	return expiry.WithCustomer(o.with(o.model.lifetime), o.customer)
}

func (o *oracle) commit() {
	ctx, changes := o.scope(), o.changes(&o.model)
	way := oneOf(o.dice, "Apply", "ApplyAtLeastOnce", "BufferWrite", "statement-based", "BatchWrite")
	for _, c := range changes {
		o.note("%s: %s %s %v %v", way, c.op, c.table.name, c.fields, c.ids)
	}
	err := o.send(ctx, way, changes)
	stamped, refusals := o.stamp(changes)
	if len(refusals) > 0 {
		// A group's status has no sentinel.
		if !slices.ContainsFunc(refusals, func(r error) bool {
			return errors.Is(err, r) || way == "BatchWrite" && strings.Contains(fmt.Sprint(err), r.Error())
		}) {
			o.same("refusal", err, refusals)
		}
		return
	}
	_, want := o.twin.Client.Apply(o.t.Context(), mutationsOf(stamped))
	o.note("got %v; the twin %v", err, want)
	if !isViolation(err) || !isViolation(want) {
		o.same("error code", outcome(err, changes), outcome(want, changes))
	}
}

// isViolation reports an error of the constraints that are checked last, in no fixed order.
func isViolation(err error) bool {
	return strings.Contains(fmt.Sprint(err), "UNIQUE violation") || strings.Contains(fmt.Sprint(err), "constraint violation")
}

// outcome is an error's code. The emulator has a code of its own for an update of
// a row that the same commit deleted, with or without a cascade.
func outcome(err error, changes []change) codes.Code {
	if code := spanner.ErrCode(err); code != codes.InvalidArgument || len(changes) == 1 {
		return code
	}
	return codes.NotFound
}

func (o *oracle) send(ctx context.Context, way string, changes []change) (err error) {
	ms := mutationsOf(changes)
	switch way {
	case "Apply":
		_, err = o.Apply(ctx, ms)
	case "ApplyAtLeastOnce":
		_, err = o.Apply(ctx, ms, spanner.ApplyAtLeastOnce())
	case "BufferWrite":
		l := o.lookup()
		if c := oneOf(o.dice, changes...); c.op != "delete" && !o.oneIn(3) {
			l = lookupOf(c)
		}
		_, err = o.ReadWriteTransaction(ctx, func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
			if err := o.compare(ctx, tx, l); err != nil {
				return err
			}
			return tx.BufferWrite(ms)
		})
	case "statement-based":
		tx, err := spanner.NewReadWriteStmtBasedTransaction(ctx, o.Client.Client)
		for err == nil {
			must(o.t, tx.BufferWrite(ms))
			if _, err = tx.Commit(ctx); spanner.ErrCode(err) != codes.Aborted {
				break
			}
			tx, err = spanner.NewReadWriteStmtBasedTransaction(ctx, o.Client.Client)
		}
		return err
	default:
		err = o.BatchWrite(ctx, []*spanner.MutationGroup{{Mutations: ms}}).Do(func(r *spannerpb.BatchWriteResponse) error {
			return status.ErrorProto(r.GetStatus())
		})
	}
	return err
}

func (o *oracle) read() {
	tx := o.Single()
	if o.oneIn(3) {
		tx = o.ReadOnlyTransaction().WithBeginTransactionOption(oneOf(o.dice, spanner.InlinedBeginTransaction, spanner.ExplicitBeginTransaction))
	}
	defer tx.Close()
	o.same("error of a read", o.compare(o.t.Context(), tx, o.lookup()), nil)
}

func (o *oracle) compare(ctx context.Context, r keyReader, l lookup) error {
	got, err := l.answer(ctx, r)
	if err != nil {
		o.note("read %+v", l)
		return err
	}
	want, err := l.answer(o.t.Context(), o.twin.Client.Single())
	must(o.t, err)
	o.same(fmt.Sprintf("read %+v", l), got, want)
	return nil
}

func (o *oracle) compareAll() {
	ctx := o.t.Context()
	for _, t := range oracleTables {
		l := lookup{table: t.name, keys: spanner.AllKeys(), columns: t.all()}
		must(o.t, o.compare(ctx, o.Single(), l))
		stored, err := l.answer(ctx, o.db.Client.Single())
		must(o.t, err)
		live, err := l.answer(ctx, o.twin.Client.Single())
		must(o.t, err)
		o.hidden += len(stored) - len(live)
	}
}

// touch runs Inspect and then Touch on one row.
func (o *oracle) touch() {
	ctx := o.scope()
	key := modelKey{table: oneOf(o.dice, "users", "events", "accounts"), id: o.Int64N(4)}
	row, parts := fields{"id": key.id}, spanner.Key{key.id}
	if key.table == "events" {
		key.seq = o.Int64N(2)
		row["seq"], parts = key.seq, append(parts, key.seq)
	}
	l, extendOnly := expiry.After(o.hours(9)), o.oneIn(2)
	var opts []expiry.TouchOption
	if extendOnly {
		opts = append(opts, expiry.ExtendOnly())
	}
	o.note("touch %v %v %v", key, l, extendOnly)
	info, inspectErr := o.Inspect(ctx, key.table, parts)
	touchErr := o.Touch(ctx, key.table, parts, l, opts...)
	if o.model.rows[key] == nil {
		o.same("Inspect and Touch of no row", errors.Is(inspectErr, expiry.ErrNotFound) && errors.Is(touchErr, expiry.ErrNotFound), true)
		return
	}
	own := o.expiryOf(key)
	expires := own
	if parent := o.expiryOf(modelKey{table: "users", id: key.id}); key.table == "events" && expiry.Compare(parent, own) < 0 {
		expires = parent
	}
	o.same("Inspect", []any{info.Expires, inspectErr}, []any{expires, nil})
	customer, _ := o.model.rows[key]["customer"].(string)
	l, _, err := o.choose(key.table, customer, l)
	o.same(fmt.Sprint("Touch's error ", touchErr), errors.Is(touchErr, err), true)
	if next, _ := l.Expiry(o.now); err != nil || extendOnly && expiry.Compare(next, own) < 0 {
		return
	}
	row["expires"], _ = o.stored(key.table, l)
	_, err = o.twin.Client.Apply(ctx, []*spanner.Mutation{spanner.UpdateMap(key.table, row)})
	must(o.t, err)
}
