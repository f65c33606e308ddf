package spannerttl

import (
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

// Stamps reports whether a statement may choose the expiry of rows, so that its
// context matters. Code that replays statements must give such a one its own again.
func (c *Client) Stamps(sql string) bool {
	plan, _, err := c.m.current().filter.Plan(sql)
	return err == nil && plan.DML && (len(plan.Unknown) > 0 || plan.Write != nil && plan.Write.Stamps())
}

// rewriteSQL rewrites a query or DML statement, and clears its way. It returns an
// answer only where it ran the statement too.
func (c *call) rewriteSQL(req *spannerpb.ExecuteSqlRequest) (answer *spannerpb.ResultSet, err error) {
	st, w, err := c.guard(req, c.mode == partitionedDML || len(req.GetPartitionToken()) > 0)
	if err == nil && w != nil {
		st, answer, err = c.write(st, w, req)
	}
	if err != nil || answer != nil {
		return answer, err
	}
	out := st.merged()
	req.Sql, req.Params, req.ParamTypes = out.SQL, out.Params, out.Types
	return nil, nil
}

func (c *call) rewritePartitionQuery(req *spannerpb.PartitionQueryRequest) error {
	st, _, err := c.guard(req, true)
	out := st.merged()
	req.Sql, req.Params, req.ParamTypes = out.SQL, out.Params, out.Types
	return err
}

// An sqlRequest is any message that holds a statement.
type sqlRequest interface {
	GetSql() string
	GetParams() *structpb.Struct
	GetParamTypes() map[string]*spannerpb.Type
}

// guard returns a statement that skips expired rows and, for DML, what else it needs.
func (c *call) guard(req sqlRequest, partitioned bool) (sqlStatement, *sqlfilter.Write, error) {
	st := sqlStatement{Statement: spannerplan.Statement{SQL: req.GetSql(), Params: req.GetParams(), Types: req.GetParamTypes()}}
	plan, err := c.planSQL(st.SQL)
	if expiry.ScopeOf(c.ctx, "").IncludeExpired {
		if err == nil && !plan.DML || refusal.Reason(err) != "" && (c.mode == readOnly || !sqlfilter.MayWrite(c.m.cfg.Dialect, st.SQL)) {
			return st, nil, nil
		}
	}
	if err != nil {
		return st, nil, err
	}
	nowKey := plan.NowKey
	if plan.Write != nil {
		c.table, nowKey = plan.Write.Table, plan.Write.NowKey
	}
	if st.SQL = plan.SQL; partitioned {
		st.SQL, err = plan.Partitioned()
	}
	if nowKey != "" {
		st.added = []sqlParam{{nowKey, c.nowValue(), sqlTimestamp}}
	}
	return st, plan.Write, err
}

// planSQL plans a statement. A name that the schema lacks may be that of a new
// table with a deletion policy, so the schema is then read again.
func (c *call) planSQL(sql string) (*sqlfilter.Plan, error) {
	plan, cached, err := c.schema.filter.Plan(sql)
	c.m.rec.SQLCache(c.ctx, cached)
	if err != nil || len(plan.Unknown) == 0 || c.reloaded || c.resumed {
		return plan, err
	}
	if err := c.reload(); err != nil {
		return nil, err
	}
	plan, _, err = c.schema.filter.Plan(sql)
	return plan, err
}

// write stamps one DML statement and deletes the expired rows in its way. Where
// the statement can go in one call with those deletes, it returns its answer.
func (c *call) write(st sqlStatement, w *sqlfilter.Write, req *spannerpb.ExecuteSqlRequest) (_ sqlStatement, _ *spannerpb.ResultSet, err error) {
	run := &sqlRun{call: c, write: w, sqlStatement: st, ask: c.query}
	var x sqlfilter.Execution = run
	switch {
	case req.GetQueryMode() == spannerpb.ExecuteSqlRequest_PLAN || c.mode == readOnly: // it will write nothing
		x = dryRun{run}
	case c.mode == partitionedDML && len(w.Reclaims) > 0 && !w.Deletes:
		return st, nil, refusal.Errorf("%w: an expired row of %s could stand in the way of the values that this statement sets, and partitioned DML cannot delete it first; run the statement in an ordinary transaction",
			expiry.ErrUnsupported, w.Reclaims[0].Table)
	case c.mode == partitionedDML:
		run.ask = c.outside().query
	}
	if st, err = run.stamp(x); err != nil || x != run || c.mode != readWrite || c.resumed {
		return st, nil, err
	}
	b := sqlBatch{call: c}
	if b.reclaim(run); len(b.pending) == 0 {
		return st, nil, nil
	}
	// A batch returns no rows or statistics, and takes no options for the optimizer.
	options := req.GetQueryOptions()
	if w.Returns || req.GetQueryMode() != spannerpb.ExecuteSqlRequest_NORMAL || options.GetOptimizerVersion()+options.GetOptimizerStatisticsPackage() != "" {
		return st, nil, b.flush()
	}
	answer, err := b.finishWith(st)
	return st, answer, err
}
