package bigtableemu

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type column struct{ family, qualifier string }

// ReadModifyWriteRow is a read and a write in one turn. The backend's own call
// would stamp the cells by the wall clock.
func (s *dataService) ReadModifyWriteRow(ctx context.Context, req *bigtablepb.ReadModifyWriteRowRequest) (*bigtablepb.ReadModifyWriteRowResponse, error) {
	return withTable(s.store, req.GetTableName(), func(t *table) (*bigtablepb.ReadModifyWriteRowResponse, error) {
		if err := s.checkRouting(req.GetAppProfileId()); err != nil {
			return nil, err
		}
		row, err := s.backend.client.Open(t.storedID).ReadRow(context.WithoutCancel(ctx), string(req.GetRowKey()),
			bigtable.RowFilter(bigtable.LatestNFilter(1)))
		if err != nil {
			return nil, err
		}
		cells, err := applyRules(row, req.GetRules(), t.truncate(s.now().UnixMicro()))
		if err != nil {
			return nil, err
		}
		write := &bigtablepb.MutateRowRequest{TableName: t.storedName, RowKey: req.GetRowKey()}
		for _, c := range cells {
			write.Mutations = append(write.Mutations, &bigtablepb.Mutation{Mutation: &bigtablepb.Mutation_SetCell_{SetCell: c}})
		}
		if err := s.admit(t, write.GetRowKey(), write.GetMutations()); err != nil {
			return nil, err
		}
		if _, err := s.backend.data.MutateRow(t.dataContext(ctx), write); err != nil {
			return nil, err
		}
		return &bigtablepb.ReadModifyWriteRowResponse{Row: rowOf(req.GetRowKey(), cells)}, nil
	})
}

// applyRules returns the new cells, in the order of a row.
func applyRules(row bigtable.Row, rules []*bigtablepb.ReadModifyWriteRule, now int64) ([]*bigtablepb.Mutation_SetCell, error) {
	var cells []*bigtablepb.Mutation_SetCell
	changed := map[column]*bigtablepb.Mutation_SetCell{}
	for _, rule := range rules {
		col := column{rule.GetFamilyName(), string(rule.GetColumnQualifier())}
		cell, exists := changed[col]
		if !exists {
			cell = &bigtablepb.Mutation_SetCell{FamilyName: col.family, ColumnQualifier: rule.GetColumnQualifier(), TimestampMicros: now}
			changed[col], cells = cell, append(cells, cell)
			for _, item := range row[col.family] {
				if item.Column == col.family+":"+col.qualifier {
					cell.Value, cell.TimestampMicros, exists = item.Value, max(now, int64(item.Timestamp)), true
				}
			}
		}
		switch rule.GetRule().(type) {
		case *bigtablepb.ReadModifyWriteRule_AppendValue:
			cell.Value = slices.Concat(cell.GetValue(), rule.GetAppendValue())
		case *bigtablepb.ReadModifyWriteRule_IncrementAmount:
			sum := uint64(rule.GetIncrementAmount())
			if exists {
				if len(cell.GetValue()) != 8 {
					return nil, status.Error(codes.FailedPrecondition, "increment on non-64-bit value")
				}
				sum += binary.BigEndian.Uint64(cell.GetValue())
			}
			cell.Value = binary.BigEndian.AppendUint64(nil, sum)
		default:
			return nil, invalid("a rule neither appends nor increments")
		}
	}
	slices.SortFunc(cells, func(a, b *bigtablepb.Mutation_SetCell) int {
		return cmp.Or(cmp.Compare(a.GetFamilyName(), b.GetFamilyName()), slices.Compare(a.GetColumnQualifier(), b.GetColumnQualifier()))
	})
	return cells, nil
}

func rowOf(key []byte, cells []*bigtablepb.Mutation_SetCell) *bigtablepb.Row {
	row := &bigtablepb.Row{Key: key}
	var family *bigtablepb.Family
	for _, c := range cells {
		if family == nil || family.GetName() != c.GetFamilyName() {
			family = &bigtablepb.Family{Name: c.GetFamilyName()}
			row.Families = append(row.Families, family)
		}
		family.Columns = append(family.Columns, &bigtablepb.Column{
			Qualifier: c.GetColumnQualifier(),
			Cells:     []*bigtablepb.Cell{{TimestampMicros: c.GetTimestampMicros(), Value: c.GetValue()}},
		})
	}
	return row
}
