package spannerttl

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

// A stamper chooses the expiry of the rows that one call writes to one
// configured table.
type stamper struct {
	ctx   context.Context
	rec   *telemetry.Recorder
	table *spannerschema.Table
	rule  expiry.Rule
	scope expiry.Scope
	now   time.Time

	// Rows share the values that they have in common.
	written  *structpb.Value
	lifetime expiry.Lifetime
	value    *structpb.Value                     // of lifetime
	values   map[expiry.Lifetime]*structpb.Value // of earlier ones
}

func (c *call) stamper(t *spannerschema.Table) *stamper {
	// A policy may make calls of its own, which must not inherit this one's headers.
	return c.m.stamper(metadata.NewOutgoingContext(c.ctx, nil), t, c.now())
}

func (m *middleware) stamper(ctx context.Context, t *spannerschema.Table, now time.Time) *stamper {
	return &stamper{
		ctx: ctx, rec: m.rec, table: t, now: now, scope: expiry.ScopeOfFold(ctx, t.ConfigName),
		rule: expiry.Rule{Policy: m.cfg.Tables[t.ConfigName].Policy, Shift: t.Policy.Shift, NeedsCustomer: t.Customer != nil},
	}
}

// choose picks a row's lifetime. given is the value that the write has for the
// policy's column, or zero.
func (s *stamper) choose(customer string, given time.Time) (expiry.Choice, error) {
	var own expiry.Lifetime
	if !given.IsZero() {
		own = expiry.At(given.Add(time.Duration(s.rule.Shift)))
	}
	return s.chooseWith(customer, own)
}

func (s *stamper) chooseWith(customer string, own expiry.Lifetime) (expiry.Choice, error) {
	choice, err := s.rule.Choose(s.ctx, s.scope, expiry.Target{Table: s.table.ConfigName, Customer: customer}, own)
	return choice, s.refuse(err)
}

func (s *stamper) refuse(err error) error {
	if err == nil {
		return nil
	}
	return refusal.Errorf("table %s: %w", s.table.Name, err)
}

// stored returns the value of the policy's column for a choice, and records the write.
func (s *stamper) stored(customer string, choice expiry.Choice) (*structpb.Value, error) {
	if s.value == nil || choice.Lifetime != s.lifetime {
		if err := s.switchTo(choice); err != nil {
			return nil, err
		}
	}
	s.record(customer, choice)
	return s.value, nil
}

func (s *stamper) record(customer string, choice expiry.Choice) {
	s.rec.Write(s.ctx, s.table.Name, cmp.Or(customer, s.scope.Customer), choice, s.now)
}

func (s *stamper) switchTo(choice expiry.Choice) error {
	if s.value != nil {
		if s.values == nil {
			s.values = map[expiry.Lifetime]*structpb.Value{}
		}
		s.values[s.lifetime] = s.value
	}
	value := s.values[choice.Lifetime]
	if value == nil {
		expires, err := choice.Expiry(s.now, s.now)
		if err != nil {
			return s.refuse(err)
		}
		value = spannerplan.StampValue(s.table.Policy, expires)
	}
	s.lifetime, s.value = choice.Lifetime, value
	return nil
}

// givenValue returns v unless it is absent, NULL or the zero time, which structs
// and ORMs send for a field that nobody set. What is not a timestamp counts as
// given, with a zero time, and is left for Spanner to judge.
func givenValue(v *structpb.Value) (*structpb.Value, time.Time) {
	t, ok := spannerplan.Time(v)
	if ok && t.IsZero() {
		return nil, t
	}
	return v, t
}

// plan decides a row's stamp, or marks it as needing the stored row first.
func (s *stamper) plan(e *spannerplan.Entry) (err error) {
	given, _ := givenValue(e.Value(e.Stamp))
	changesRow := e.Op == spannerplan.Update || e.Op == spannerplan.Upsert
	switch {
	case e.Op == spannerplan.Update && given == nil && (s.scope.Lifetime.IsZero() || s.scope.Lifetime.IsKeep()):
		e.Decided.Sidecar, _ = givenValue(e.Value(e.Sidecar))
	case changesRow && s.table.Customer != nil && e.Customer < 0:
		e.LookUp = true
	default:
		e.Decided, e.LookUp, err = s.decide(e, nil, e.Op == spannerplan.Insert)
	}
	return err
}

// finish decides the stamp of a row that asked for the stored one.
func (s *stamper) finish(e *spannerplan.Entry, prior *spannerplan.Stored) (spannerplan.Stamp, error) {
	if prior == nil && e.Op == spannerplan.Update {
		return spannerplan.Stamp{}, nil // Spanner will answer NotFound
	}
	stamp, _, err := s.decide(e, prior, true)
	return stamp, err
}

// decide returns a row's stamp. Unless prior is known, it may ask for that instead.
func (s *stamper) decide(e *spannerplan.Entry, prior *spannerplan.Stored, known bool) (stamp spannerplan.Stamp, lookUp bool, err error) {
	customer := spannerplan.Customer(s.table.Customer, e.Value(e.Customer))
	if e.Customer < 0 && prior != nil && e.Op != spannerplan.Replace {
		customer = prior.Customer.GetStringValue()
	}
	given, at := givenValue(e.Value(e.Stamp))
	stamp.Sidecar, _ = givenValue(e.Value(e.Sidecar))
	if given != nil && at.IsZero() {
		stamp.Stamp = given
		return stamp, false, nil
	}
	choice, err := s.choose(customer, at)
	switch {
	case err != nil:
		return stamp, false, err
	case choice.Keep && !known:
		return stamp, true, nil
	case choice.Keep && prior != nil && prior.Stamp != nil:
		// Written back, since a replace clears them and an upsert must name every NOT NULL column.
		return spannerplan.Stamp{Stamp: prior.Stamp, Sidecar: cmp.Or(stamp.Sidecar, prior.Sidecar), Kept: true}, false, nil
	case choice.Source == expiry.FromData:
		if _, err := choice.Expiry(s.now, s.now); err != nil {
			return stamp, false, s.refuse(err)
		}
		stamp.Stamp = given
		s.record(customer, choice)
	default:
		stamp.Stamp, err = s.stored(customer, choice)
	}
	if s.table.Sidecar != nil && stamp.Sidecar == nil {
		if s.written == nil {
			s.written = spannerplan.Timestamp(s.now)
		}
		stamp.Sidecar = s.written
	}
	return stamp, false, err
}

// stampers are those of one commit, which seldom writes many tables.
type stampers struct {
	call *call
	all  []*stamper
}

func (ss *stampers) of(t *spannerschema.Table) *stamper {
	for _, s := range ss.all {
		if s.table == t {
			return s
		}
	}
	ss.all = append(ss.all, ss.call.stamper(t))
	return ss.all[len(ss.all)-1]
}

func (ss *stampers) plan(b *spannerplan.Batch) error {
	for i := range b.Entries {
		if e := &b.Entries[i]; e.Whole == nil && e.Table.ConfigName != "" {
			if err := ss.of(e.Table).plan(e); err != nil {
				ss.call.table = e.Table.Name
				return err
			}
		}
	}
	return nil
}

func (ss *stampers) finish(e *spannerplan.Entry, prior *spannerplan.Stored) (spannerplan.Stamp, error) {
	return ss.of(e.Table).finish(e, prior)
}
