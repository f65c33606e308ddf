package spannerttl

import (
	"slices"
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
	sqlStatement // guarded, with the time, and not yet stamped
	call         *call
	write        *sqlfilter.Write
	ask          func(table string, op telemetry.Op, st spannerplan.Statement) (*spannerpb.ResultSet, error)
	schema       *snapshot // that it was planned by
	stamper      *stamper
}

// using returns another statement over the time and some of the caller's
// parameters. The others may be large.
func (r *sqlRun) using(sql string, keys ...string) sqlStatement {
	st := sqlStatement{spannerplan.Statement{SQL: sql}, append(make([]sqlParam, 0, 2+len(keys)), r.added...)}
	for _, key := range keys {
		if v, t := r.param(key); v != nil && key != r.write.NowKey {
			st.added = append(st.added, sqlParam{key, v, t})
		}
	}
	return st
}

// param returns a parameter's value and type. Either may be nil.
func (r *sqlRun) param(key string) (*structpb.Value, *spannerpb.Type) {
	values := r.Params.GetFields()
	if values[key] == nil { // GoogleSQL ignores the case of a parameter's name
		for name := range values {
			if strings.EqualFold(name, key) {
				return values[name], r.Types[name]
			}
		}
	}
	return values[key], r.Types[key]
}

// isText reports whether v is NULL or travels as text, as integers and times do.
func isText(v *structpb.Value) bool {
	switch v.GetKind().(type) {
	case *structpb.Value_StringValue, *structpb.Value_NullValue:
		return true
	}
	return false
}

// stamp returns the statement to send.
func (r *sqlRun) stamp(x sqlfilter.Execution) (st sqlStatement, err error) {
	r.schema, st = r.call.schema, r.sqlStatement
	var bindings []sqlfilter.Binding
	if r.write.Stamps() {
		if r.stamper == nil {
			r.stamper = r.call.stamper(r.schema.Table(r.write.Table))
		}
		st.SQL, bindings, err = r.write.Stamp(x)
	}
	if st.added = slices.Clip(st.added); !strings.Contains(st.SQL, r.write.Now) {
		st.added = nil
	}
	for _, b := range bindings {
		st.added = append(st.added, bound(b))
	}
	return st, err
}

func bound(b sqlfilter.Binding) sqlParam {
	switch {
	case b.Customers != nil:
		list := &structpb.ListValue{Values: make([]*structpb.Value, len(b.Customers))}
		for i, customer := range b.Customers {
			list.Values[i] = structpb.NewStringValue(customer)
		}
		return sqlArray(b.Key, sqlText, list)
	case b.Time == "":
		return sqlParam{b.Key, structpb.NewNullValue(), sqlTimestamp}
	}
	return sqlParam{b.Key, structpb.NewStringValue(b.Time), sqlTimestamp}
}

func (r *sqlRun) Param(key string) (string, bool) {
	v, _ := r.param(key)
	return v.GetStringValue(), isText(v)
}

func (r *sqlRun) Query(sql string) ([][]string, error) {
	op := telemetry.Keep
	if r.stamper.table.Customer != nil {
		op = telemetry.FindCustomer
	}
	st := r.merged()
	st.SQL = sql
	answer, err := r.ask(r.write.Table, op, st)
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
	return spannerplan.Timestamp(spannerschema.LastDay).GetStringValue(), nil
}
