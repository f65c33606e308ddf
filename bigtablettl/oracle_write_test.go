package bigtablettl_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
)

// A change is one random mutation, and what it should do to the twin.
type change struct {
	mutation *bigtable.Mutation
	refusal  error
	replay   []func() error
}

func (c *change) toTwin() error {
	for _, step := range c.replay {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// lifetime returns a random lifetime that ends on the minute, give or take the ticks.
func (u *user) lifetime() expiry.Lifetime {
	minutes := time.Duration(1+u.IntN(12)) * time.Minute
	return pick(u.Rand, expiry.After(minutes), expiry.After(minutes), expiry.At(u.clock.Now().Truncate(time.Minute).Add(minutes)), expiry.Never())
}

// chosen is the order of precedence, written out a second time.
func (u *user) chosen(p place, own, fromContext expiry.Lifetime) (l expiry.Lifetime, keep bool) {
	switch p.family {
	case "p":
		return expiry.After(plainMaxAge), false
	case "q":
		return expiry.Never(), false
	}
	fromPolicy := u.policy.Load().Customers[customerOf(p.row)]
	if fromPolicy.IsHold() {
		return expiry.Never(), false
	}
	for _, l := range []expiry.Lifetime{own, fromContext, fromPolicy} {
		if keep = keep || l.IsKeep(); !l.IsZero() && !l.IsKeep() {
			return l, keep
		}
	}
	return expiry.After(time.Hour), keep
}

func (u *user) writeContext() (context.Context, expiry.Lifetime) {
	var none expiry.Lifetime
	l := pick(u.Rand, none, none, none, none, u.lifetime(), u.lifetime(), expiry.Keep())
	return expiry.WithLifetime(u.ctx, l, "test"), l
}

func (u *user) value(p place) []byte {
	if p.qualifier == "n" {
		return []byte(counter(u.Int64N(100)))
	}
	if _, configured := u.cfg.Families[p.family]; configured && u.IntN(15) == 0 {
		return []byte(strings.Repeat(fmt.Sprint(u.IntN(10)), 21_000)) // more than a filter holds
	}
	return fmt.Append(nil, u.IntN(1000))
}

func (u *user) change(row string, fromContext expiry.Lifetime) *change {
	c := &change{mutation: bigtable.NewMutation()}
	written := map[place]bool{}
	last := u.place(row)
	for range 1 + u.IntN(4) {
		p := pick(u.Rand, last, u.place(row)) // operations on one column bear on each other
		last = p
		f, configured := u.cfg.Families[p.family]
		gone := func(place, version) bool { return false }
		switch n := u.IntN(40); {
		case n == 0:
			c.mutation.DeleteRow()
			gone = func(q place, _ version) bool { return q.row == row }
		case n == 1:
			c.mutation.DeleteCellsInFamily(p.family)
			gone = func(q place, _ version) bool { return q.row == row && q.family == p.family }
		case n <= 3:
			c.mutation.DeleteCellsInColumn(p.family, p.qualifier)
			gone = func(q place, _ version) bool { return q == p }
		case n <= 8 && (!configured || f.Sidecar || u.storedTime):
			start, end := u.filters(p.family).timeRange()
			c.mutation.DeleteTimestampRange(p.family, p.qualifier, start, end)
			gone = func(q place, v version) bool {
				return q == p && u.twin.shown(p, v) >= start && (end == 0 || u.twin.shown(p, v) < end)
			}
		case written[p] && tiesPossible(f):
			continue
		default:
			written[p] = true
			u.set(c, p, fromContext)
			continue
		}
		c.replay = append(c.replay, func() error { return u.twin.removeWhere(u.ctx, gone) })
	}
	return c
}

// tiesPossible reports whether two versions can have one write time, which the twin cannot hold.
func tiesPossible(f bigtablettl.Family) bool {
	return f.Versions == bigtablettl.KeepPerExpiry && f.Sidecar
}

func (u *user) set(c *change, p place, fromContext expiry.Lifetime) {
	now := u.clock.Now().UnixMilli()
	f, configured := u.cfg.Families[p.family]
	written, ts, value := now, bigtable.Timestamp(now*1000), u.value(p)
	var own expiry.Lifetime
	switch n := u.IntN(10); {
	case n <= 1:
		written -= int64(u.IntN(4)) * 60_000
		if len(u.twin.ledger[p]) > 0 && !tiesPossible(f) && n == 0 {
			written = pick(u.Rand, u.twin.ledger[p]...).written
		}
		ts = bigtable.Timestamp(written * 1000)
	case n <= 3 && configured:
		ts = bigtable.ServerTime
	case n <= 8 && configured:
		own = pick(u.Rand, u.lifetime(), u.lifetime(), u.lifetime(), expiry.Keep())
		ts = bigtablettl.Expires(own)
	}
	l, keep := u.chosen(p, own, fromContext)
	if expiryOf(l, written, written) <= now {
		if keep || !configured { // whether it is refused, or what it hides, would depend on the row
			written, ts = now, bigtable.Timestamp(now*1000)
		} else {
			c.refusal = expiry.ErrAlreadyExpired
		}
	}
	c.mutation.Set(p.family, p.qualifier, ts, value)
	c.replay = append(c.replay, func() error { return u.twin.write(u.ctx, p, written, l, keep, value) })
}

// settle checks a write's error and, if it was made, makes it on the twin.
func (c *change) settle(err error) error {
	if !errors.Is(err, c.refusal) {
		return fmt.Errorf("got error %w, want %w", err, c.refusal)
	}
	if err != nil {
		return nil
	}
	return c.toTwin()
}

func (u *user) apply() error {
	ctx, l := u.writeContext()
	row := u.row()
	c := u.change(row, l)
	return c.settle(u.Apply(u.speak(ctx), row, c.mutation))
}

func (u *user) applyBulk() error {
	ctx, l := u.writeContext()
	keys := slices.Clone(u.rows) // distinct, since entries apply in any order
	u.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	keys = keys[:1+u.IntN(3)]
	var changes []*change
	var muts []*bigtable.Mutation
	for _, key := range keys {
		c := u.change(key, l)
		changes, muts = append(changes, c), append(muts, c.mutation)
	}
	errs, err := u.ApplyBulk(u.speak(ctx), keys, muts)
	if errs == nil {
		errs = make([]error, len(keys))
	}
	for i, c := range changes {
		err = cmp.Or(err, c.settle(errs[i]))
	}
	return err
}

func (u *user) applyIf() error {
	ctx, l := u.writeContext()
	row := u.row()
	g, all := u.scope()
	var column []bigtable.Filter
	named := !all && u.IntN(3) > 0
	if named {
		column = append(column, bigtable.ColumnFilter(pick(u.Rand, "c", "c|n")))
	}
	predicate := g.filter(all, column...)
	yes, no := u.change(row, l), u.change(row, l)
	if n := u.IntN(4); n < 2 {
		*[]*change{yes, no}[n] = change{}
	}
	var got, want bool
	err := u.Apply(u.speak(ctx), row, bigtable.NewCondMutation(predicate, yes.mutation, no.mutation), bigtable.GetCondMutationResult(&got))
	judgeable := named && !slices.ContainsFunc(g.families, func(name string) bool {
		return !u.cfg.Families[name].Sidecar && u.cfg.Families[name].Versions != bigtablettl.KeepLatest
	})
	if errors.Is(err, expiry.ErrUnsupported) && strings.Contains(err.Error(), "cannot judge") && !judgeable {
		return nil
	}
	nothing := bigtable.NewMutation()
	nothing.DeleteCellsInColumn("q", "unused")
	if err := u.twin.table.Apply(u.ctx, row, bigtable.NewCondMutation(predicate, nothing, nothing), bigtable.GetCondMutationResult(&want)); err != nil {
		return err
	}
	if err == nil && got != want {
		return fmt.Errorf("predicate %v on %s: matched is %v, want %v", predicate, row, got, want)
	}
	taken := map[bool]*change{true: yes, false: no}[want]
	taken.refusal = cmp.Or(yes.refusal, no.refusal)
	return taken.settle(err)
}

func (u *user) readModifyWrite() error {
	ctx, fromContext := u.writeContext()
	row, request := u.row(), bigtable.NewReadModifyWrite()
	want := map[place]bigtable.ReadItem{}
	for range 1 + u.IntN(3) {
		p := u.place(row)
		if _, again := want[p]; again && tiesPossible(u.cfg.Families[p.family]) {
			continue
		}
		written := u.clock.Now().UnixMilli()
		l, keep := u.chosen(p, expiry.Keep(), fromContext)
		var value []byte
		if versions := u.twin.newestFirst(p); len(versions) > 0 {
			var err error
			if value, err = u.twin.value(u.ctx, p, versions[0]); err != nil {
				return err
			}
			keep = keep || versions[0].never() && u.cfg.Families[p.family].Versions != 0
		}
		if p.qualifier == "n" {
			request.Increment(p.family, p.qualifier, 3)
			value = binary.BigEndian.AppendUint64(nil, binary.BigEndian.Uint64(append(value, make([]byte, 8)...))+3)
		} else {
			request.AppendValue(p.family, p.qualifier, []byte("+"))
			value = append(value, '+')
		}
		if err := u.twin.write(u.ctx, p, written, l, keep, value); err != nil {
			return err
		}
		want[p] = bigtable.ReadItem{Row: row, Column: p.family + ":" + p.qualifier, Timestamp: u.twin.shown(p, u.twin.newestFirst(p)[0]), Value: value}
	}
	got, err := u.ApplyReadModifyWrite(ctx, row, request)
	wantRow := bigtable.Row{}
	for p, item := range want {
		wantRow[p.family] = append(wantRow[p.family], item)
	}
	return cmp.Or(err, sameRows([]bigtable.Row{got}, []bigtable.Row{wantRow}))
}

func (u *user) touch() error {
	p := u.place(u.row())
	p.family = pick(u.Rand, "a", "b")
	now, own := u.clock.Now().UnixMilli(), pick(u.Rand, u.lifetime(), u.lifetime(), expiry.Lifetime{})
	option, decide := expiry.TouchOption{}, func(_, _ version) bool { return true }
	switch u.IntN(5) {
	case 0:
		option, decide = expiry.ExtendOnly(), func(current, next version) bool { return next.expires > current.expires }
	case 1:
		option, decide = expiry.ShortenOnly(), func(current, next version) bool { return next.expires < current.expires }
	case 2:
		option, decide = expiry.IfRemainingBelow(330*time.Second), func(current, _ version) bool { return current.expires-now < 330_000 }
	}
	touched := map[place][]version{}
	var err error
	if u.IntN(3) > 0 {
		err = u.Touch(u.ctx, p.row, p.family, p.qualifier, own, option)
		touched[p] = u.twin.newestFirst(p)[:min(1, len(u.twin.ledger[p]))]
	} else {
		err = u.TouchRow(u.ctx, p.row, own, option)
		for q := range u.twin.ledger {
			if _, configured := u.cfg.Families[q.family]; configured && q.row == p.row {
				touched[q] = u.twin.newestFirst(q)
			}
		}
	}
	c := change{refusal: expiry.ErrNotFound}
	for q, versions := range touched {
		if l, _ := u.chosen(q, own, expiry.Lifetime{}); len(versions) > 0 {
			c.refusal = nil
			c.replay = append(c.replay, func() error { return u.twin.touch(u.ctx, q, versions, now, l, decide) })
		}
	}
	return c.settle(err)
}
