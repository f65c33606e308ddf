package bigtablettl_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/internal/bench"
)

// storedRow returns a row of live cells, as the server sends it.
func storedRow(fams []string, columns, versions, size int, sidecar bool) func(int) []bigtable.ReadItem {
	now := time.Now()
	var items []bigtable.ReadItem
	for _, family := range fams {
		for _, prefix := range []string{"", sidecarPrefix} {
			for _, c := range numbered("column%05d", columns) {
				for v := range versions {
					written := now.Add(-time.Duration(v) * time.Millisecond)
					item := bigtable.ReadItem{Column: family + ":" + prefix + c, Timestamp: bigtable.Time(written.Add(time.Hour)).TruncateToMilliseconds(), Value: make([]byte, size)}
					if prefix != "" {
						item.Value = sidecarValue(written)
					}
					if prefix == "" || sidecar {
						items = append(items, item)
					}
				}
			}
		}
	}
	return func(int) []bigtable.ReadItem { return items }
}

func liveByHand() bigtable.Filter {
	return bigtable.TimestampRangeFilter(time.Now().Add(time.Millisecond), time.Time{})
}

// joinByHand is the quickest restoring of write times, for a program that
// knows that every cell has a sidecar.
func joinByHand(row bigtable.Row, sort bool) {
	for family, items := range row {
		n := slices.IndexFunc(items, func(item bigtable.ReadItem) bool {
			return strings.HasPrefix(item.Column[len(family)+1:], sidecarPrefix)
		})
		for i := range items[:n] {
			items[i].Timestamp = bigtable.Timestamp(binary.BigEndian.Uint64(items[n+i].Value))
		}
		if row[family] = items[:n]; sort {
			slices.SortStableFunc(items[:n], itemOrder)
		}
	}
}

func countRows(want int, read func(func(bigtable.Row) bool) error) func() error {
	return func() error {
		n := 0
		err := read(func(bigtable.Row) bool { n++; return true })
		if n != want {
			err = cmp.Or(err, fmt.Errorf("read %d rows, want %d", n, want))
		}
		return err
	}
}

func BenchmarkRead(b *testing.B) {
	ctx, everything := context.Background(), bigtable.InfiniteRange("")
	for _, r := range []recipe{latestRecipe, sidecarRecipe, {"all", bigtablettl.KeepAll, true, sidecarParity}} {
		for _, shape := range []struct {
			name                                    string
			rows, families, columns, versions, size int
		}{
			{"ReadRow", 1, 1, 3, 1, 50}, {"ReadRow-5000columns", 1, 1, 5000, 1, 50}, {"ReadRow-5000versions", 1, 1, 1, 5000, 50},
			{"ReadRow-100families", 1, 100, 1, 1, 50}, {"ReadRow-1MB", 1, 1, 1, 1, 1 << 20}, {"scan-100rows", 100, 1, 3, 1, 50}, {"scan-10000rows", 10_000, 1, 3, 1, 50},
		} {
			if (shape.versions > 1) != (r.versions == bigtablettl.KeepAll) && (shape.versions > 1 || shape.rows != 10_000) {
				continue
			}
			b.Run(r.name+"/"+shape.name, func(b *testing.B) {
				names, fams := numbered("family%02d", shape.families), families{}
				for _, name := range names {
					fams[name] = benchFamily(r.versions, r.sidecar)["f"]
				}
				server := noopServer{rows: shape.rows, row: storedRow(names, shape.columns, shape.versions, shape.size, r.sidecar)}
				bare, wrapped := server.open(b, fams)
				finish := func(row bigtable.Row) {
					if r.sidecar {
						joinByHand(row, r.versions == bigtablettl.KeepAll)
					}
				}
				pair := bench.Pair{
					Target: r.target,
					Baseline: func() error {
						row, err := bare.ReadRow(ctx, "acme#1", bigtable.RowFilter(liveByHand()))
						finish(row)
						return err
					},
					Ours: func() error { _, err := wrapped.ReadRow(ctx, "acme#1"); return err },
				}
				if shape.rows > 1 {
					pair.Baseline = countRows(shape.rows, func(f func(bigtable.Row) bool) error {
						return bare.ReadRows(ctx, everything, func(row bigtable.Row) bool { finish(row); return f(row) }, bigtable.RowFilter(liveByHand()))
					})
					pair.Ours = countRows(shape.rows, func(f func(bigtable.Row) bool) error { return wrapped.ReadRows(ctx, everything, f) })
				}
				bench.Compare(b, pair)
			})
		}
	}
}

