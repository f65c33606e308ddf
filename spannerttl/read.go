package spannerttl

import (
	"errors"
	"slices"

	"cloud.google.com/go/spanner/apiv1/spannerpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/internal/spannerwire"
)

// A readPlan is how a key read hides expired rows: as a query where it has one,
// and else as a key read of its columns, whose stream goes through its sieve.
type readPlan struct {
	query   spannerplan.Statement
	columns []string
	sieve   *spannerwire.Sieve
	hides   *spannerschema.Table // nil where it hides nothing
	// rejected is set for a read that does not fit the schema. It goes as it is, so
	// that Spanner words the error, and this is the error if Spanner accepts it.
	rejected error
}

// A readKind is what a plan may use.
type readKind uint8

const (
	streamed readKind = iota
	partitioned
	atOnce
)

// planRead looks at the schema again if the read does not fit it.
func (c *call) planRead(req *spannerpb.ReadRequest, kind readKind) (readPlan, error) {
	plan, err := c.planReadOnce(req, kind)
	if errors.Is(err, spannerplan.ErrInvalid) && !c.resumed {
		if err := c.reload(); err != nil {
			return plan, err
		}
		plan, err = c.planReadOnce(req, kind)
	}
	if errors.Is(err, spannerplan.ErrInvalid) {
		return readPlan{columns: req.GetColumns(), rejected: refusal.Errorf(
			"%w: the read of %q does not fit the schema that the database role can see, so its rows cannot be judged; check the role's grants",
			expiry.ErrSchemaMismatch, req.GetTable())}, nil
	}
	return plan, err
}

func (c *call) planReadOnce(req *spannerpb.ReadRequest, kind readKind) (plan readPlan, err error) {
	plan.columns = req.GetColumns()
	t := c.schema.Table(req.GetTable())
	if t == nil {
		return plan, spannerplan.ErrInvalid
	}
	c.table = t.Name
	if d := directiveOf(c.ctx); d != nil && d.life {
		return c.planLife(d, t, req.GetKeySet())
	}
	switch {
	case !t.Expires || expiry.ScopeOf(c.ctx, t.Name).IncludeExpired:
	case t.Err != nil:
		err = t.Err
	case len(plan.columns) == 0:
		err = spannerplan.ErrInvalid
	case kind == partitioned && len(t.Owners) > 0:
		err = refusal.Errorf("%w: rows of table %s expire with those of %s, which a partitioned read cannot look at; use an ordinary read, or expiry.IncludeExpired",
			expiry.ErrUnsupported, t.Name, t.Owners[0].Parent.Name)
	case kind != atOnce && spannerplan.CanSieve(t, req):
		place := slices.IndexFunc(plan.columns, func(name string) bool { return t.Column(name) == t.Policy.Column })
		plan.columns = spannerwire.SieveColumns(plan.columns, t.Policy.Column.Name, place)
		plan.hides, plan.sieve = t, spannerwire.NewSieve(len(plan.columns), place, t.Policy.Shift.Cutoff(c.now()))
	default:
		if kind == partitioned {
			req = shallow(req)
			req.OrderBy = spannerpb.ReadRequest_ORDER_BY_NO_ORDER
		}
		plan.hides = t
		plan.query, err = c.schema.planner.Read(t, req, c.now())
	}
	return plan, err
}

// planLife plans the read behind [Client.Inspect] and [Client.Touch].
func (c *call) planLife(d *directive, t *spannerschema.Table, keys *spannerpb.KeySet) (plan readPlan, err error) {
	d.table, d.key, d.now = t, keys.GetKeys()[0].GetValues(), c.now()
	switch {
	case t.Err != nil:
		err = t.Err
	case len(t.Owners) == 0:
		plan.columns = spannerplan.LifeColumns(t)
	default:
		plan.query, err = c.schema.planner.LifeQuery(t, keys)
	}
	return plan, err
}

