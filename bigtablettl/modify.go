package bigtablettl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"cloud.google.com/go/bigtable"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btrow"
	"github.com/cloudttl/cloudttl/internal/telemetry"
)

// ApplyReadModifyWrite increments and appends atomically, as the client's
// does. A live cell keeps its expiry. An absent or expired one starts from
// nothing, with a new lifetime. It needs single-cluster routing.
//
// The server's own operation would build on an expired value, so wherever a
// cell can expire this is a read and a conditional write, tried until it holds.
func (t *Table) ApplyReadModifyWrite(ctx context.Context, row string, m *bigtable.ReadModifyWrite) (bigtable.Row, error) {
	if m == nil {
		return nil, errNilMutation
	}
	mod := modification{call: t.begin(ctx), key: row, request: m, rules: btclient.Rules(m)}
	result, err := mod.run(ctx)
	return result, t.refused(ctx, err)
}

// A modification is one ApplyReadModifyWrite call.
type modification struct {
	call
	key     string
	request *bigtable.ReadModifyWrite
	rules   []*btpb.ReadModifyWriteRule

	looked bool                        // the schema is fresh
	absent []*btpb.ReadModifyWriteRule // those for unconfigured columns with no cell
	result bigtable.Row
}

// Outcomes of a plan that call for another step first.
var (
	errLookFirst   = errors.New("the rule must be read again before a value is discarded by it")
	errLeaveToBare = errors.New("no value has expired, and the server can do it alone")
)

func (m *modification) run(ctx context.Context) (bigtable.Row, error) {
	const maxSeedings = 3 // more than one only if a rival keeps deleting the seed
	for seedings := 0; ; {
		err := m.try(ctx)
		switch {
		case err == nil:
			return m.result, nil
		case errors.Is(err, errLeaveToBare):
			return m.sendBare(ctx, m.request)
		case errors.Is(err, errLookFirst):
			m.looked = true
			m.schema, err = m.schemas.fresh(ctx, m.now)
		case errors.Is(err, btrow.ErrAbsentColumn) && seedings < maxSeedings:
			seedings++
			m.telemetry.ExtraRPC(ctx, m.name, telemetry.ReadModifyWrite)
			_, err = m.sendBare(ctx, seed(m.absent))
		}
		if err != nil {
			return nil, err
		}
	}
}

func (m *modification) sendBare(ctx context.Context, request *bigtable.ReadModifyWrite) (bigtable.Row, error) {
	row, err := m.editor.Conditional().ApplyReadModifyWrite(ctx, m.key, request)
	return row, btrow.ExplainRouting(err)
}

// seed creates the rules' columns as zero or empty, on which the rules give
// what they would on nothing. A cell that exists keeps its value.
func seed(rules []*btpb.ReadModifyWriteRule) *bigtable.ReadModifyWrite {
	request := bigtable.NewReadModifyWrite()
	for _, rule := range rules {
		if _, ok := rule.Rule.(*btpb.ReadModifyWriteRule_IncrementAmount); ok {
			request.Increment(rule.FamilyName, string(rule.ColumnQualifier), 0)
		} else {
			request.AppendValue(rule.FamilyName, string(rule.ColumnQualifier), nil)
		}
	}
	return request
}

func (m *modification) try(ctx context.Context) error {
	var needs btrow.Needs
	stamps := make([]btrow.Stamp, len(m.rules))
	s := stamper{call: &m.call, key: m.key}
	canExpire := false
	for i, rule := range m.rules {
		f := m.family(rule.FamilyName)
		stamp, err := s.stampRule(ctx, f, rule)
		if err != nil {
			return f.refuse(err)
		}
		stamps[i], canExpire = *stamp, canExpire || !f.Ageless
		needs.Newest(&f.Family, string(rule.ColumnQualifier), true)
	}
	if !canExpire {
		return errLeaveToBare
	}
	return m.Table.run(ctx, m.edit(m.key, telemetry.ReadModifyWrite, &needs, func(row *btrow.Row) error { return m.plan(ctx, row, stamps) }))
}

func (s *stamper) stampRule(ctx context.Context, f *family, rule *btpb.ReadModifyWriteRule) (*btrow.Stamp, error) {
	switch rule.Rule.(type) {
	case *btpb.ReadModifyWriteRule_AppendValue, *btpb.ReadModifyWriteRule_IncrementAmount:
	default:
		return nil, unknownOperation(fmt.Sprintf("%T", rule.Rule))
	}
	if err := cmp.Or(f.broken, s.checkQualifier(f, rule.ColumnQualifier)); err != nil {
		return nil, err
	}
	if !f.IsManaged() {
		return &btrow.Stamp{Stored: btformat.Stamp(s.now)}, nil
	}
	if f.Aggregate {
		return nil, fmt.Errorf("%w: it is an aggregate family; use AddIntToCell", expiry.ErrUnsupported)
	}
	return s.stamp(ctx, f, string(rule.ColumnQualifier), Expires(expiry.Keep()))
}

func (m *modification) plan(ctx context.Context, row *btrow.Row, stamps []btrow.Stamp) error {
	columns := make([]*btrow.Column, len(m.rules))
	var anyManaged, anyLive, anyExpired bool
	m.absent = nil
	for i, rule := range m.rules {
		c := row.Column(m.format(rule.FamilyName), string(rule.ColumnQualifier))
		_, live := c.Newest()
		expired := !live && len(c.Expired) > 0
		switch {
		case expired && c.Family.Shift > 0 && !m.looked: // an expiry timestamp depends on no rule
			return errLookFirst
		case !live && !expired && !c.Family.IsManaged() && !slices.Contains(columns, c):
			m.absent = append(m.absent, rule)
		}
		columns[i], anyManaged, anyLive, anyExpired = c, anyManaged || c.Family.IsManaged(), anyLive || live, anyExpired || expired
	}
	if anyLive && !anyManaged && !anyExpired {
		return errLeaveToBare
	}
	results := map[*btrow.Column]btrow.Version{}
	for i, c := range columns {
		v, err := c.Modify(m.rules[i], stamps[i])
		if err != nil {
			return err
		}
		results[c] = v
	}
	m.result = bigtable.Row{}
	for _, c := range row.Columns() {
		if v, ok := results[c]; ok {
			m.result[c.Family.Name] = append(m.result[c.Family.Name], m.item(m.key, c, v))
		}
	}
	if anyExpired {
		m.telemetry.Reclaimed(ctx, m.name, 1)
	}
	return nil
}
