package btrow

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"cloud.google.com/go/bigtable"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

// An Editor changes rows according to what they hold, without undoing any
// concurrent write. It is safe for concurrent use.
type Editor struct {
	Table         bigtable.TableAPI // bare
	SingleCluster bigtable.TableAPI // for conditional writes; nil: Table
	Name          string            // of the table, for telemetry
	Telemetry     *telemetry.Recorder

	refusesConditions atomic.Bool
	turns             turns
}

// An Edit is one change to one row.
type Edit struct {
	Key     string
	Now     time.Time
	Family  func(name string) *btformat.Family // as for [Load]
	Purpose telemetry.Op
	// Read is the filter that reads the row. Seen, unless nil, is what a read
	// with it, or with a wider one, has found already.
	Read btfilter.Filter
	Seen bigtable.Row
	// Plan changes the row. It is run again after each conflict.
	Plan func(*Row) error
	// When and Unless, of which one may be set, are predicates that must match
	// and must not.
	When, Unless btfilter.Filter
	// Optional lets the change go unguarded where the routing forbids guards.
	Optional bool
	// Idempotent lets the change be tried again when its outcome is unknown.
	Idempotent bool

	marked map[columnID]*Column // the columns that earlier attempts found to need markers
}

// Run makes an edit, however often it has to start again.
func (e *Editor) Run(ctx context.Context, edit *Edit) error {
	return e.Repeat(ctx, edit, func() (bool, error) { return e.Try(ctx, edit) })
}

// Try makes one attempt at an edit, and reports whether its guard held. A plan
// with no operations counts as made if there is no predicate.
func (e *Editor) Try(ctx context.Context, edit *Edit) (bool, error) {
	for {
		made, err := e.attempt(ctx, edit)
		if !errors.Is(err, errStartAgain) {
			return made, err
		}
	}
}

// errStartAgain ends an attempt that has learned how the next must differ.
var errStartAgain = errors.New("start again")

// Guards reports whether optional guards are in use. They are not worth giving
// up multi-cluster routing for.
func (e *Editor) Guards() bool { return e.SingleCluster == nil && !e.refusesConditions.Load() }

func (e *Editor) attempt(ctx context.Context, edit *Edit) (bool, error) {
	if edit.Optional && !e.Guards() {
		return true, e.unguarded(ctx, edit)
	}
	made, err := e.guarded(ctx, edit)
	switch code := status.Code(err); {
	case !edit.Optional:
	case errors.Is(err, ErrRouting):
		e.refusesConditions.Store(true)
		fallthrough
	case code == codes.PermissionDenied, code == codes.FailedPrecondition && refusal.Reason(err) == "":
		return true, e.unguarded(ctx, edit) // nothing was written, and a plain write may be allowed
	}
	return made, err
}

func (e *Editor) unguarded(ctx context.Context, edit *Edit) error {
	row, err := e.plan(ctx, e.Table, edit)
	if err != nil {
		return err
	}
	m, err := row.Unguarded()
	if m == nil {
		return err
	}
	return e.Table.Apply(ctx, edit.Key, m)
}

func (e *Editor) guarded(ctx context.Context, edit *Edit) (bool, error) {
	var planted *markers
	if len(edit.marked) > 0 {
		planted, edit.Seen = newMarkers(maps.Clone(edit.marked)), nil
		defer func() { e.tidy(ctx, edit, planted) }()
		if err := e.send(ctx, edit, planted.planting); err != nil {
			return false, err
		}
	}
	row, err := e.plan(ctx, e.Conditional(), edit)
	switch {
	case err != nil:
		return false, err
	case len(row.batch.ops) > 0:
	case edit.When == nil && edit.Unless == nil:
		return true, nil
	case len(row.facts) == 0:
		return e.judge(ctx, edit)
	default:
		// There was nothing to delete. To have that judged with the predicate
		// takes an operation, and this one changes no data.
		c := row.facts[0].column
		row.batch.unmark(c.Family, c.qualifier)
	}
	g, err := edit.guard(row, planted)
	if err != nil {
		return false, err
	}
	var otherwise *bigtable.Mutation
	if planted != nil {
		planted.remove(row.batch)
		otherwise, _ = planted.removal() // as long as the planting, which was not too long
	}
	change, err := row.batch.finish()
	if err != nil {
		return false, err
	}
	if !g.onMatch {
		change, otherwise = otherwise, change
	}
	matched, err := e.Check(ctx, edit.Key, g.predicate, change, otherwise)
	if err == nil {
		planted = nil
	}
	return matched == g.onMatch, err
}