func BenchmarkReadColumn(b *testing.B) {
	ctx := context.Background()
	for _, r := range []recipe{latestRecipe, sidecarRecipe} {
		b.Run(r.name, func(b *testing.B) {
			server := noopServer{rows: 1, row: storedRow([]string{"f"}, 1, 1, 50, r.sidecar)}
			bare, wrapped := server.open(b, benchFamily(r.versions, r.sidecar))
			columns := map[bool]string{false: "column00000", true: `(\xff\xffttl:)?column00000`}[r.sidecar]
			bench.Compare(b, bench.Pair{
				Target: r.target,
				Baseline: func() error {
					row, err := bare.ReadRow(ctx, "acme#1", bigtable.RowFilter(bigtable.ChainFilters(liveByHand(), bigtable.FamilyFilter("f"), bigtable.ColumnFilter(columns), bigtable.LatestNFilter(1))))
					if r.sidecar {
						joinByHand(row, false)
					}
					return err
				},
				Ours: func() error {
					_, err := wrapped.ReadRow(ctx, "acme#1", bigtable.RowFilter(bigtable.ChainFilters(bigtable.FamilyFilter("f"), bigtable.ColumnFilter("column00000"), bigtable.LatestNFilter(1))))
					return err
				},
			})
		})
	}
}

// BenchmarkScanMostlyExpired is against what applications do today: fetch all, and filter.
func BenchmarkScanMostlyExpired(b *testing.B) {
	const rows = 20_000
	ctx, family := context.Background(), bigtable.RowFilter(bigtable.FamilyFilter("f"))
	live := storedRow([]string{"f"}, 3, 1, 50, false)(0)
	dead := slices.Clone(live)
	for i := range dead {
		dead[i].Timestamp -= bigtable.Timestamp(day.Microseconds())
	}
	server := noopServer{rows: rows, row: func(i int) []bigtable.ReadItem {
		return map[bool][]bigtable.ReadItem{true: live, false: dead}[i%10 == 0]
	}}
	bare, wrapped := server.open(b, benchFamily(bigtablettl.KeepLatest, false))
	bench.Compare(b, bench.Pair{
		Target: bench.Faster(2),
		Baseline: countRows(rows/10, func(f func(bigtable.Row) bool) error {
			now := bigtable.Now()
			return bare.ReadRows(ctx, bigtable.InfiniteRange(""), func(row bigtable.Row) bool {
				row["f"] = slices.DeleteFunc(row["f"], func(item bigtable.ReadItem) bool { return item.Timestamp <= now })
				return len(row["f"]) == 0 || f(row)
			}, family)
		}),
		Ours: countRows(rows/10, func(f func(bigtable.Row) bool) error {
			return wrapped.ReadRows(ctx, bigtable.InfiniteRange(""), f, family)
		}),
	})
}

// endless is a table that makes its rows as they are read.
type endless struct {
	bigtable.TableAPI
	row []bigtable.ReadItem
}

func (e endless) ReadRows(_ context.Context, _ bigtable.RowSet, f func(bigtable.Row) bool, _ ...bigtable.ReadOption) error {
	for f(bigtable.Row{"f": slices.Clone(e.row)}) {
		continue
	}
	return nil
}

func TestScanStreams(t *testing.T) {
	source := endless{row: storedRow([]string{"f"}, 3, 2, 50, true)(0)}
	wrapped, err := bigtablettl.Wrap(source, bigtablettl.Config{Families: benchFamily(bigtablettl.KeepAll, true)})
	equal(t, "error", err, nil)
	scan := func(table bigtable.TableAPI, rows int, atEnd func()) {
		equal(t, "error", table.ReadRows(t.Context(), nil, func(bigtable.Row) bool {
			if rows--; rows == 0 {
				atEnd()
			}
			return rows > 0
		}), nil)
	}
	added := func(rows int) float64 {
		return testing.AllocsPerRun(1, func() { scan(wrapped, rows, func() {}) }) - testing.AllocsPerRun(1, func() { scan(source, rows, func() {}) })
	}
	if few, many := added(100), added(10_000); many > few+100 {
		t.Errorf("the wrapper adds %v allocations to 100 rows, and %v to 10,000", few, many)
	}
	heapAfter := func(rows int) int64 {
		var stats runtime.MemStats
		scan(wrapped, rows, func() { runtime.GC(); runtime.ReadMemStats(&stats) })
		return int64(stats.HeapAlloc)
	}
	if few, many := heapAfter(1000), heapAfter(100_000); many > few+1<<20 {
		t.Errorf("the heap is %d bytes after 1,000 rows, and %d after 100,000", few, many)
	}
}
