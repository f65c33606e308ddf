package bigtableemu

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc/status"
)

// Collect deletes, from every table, the cells that their family's GC rule gives
// up at the clock's time, and returns their number. A max age gives a cell up
// from the instant that it reaches that age. Faults and recordings do not apply.
func (s *Server) Collect(ctx context.Context) (int, error) {
	return s.CollectIf(ctx, func(_, _ string) bool { return true })
}

// CollectIf is [Server.Collect] for the columns that choose accepts: the real
// collector reaches some long before others. A column is "family:qualifier".
// Columns come in a repeatable order. choose must not call the server.
func (s *Server) CollectIf(ctx context.Context, choose func(row, column string) bool) (int, error) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	total, now := 0, s.store.now()
	for _, name := range sortedKeys(s.store.tables) {
		n, err := s.store.collect(ctx, s.store.tables[name], now, choose)
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

func (s *store) collect(ctx context.Context, t *table, now time.Time, choose func(row, column string) bool) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	cells := 0
	var deletes []*bigtablepb.MutateRowsRequest_Entry
	err := s.backend.client.Open(t.storedID).ReadRows(context.WithoutCancel(ctx), bigtable.InfiniteRange(""), func(row bigtable.Row) bool {
		for _, family := range sortedKeys(row) {
			rule := t.schema.GetColumnFamilies()[family].GetGcRule()
			for versions := range columns(row[family]) {
				// Whatever a rule says of a version, it says of all older ones.
				for newer, cell := range versions {
					if !givesUp(rule, newer, cell.Timestamp, now) {
						continue
					}
					if choose(cell.Row, cell.Column) {
						cells += len(versions) - newer
						deletes = append(deletes, deleteBefore(cell, int64(cell.Timestamp)+t.unit()))
					}
					break
				}
			}
		}
		return true
	}, bigtable.RowFilter(bigtable.StripValueFilter()))
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(deletes, 5000) {
		reply, err := s.mutateRows(ctx, t, batch)
		for _, result := range reply.GetEntries() {
			err = cmp.Or(err, status.ErrorProto(result.GetStatus()))
		}
		if err != nil {
			return 0, err
		}
	}
	return cells, nil
}

// givesUp reports whether rule lets go of a cell that has so many newer versions.
func givesUp(rule *adminpb.GcRule, newer int, timestamp bigtable.Timestamp, now time.Time) bool {
	yes := func(member *adminpb.GcRule) bool { return givesUp(member, newer, timestamp, now) }
	no := func(member *adminpb.GcRule) bool { return !yes(member) }
	switch kind := rule.GetRule().(type) {
	case *adminpb.GcRule_MaxNumVersions:
		return newer >= int(kind.MaxNumVersions)
	case *adminpb.GcRule_MaxAge:
		age := kind.MaxAge.GetSeconds()*1e6 + int64(kind.MaxAge.GetNanos())/1e3
		return int64(timestamp) <= now.UnixMicro()-age
	case *adminpb.GcRule_Union_:
		return slices.ContainsFunc(kind.Union.GetRules(), yes)
	case *adminpb.GcRule_Intersection_:
		return len(kind.Intersection.GetRules()) > 0 && !slices.ContainsFunc(kind.Intersection.GetRules(), no)
	default:
		return false
	}
}

// columns yields the versions of each column of a family.
func columns(items []bigtable.ReadItem) iter.Seq[[]bigtable.ReadItem] {
	return func(yield func([]bigtable.ReadItem) bool) {
		for start, end := 0, 0; start < len(items); start = end {
			for end < len(items) && items[end].Column == items[start].Column {
				end++
			}
			if !yield(items[start:end]) {
				return
			}
		}
	}
}

func deleteBefore(cell bigtable.ReadItem, end int64) *bigtablepb.MutateRowsRequest_Entry {
	family, qualifier, _ := strings.Cut(cell.Column, ":")
	return &bigtablepb.MutateRowsRequest_Entry{
		RowKey: []byte(cell.Row),
		Mutations: []*bigtablepb.Mutation{{Mutation: &bigtablepb.Mutation_DeleteFromColumn_{
			DeleteFromColumn: &bigtablepb.Mutation_DeleteFromColumn{
				FamilyName:      family,
				ColumnQualifier: []byte(qualifier),
				TimeRange:       &bigtablepb.TimestampRange{EndTimestampMicros: max(end, 0)}, // 0, for no end, on overflow
			},
		}}},
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