// guard returns the guard for a plan, or errStartAgain if that needs more markers.
func (edit *Edit) guard(row *Row, planted *markers) (guard, error) {
	facts := simplify(row.facts)
	if planted == nil {
		if g, ok := directGuard(facts, edit.When, edit.Unless); ok {
			return g, nil
		}
	}
	columns := toMark(facts)
	switch {
	case edit.Unless != nil:
		return guard{}, errTooLong
	case anyAggregate(columns):
		return guard{}, errAggregateGuard
	case planted != nil && planted.cover(columns):
		return markedGuard(facts, edit.When, planted)
	case len(columns) == 0:
		_, err := markedGuard(facts, edit.When, newMarkers(nil))
		return guard{}, cmp.Or(err, errTooLong)
	}
	if edit.marked == nil {
		edit.marked = map[columnID]*Column{}
	}
	for _, c := range columns {
		edit.marked[c.id()] = c
	}
	return guard{}, errStartAgain
}

func (e *Editor) plan(ctx context.Context, table bigtable.TableAPI, edit *Edit) (*Row, error) {
	read := edit.Seen
	if edit.Seen = nil; read == nil && edit.Read != nil {
		var err error
		if read, err = e.read(ctx, table, edit, edit.Read); err != nil {
			return nil, err
		}
	}
	row := Load(read, edit.Now, edit.Family)
	row.absencesOnly = edit.Unless != nil
	return row, edit.Plan(row)
}

// judge tries the predicate of an edit that has nothing to write. A read does
// it, since Bigtable takes no conditional write without operations.
func (e *Editor) judge(ctx context.Context, edit *Edit) (bool, error) {
	found, err := e.read(ctx, e.Conditional(), edit, btfilter.Chain(edit.When, edit.Unless, btfilter.First(1), btfilter.StripValue))
	return (len(found) > 0) == (edit.When != nil), err
}

func (e *Editor) read(ctx context.Context, table bigtable.TableAPI, edit *Edit, f btfilter.Filter) (bigtable.Row, error) {
	e.Telemetry.ExtraRPC(ctx, e.Name, edit.Purpose)
	return table.ReadRow(ctx, edit.Key, bigtable.RowFilter(btclient.Filter(f)))
}

func (e *Editor) send(ctx context.Context, edit *Edit, build func() (*bigtable.Mutation, error)) error {
	m, err := build()
	if err != nil {
		return err
	}
	e.Telemetry.ExtraRPC(ctx, e.Name, edit.Purpose)
	return e.Conditional().Apply(ctx, edit.Key, m)
}

// tidy removes the markers of an attempt that sent no conditional write. Any
// that it fails to remove are expired cells, which the collector takes.
func (e *Editor) tidy(ctx context.Context, edit *Edit, planted *markers) {
	if planted != nil {
		_ = e.send(ctx, edit, planted.removal)
	}
}

// Conditional returns the table that takes conditional writes.
func (e *Editor) Conditional() bigtable.TableAPI {
	if e.SingleCluster != nil {
		return e.SingleCluster
	}
	return e.Table
}

// Check sends a conditional write, and reports whether its predicate matched.
func (e *Editor) Check(ctx context.Context, key string, predicate btfilter.Filter, ifMatched, otherwise *bigtable.Mutation) (matched bool, err error) {
	m := bigtable.NewCondMutation(btclient.Filter(predicate), ifMatched, otherwise)
	err = e.Conditional().Apply(ctx, key, m, bigtable.GetCondMutationResult(&matched))
	return matched, ExplainRouting(err)
}

// ErrRouting is why an edit failed whose guard the app profile forbids.
var ErrRouting = errors.New("this call needs a conditional write, which multi-cluster routing forbids; " +
	"use an app profile with single-cluster routing and single-row transactions, or give a table with one as Config.SingleCluster")

// ExplainRouting adds the way out to the error with which an app profile refuses
// a conditional write. Other errors it returns as they are.
func ExplainRouting(err error) error {
	if status.Code(err) != codes.FailedPrecondition {
		return err
	}
	message := strings.ToLower(err.Error())
	for _, word := range []string{"app profile", "transaction", "routing"} {
		if strings.Contains(message, word) {
			return refusal.Errorf("%w: %w: %w", expiry.ErrUnsupported, ErrRouting, err)
		}
	}
	return err
}
