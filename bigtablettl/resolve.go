package bigtablettl

import (
	"bytes"
	"context"
	"fmt"

	"cloud.google.com/go/bigtable"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btrow"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// maxQualifier is the service's limit on a qualifier's length.
const maxQualifier = 16 << 10

// resolve checks a row's operations and chooses their lifetimes. It returns
// them in ops, if there is room.
func (s *stamper) resolve(ctx context.Context, ops []btrow.Op, key string, raw []*btpb.Mutation) ([]btrow.Op, error) {
	if cap(ops) < len(raw) {
		ops = make([]btrow.Op, len(raw))
	}
	ops = ops[:len(raw)]
	s.startRow(key)
	f := s.last.family
	for i, m := range raw {
		op := &ops[i]
		*op = btrow.Op{Raw: m}
		name, ts, err := describe(op)
		if err != nil {
			return nil, err
		}
		if op.Kind == btrow.Pass {
			continue
		}
		if f == nil || f.Name != name {
			f = s.family(name)
		}
		if err := s.complete(ctx, op, f, ts); err != nil {
			return nil, f.refuse(err)
		}
	}
	return ops, nil
}

// describe fills in op from its wire form, and returns its family and timestamp.
func describe(op *btrow.Op) (family string, ts bigtable.Timestamp, err error) {
	aggregate := func(family string, qualifier, ts *btpb.Value) (string, bigtable.Timestamp, error) {
		op.Kind, op.Aggregates, op.Qualifier = btrow.Put, true, qualifier.GetRawValue()
		return family, bigtable.Timestamp(ts.GetRawTimestampMicros()), nil
	}
	switch m := op.Raw.GetMutation().(type) {
	case *btpb.Mutation_SetCell_:
		op.Kind, op.Qualifier, op.Value = btrow.Put, m.SetCell.ColumnQualifier, m.SetCell.Value
		return m.SetCell.FamilyName, bigtable.Timestamp(m.SetCell.TimestampMicros), nil
	case *btpb.Mutation_AddToCell_:
		return aggregate(m.AddToCell.FamilyName, m.AddToCell.ColumnQualifier, m.AddToCell.Timestamp)
	case *btpb.Mutation_MergeToCell_:
		return aggregate(m.MergeToCell.FamilyName, m.MergeToCell.ColumnQualifier, m.MergeToCell.Timestamp)
	case *btpb.Mutation_DeleteFromColumn_:
		op.Kind, op.Qualifier = btrow.DeleteColumn, m.DeleteFromColumn.ColumnQualifier
		if op.Start, op.End = btfilter.TimeBounds(m.DeleteFromColumn.TimeRange); op.Start != 0 || op.End != 0 {
			op.Kind = btrow.DeleteStored
		}
		return m.DeleteFromColumn.FamilyName, 0, nil
	case *btpb.Mutation_DeleteFromFamily_, *btpb.Mutation_DeleteFromRow_:
		return "", 0, nil
	default:
		return "", 0, unknownOperation(fmt.Sprintf("%T", m))
	}
}

func unknownOperation(kind string) error {
	return refusal.Errorf("%w: the operation %s is newer than this library; upgrade cloudttl", expiry.ErrUnsupported, kind)
}

// complete finishes an operation on one column.
func (s *stamper) complete(ctx context.Context, op *btrow.Op, f *family, ts bigtable.Timestamp) error {
	op.Family = &f.Family
	if err := s.checkQualifier(f, op.Qualifier); err != nil {
		return err
	}
	switch {
	case !f.IsManaged():
		if _, isLifetime := lifetimeIn(ts); isLifetime {
			return fmt.Errorf("%w: it is not configured, so a cell cannot have its own lifetime; add it to Config.Families", expiry.ErrUnsupported)
		}
		op.Kind, op.Aggregates = btrow.Pass, false
		return nil
	case op.Kind == btrow.DeleteColumn:
		return nil
	case f.broken != nil:
		return f.broken
	case op.Kind == btrow.DeleteStored:
		return s.resolveRange(op, f)
	case op.Aggregates && (f.Versions != btformat.KeepPerExpiry || f.Sidecar):
		return fmt.Errorf("%w: aggregate cells need KeepPerExpiry and no sidecar", expiry.ErrUnsupported)
	}
	stamp, err := s.stamp(ctx, f, btclient.Qualifier(op.Qualifier), ts)
	if err == nil {
		op.Stamp = *stamp
	}
	return err
}

func (c *call) checkQualifier(f *family, qualifier []byte) error {
	if bytes.HasPrefix(qualifier, []byte(btformat.SidecarPrefix)) && (f.IsManaged() || c.sidecar != btfilter.Set{}) {
		return fmt.Errorf("%w: qualifiers that start with %q are kept for sidecars; use another", expiry.ErrUnsupported, btformat.SidecarPrefix)
	}
	if limit := maxQualifier - len(btformat.SidecarPrefix); f.Sidecar && len(qualifier) > limit {
		return fmt.Errorf("%w: with a sidecar a qualifier holds at most %d bytes; shorten it", expiry.ErrUnsupported, limit)
	}
	return nil
}

func (c *call) resolveRange(op *btrow.Op, f *family) error {
	switch {
	case op.Start < 0 || op.End < 0 || op.End != 0 && op.End <= op.Start:
		return fmt.Errorf("%w: the range to delete is empty or negative; give a start before its end, in whole milliseconds", expiry.ErrUnsupported)
	case c.storedTime:
	case f.Sidecar:
		op.Kind = btrow.DeleteWritten
	default:
		return errNoWriteTimes
	}
	return nil
}

var errNoWriteTimes = fmt.Errorf("%w: its timestamps stand for expiries, so a range of write times means nothing there; set Family.Sidecar, or use bigtablettl.StoredTime", expiry.ErrUnsupported)

// refuse makes err a refusal that names the family.
func (f *family) refuse(err error) error {
	if err == f.broken { //nolint:errorlint // it is this very value or no relative of it
		return err
	}
	return refusal.Errorf("family %q: %w", f.Name, err)
}
