package spannerttl

import (
	"strings"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/internal/telemetry"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

var _, _ sqlfilter.Execution = (*sqlRun)(nil), dryRun{}

// An sqlRun is one run of a DML statement.
type sqlRun struct {
	spannerplan.Statement // guarded, and not yet stamped
	call                  *call
	write                 *sqlfilter.Write
	ask                   func(table string, op telemetry.Op, st spannerplan.Statement) (*spannerpb.ResultSet, error)
	schema                *snapshot // that it was planned by
	stamper               *stamper
}

// with returns another statement over the parameters of the caller's and the time.
func (r *sqlRun) with(sql string) spannerplan.Statement {
	st := r.Statement
	st.SQL = sql
	return st
}

// reclaiming returns a reclaim's statement. It has only the parameters that it
// uses, since the others may be large.
func (r *sqlRun) reclaiming(reclaim sqlfilter.Reclaim) spannerplan.Statement {
	values, types := make(map[string]*structpb.Value, len(reclaim.Params)), make(map[string]*spannerpb.Type, len(reclaim.Params))
	for _, key := range reclaim.Params {
		v, ok := r.Params.GetFields()[key]
		if !ok { // it is bound in another case, or not at all
			return r.with(reclaim.Delete)
		}
		if values[key] = v; r.Types[key] != nil {
			types[key] = r.Types[key]
		}
	}
	return spannerplan.Statement{SQL: reclaim.Delete, Params: &structpb.Struct{Fields: values}, Types: types}
}

// stamp returns the statement to send.
func (r *sqlRun) stamp(x sqlfilter.Execution) (spannerplan.Statement, error) {
	r.schema = r.call.schema
	if !r.write.Stamps() {
		return r.Statement, nil
	}
	r.stamper = r.call.stamper(r.schema.Table(r.write.Table))
	sql, bindings, err := r.write.Stamp(x)
	for _, b := range bindings { // guard gave the run maps of its own
		r.Params.Fields[b.Key], r.Types[b.Key] = bound(b)
	}
	return r.with(sql), err
}

func bound(b sqlfilter.Binding) (*structpb.Value, *spannerpb.Type) {
	switch {
	case b.Customers != nil:
		list := &structpb.ListValue{Values: make([]*structpb.Value, len(b.Customers))}
		for i, customer := range b.Customers {
			list.Values[i] = structpb.NewStringValue(customer)
		}
		return structpb.NewListValue(list), sqlTexts
	case b.Time == "":
		return neverNull, sqlTimestamp
	}
	return structpb.NewStringValue(b.Time), sqlTimestamp
}

func (r *sqlRun) Param(key string) (string, bool) {
	v, ok := r.Params.GetFields()[key]
	if !ok { // GoogleSQL ignores the case of a parameter's name
		for name, other := range r.Params.GetFields() {
			if strings.EqualFold(name, key) {
				v, ok = other, true
			}
		}
	}
	switch v.GetKind().(type) {
	case *structpb.Value_StringValue, *structpb.Value_NullValue:
		return v.GetStringValue(), ok
	}
	return "", false
}

func (r *sqlRun) Query(sql string) ([][]string, error) {
	op := telemetry.Keep
	if r.stamper.table.Customer != nil {
		op = telemetry.FindCustomer
	}
	answer, err := r.ask(r.write.Table, op, r.with(sql))
	return spannerschema.Strings(answer.GetRows()), err
}

func (r *sqlRun) Restamps() bool {
	l := r.stamper.scope.Lifetime
	return !l.IsZero() && !l.IsKeep()
}

func (r *sqlRun) Choose(customer string, own expiry.Lifetime) (expiry.Choice, error) {
	return r.stamper.chooseWith(customer, own)
}

func (r *sqlRun) Stored(customer string, choice expiry.Choice) (string, error) {
	v, err := r.stamper.stored(customer, choice)
	return v.GetStringValue(), err
}

// A dryRun stamps a statement that will only be planned: it has the columns of
// a real one, and asks neither the policy nor the database.
type dryRun struct{ *sqlRun }

func (dryRun) Query(string) ([][]string, error) { return nil, nil }

func (dryRun) Choose(string, expiry.Lifetime) (expiry.Choice, error) {
	return expiry.Choice{Lifetime: expiry.Never()}, nil
}

func (dryRun) Stored(string, expiry.Choice) (string, error) {
	return neverNotNull.GetStringValue(), nil
}
