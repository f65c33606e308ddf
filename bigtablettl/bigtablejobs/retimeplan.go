package bigtablejobs

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"

	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btrow"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/jobs"
)

var errAggregate = errors.New("an aggregate cell's timestamp names its bucket, so a hold cannot be applied to it; copy it elsewhere before it expires")

// A rowPlan decides what retime does with each cell of one row.
type rowPlan struct {
	opts     *jobs.RetimeOptions
	now      time.Time
	verdicts []verdict
	cause    error // of a conflict
}

// A verdict is the fate of one version. To is where it ends up, moved or not.
type verdict struct {
	btrow.Move
	outcome judge.Outcome
	bytes   int64
}

func (v *verdict) stay(why judge.Outcome) { v.outcome, v.To = why, v.From.Stored }

// make judges the row's cells, and then moves them in memory.
func (p *rowPlan) make(r *btrow.Row, ask func(*btrow.Column) (judge.Today, error)) error {
	columns := r.Columns()
	movable, revivable := make([][]verdict, len(columns)), make([]bool, len(columns))
	for i, c := range columns {
		today, err := ask(c)
		if err != nil {
			return err
		}
		for _, v := range c.Versions() {
			movable[i] = append(movable[i], p.judge(c, v, today))
		}
		p.reconcile(c, movable[i])
		p.verdicts = append(p.verdicts, movable[i]...)
		for _, v := range c.Expired {
			expired := p.judge(c, v, today)
			p.verdicts, revivable[i] = append(p.verdicts, expired), revivable[i] || expired.outcome == judge.NeedsRevive
		}
	}
	for i, c := range columns {
		if c.Family.Versions == btformat.KeepLatest && (len(movable[i]) > 1 || revivable[i]) {
			// A KeepLatest move would drop the other versions, which nobody has overwritten.
			history := *c.Family
			history.Versions = btformat.KeepPerExpiry
			c.Family = &history
		}
		if err := p.move(r, c, movable[i]); err != nil {
			return err
		}
	}
	return nil
}

func (p *rowPlan) judge(c *btrow.Column, v btrow.Version, today judge.Today) verdict {
	it := itemOf(c.Family, c.Qualifier, &v, today, p.now)
	if !v.Recorded && !it.Written.IsZero() && !p.opts.AssumeUnshifted {
		it.Written, it.Ambiguous = time.Time{}, true
	}
	outcome, expires := judge.Decide(&it, p.now, p.opts)
	result := verdict{Move: btrow.Move{From: v, To: v.Stored}, outcome: outcome, bytes: it.Bytes}
	// Its timestamp is all that is known of such a cell, and only a hold is worth losing that for.
	unknown := it.Written.IsZero() && !today.Policy.IsHold() && outcome != judge.Unchanged && outcome != judge.NoLifetime
	switch {
	case unknown && it.Ambiguous:
		result.outcome = judge.CannotTell
	case unknown:
		result.outcome = judge.NoWriteTime
	case outcome.Moves() && c.Family.Aggregate:
		result.outcome, p.cause = judge.Conflict, errAggregate
	case outcome.Moves():
		result.To, result.ByCaller = c.Family.Stored(expires, v.Written), it.Written.IsZero()
	}
	return result
}

// reconcile takes back the moves that make no sense beside a column's other versions.
func (p *rowPlan) reconcile(c *btrow.Column, column []verdict) {
	if len(column) < 2 {
		return
	}
	if c.Family.Versions == btformat.KeepLatest {
		keepOrder(column)
		return
	}
	byStored := make([]*verdict, len(column))
	staying, written := map[bigtable.Timestamp]bool{}, map[bigtable.Timestamp]bool{}
	for i := range column {
		byStored[i] = &column[i]
	}
	slices.SortFunc(byStored, func(a, b *verdict) int { return cmp.Compare(b.From.Stored, a.From.Stored) })
	for _, v := range byStored {
		replaced := v.outcome == judge.Revived && c.Family.Versions == btformat.KeepAll && written[v.From.Written]
		if replaced || v.outcome == judge.Extended && displaced(v, staying) {
			v.stay(judge.Unchanged)
		}
		staying[v.From.Stored], written[v.From.Written] = !v.outcome.Moves(), true
	}
}

// displaced reports whether v is as near its place as the versions above it allow.
func displaced(v *verdict, staying map[bigtable.Timestamp]bool) bool {
	slot := v.To
	for staying[slot] {
		slot -= btformat.Millisecond
	}
	return slot == v.From.Stored
}

// keepOrder leaves a KeepLatest column alone if its moves would bring an older
// value to the top. It has several versions only where a bare client wrote some.
func keepOrder(column []verdict) {
	for i := 1; i < len(column); i++ {
		if column[i].To < column[i-1].To {
			continue
		}
		for k := range column {
			if column[k].outcome.Moves() {
				column[k].stay(judge.CannotTell)
			}
		}
		return
	}
}

func (p *rowPlan) move(r *btrow.Row, c *btrow.Column, column []verdict) error {
	var moves []btrow.Move
	for _, v := range column {
		// A rollback also takes the sidecar from a cell that was never shifted.
		unshifted := p.opts.Unshift && v.outcome == judge.Unchanged && v.From.Recorded && v.To == v.From.Written && v.To >= c.Family.FirstLive(p.now)
		if v.outcome.Moves() || unshifted {
			moves = append(moves, v.Move)
		}
	}
	if len(moves) == 0 {
		return nil
	}
	if err := c.Move(moves); err != nil || !p.opts.Unshift {
		return err
	}
	return dropSidecars(r, c)
}

// dropSidecars deletes the sidecars that only repeat their cell's timestamp.
func dropSidecars(r *btrow.Row, c *btrow.Column) error {
	var ops []btrow.Op
	for _, v := range c.Versions() {
		if v.Recorded && !v.ByCaller && v.Stored == v.Written {
			ops = append(ops, btrow.Op{Kind: btrow.Pass, Raw: &bigtablepb.Mutation{Mutation: &bigtablepb.Mutation_DeleteFromColumn_{
				DeleteFromColumn: &bigtablepb.Mutation_DeleteFromColumn{
					FamilyName:      c.Family.Name,
					ColumnQualifier: []byte(btformat.SidecarPrefix + c.Qualifier),
					TimeRange:       &bigtablepb.TimestampRange{StartTimestampMicros: int64(v.Stored), EndTimestampMicros: int64(btformat.Next(v.Stored))},
				},
			}}})
		}
	}
	return r.Apply(ops)
}

// abandon records that the row's moves were not made.
func (p *rowPlan) abandon(cause error) {
	for i := range p.verdicts {
		if v := &p.verdicts[i]; v.outcome.Moves() {
			v.stay(judge.Conflict)
			p.cause = cause
		}
	}
}

func (p *rowPlan) counts() (counts jobs.Retimed) {
	for _, v := range p.verdicts {
		v.outcome.Count(&counts, v.bytes)
	}
	return counts
}
