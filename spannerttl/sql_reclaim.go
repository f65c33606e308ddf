package spannerttl

import (
	"errors"
	"slices"
	"strings"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/internal/telemetry"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

// reclaim adds the steps that delete the expired rows in a statement's way. Where
// the statement before it is the same, it adds its keys to that one's lists.
func (b *sqlBatch) reclaim(run *sqlRun) {
	reclaims := run.write.Reclaims
	if b.lists == nil || b.last.write != run.write {
		b.lists = make([]*keyList, len(reclaims))
	}
	b.last = run
	for i, r := range reclaims {
		step := sqlStep{run: run, table: r.Table}
		keys, element := run.keys(r)
		switch {
		case keys == nil:
			step.sqlStatement = run.using(r.Delete, r.Params...)
		case b.lists[i].take(keys, r.Table == run.write.Table):
			continue
		default:
			b.lists[i], step.sqlStatement = &keyList{values: &structpb.ListValue{Values: keys}}, run.using(r.List.Delete)
			step.added = append(step.added, sqlArray(r.List.Key, element, b.lists[i].values))
		}
		b.pending = append(b.pending, step)
	}
}

// A keyList holds the keys of a reclaim that has yet to run.
type keyList struct {
	values *structpb.ListValue
	has    map[string]bool // nil until a second statement comes
}

// maxListedKeys is Spanner's limit on the values of IN.
const maxListedKeys = 10_000

// take adds a later statement's keys, if it can. Where the statements write the
// list's own table, an earlier one may leave an expired row under a repeated key.
func (l *keyList) take(keys []*structpb.Value, written bool) bool {
	if l == nil || len(l.values.GetValues())+len(keys) > maxListedKeys {
		return false
	}
	if l.has == nil {
		l.has = make(map[string]bool)
		for _, v := range l.values.GetValues() {
			l.has[v.GetStringValue()] = true
		}
	}
	if written && slices.ContainsFunc(keys, func(v *structpb.Value) bool { return l.has[v.GetStringValue()] }) {
		return false
	}
	for _, v := range keys {
		l.values.Values, l.has[v.GetStringValue()] = append(l.values.Values, v), true
	}
	return true
}

// keys returns the values for a reclaim's list and their type. It returns nil where
// there is no list, or where a parameter might need converting to the column's type.
func (r *sqlRun) keys(reclaim sqlfilter.Reclaim) ([]*structpb.Value, *spannerpb.Type) {
	if reclaim.List == nil {
		return nil, nil
	}
	element := r.schema.Table(reclaim.Table).Column(reclaim.List.Column).Wire
	if code := element.GetCode(); code != spannerpb.TypeCode_INT64 && code != spannerpb.TypeCode_STRING && code != spannerpb.TypeCode_BYTES {
		return nil, nil
	}
	keys := make([]*structpb.Value, len(reclaim.List.Params))
	for i, name := range reclaim.List.Params {
		v, t := r.param(name)
		if keys[i] = v; !isText(v) || t != nil && t.GetCode() != element.GetCode() {
			return nil, nil
		}
	}
	return keys, element
}

// reclaimsOf returns how many of the first steps are the reclaims of one statement.
func reclaimsOf(steps []sqlStep) (n int) {
	for n < len(steps) && steps[n].run != nil && steps[n].run == steps[0].run {
		n++
	}
	return n
}

// needed leaves out the reclaims that have nothing to delete, for statements that
// write the commit timestamp. After the first, the transaction cannot read the table.
func (c *call) needed(steps []sqlStep) (kept []sqlStep, err error) {
	for len(steps) > 0 {
		n, found := max(1, reclaimsOf(steps)), true
		if run := steps[0].run; run != nil && run.write.CommitTimestamp {
			if found, err = c.lookOutside(steps[:n]); err != nil {
				return nil, err
			}
		}
		if found {
			kept = append(kept, steps[:n]...)
		}
		steps = steps[n:]
	}
	return kept, nil
}

// lookOutside reports whether one statement's reclaims would delete anything. It
// asks outside the transaction.
func (c *call) lookOutside(steps []sqlStep) (bool, error) {
	tests := make([]string, len(steps))
	var st sqlStatement
	for i, s := range steps {
		tests[i], st.added = sqlfilter.Exists(s.SQL), append(st.added, s.added...)
	}
	st.SQL = "SELECT " + strings.Join(tests, " OR ")
	answer, err := c.outside().query(c.table, telemetry.Reclaim, st.merged())
	for _, row := range answer.GetRows() {
		for _, v := range row.GetValues() {
			return v.GetBoolValue(), err
		}
	}
	return false, err
}

// confirmReclaims takes a fresh look at the deletion policies if steps deleted
// anything. Unless those are what the steps went by, it undoes the transaction.
func (c *call) confirmReclaims(steps []sqlStep, results []*spannerpb.ResultSet) error {
	confirmed := false
	for i, s := range steps {
		n := results[i].GetStats().GetRowCountExact()
		if s.run == nil || n == 0 {
			continue
		}
		if !confirmed {
			// A batch may have read the schema again since it planned this step.
			changed, err := c.freshLook()
			if err != nil {
				c.release() // the caller could still commit the deletes
				return err
			}
			if changed || s.run.schema != c.schema {
				c.m.rec.Conflict(c.ctx, c.table, telemetry.Reclaim)
				return c.abort("the schema changed")
			}
			confirmed = true
		}
		c.m.rec.Reclaimed(c.ctx, s.table, n)
	}
	return nil
}

// reclaimAfter recovers from the rejection of one statement's reclaims. The
// transaction may be unable to read the table, after PENDING_COMMIT_TIMESTAMP(),
// or the role to delete from it. Neither matters where nothing is in the way. If
// something is, it is deleted apart, and the caller's transaction starts again.
func (c *call) reclaimAfter(rejection error, steps []sqlStep) error {
	denied := status.Code(rejection) == codes.PermissionDenied
	if !denied && !mayBeSchemaChange(rejection) {
		return rejection
	}
	found, err := c.lookOutside(steps)
	switch {
	case err != nil:
		if stale := c.schema; !denied && c.reload() == nil && c.schema != stale {
			return c.abort("the schema changed")
		}
		return rejection
	case !found:
		return nil
	case denied:
		return rejection
	}
	c.release()
	_, err = c.alone(func(own *call) ([]*spannerpb.Mutation, error) {
		reply, err := own.update(c.table, telemetry.Reclaim, batchStatements(steps)...)
		if err == nil {
			err = status.ErrorProto(reply.GetStatus())
		}
		if err == nil && own.confirmReclaims(steps, reply.GetResultSets()) != nil {
			err = errUnconfirmed
		}
		return nil, err
	})
	if err != nil && !errors.Is(err, errUnconfirmed) {
		return err
	}
	return aborted("expired rows were in its way")
}

// errUnconfirmed keeps deletes that went by an old schema from being tried again.
var errUnconfirmed = errors.New("cloudttl: the deletion policies could not be confirmed")