func (c *call) asRead(req *spannerpb.ReadRequest, plan readPlan, serverToken []byte) *spannerpb.ReadRequest {
	out := shallow(req)
	out.Transaction, out.Columns, out.ResumeToken = c.transaction(), plan.columns, serverToken
	return out
}

func (c *call) asQuery(req *spannerpb.ReadRequest, plan readPlan, serverToken []byte) *spannerpb.ExecuteSqlRequest {
	return &spannerpb.ExecuteSqlRequest{
		Session: c.session, Transaction: c.transaction(), ResumeToken: serverToken,
		Sql: plan.query.SQL, Params: plan.query.Params, ParamTypes: plan.query.Types,
		PartitionToken: req.GetPartitionToken(), RequestOptions: req.GetRequestOptions(),
		DirectedReadOptions: req.GetDirectedReadOptions(), DataBoostEnabled: req.GetDataBoostEnabled(),
	}
}

func (s *stream) openRead(req *spannerpb.ReadRequest) error {
	r, err := s.resume(req.GetResumeToken())
	if err != nil {
		return err
	}
	if err := s.enter(req.GetSession(), req.GetRequestOptions(), req.GetTransaction()); err != nil {
		return err
	}
	kind := streamed
	if len(req.GetPartitionToken()) > 0 {
		kind = partitioned
	}
	plan, err := s.planRead(req, kind)
	if err != nil {
		return err
	}
	if s.token, s.sieve, s.rejected = r.Server, plan.sieve, plan.rejected; s.sieve != nil {
		s.sieve.Cursor = r.Cursor
	}
	if s.startWatch(req, plan); plan.query.SQL != "" {
		s.server, err = s.conn.open(s.ctx, spannerpb.Spanner_ExecuteStreamingSql_FullMethodName, s.asQuery(req, plan, r.Server))
	} else {
		s.server, err = s.conn.open(s.ctx, s.method, s.asRead(req, plan, r.Server))
	}
	return err
}

// read serves the unary call, which only the low-level client makes.
func (c *call) read(req *spannerpb.ReadRequest, reply *spannerpb.ResultSet) error {
	if err := c.enter(req.GetSession(), req.GetRequestOptions(), req.GetTransaction()); err != nil {
		return err
	}
	plan, err := c.planRead(req, atOnce)
	switch {
	case err != nil:
		return err
	case plan.rejected != nil:
		return plan.rejected
	case plan.query.SQL != "":
		return c.forwardForResult(spannerpb.Spanner_ExecuteSql_FullMethodName, c.asQuery(req, plan, nil), reply)
	default:
		return c.forwardForResult(spannerpb.Spanner_Read_FullMethodName, c.asRead(req, plan, nil), reply)
	}
}

// partitionRead plans as each partition will, in whichever process runs it:
// Spanner insists that their requests match.
func (c *call) partitionRead(req *spannerpb.PartitionReadRequest, reply *spannerpb.PartitionResponse) error {
	if err := c.enter(req.GetSession(), nil, req.GetTransaction()); err != nil {
		return err
	}
	plan, err := c.planRead(&spannerpb.ReadRequest{Table: req.GetTable(), Index: req.GetIndex(), Columns: req.GetColumns(), KeySet: req.GetKeySet()}, partitioned)
	if err != nil {
		return err
	}
	if q := plan.query; q.SQL != "" {
		return c.forwardForPartitions(spannerpb.Spanner_PartitionQuery_FullMethodName, &spannerpb.PartitionQueryRequest{
			Session: c.session, Transaction: c.transaction(), PartitionOptions: req.GetPartitionOptions(),
			Sql: q.SQL, Params: q.Params, ParamTypes: q.Types,
		}, reply)
	}
	out := shallow(req)
	out.Transaction, out.Columns = c.transaction(), plan.columns
	return c.forwardForPartitions(spannerpb.Spanner_PartitionRead_FullMethodName, out, reply)
}
