package bigtablettl_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/bench"
)

const benchColumn = "column00000"

func onlyColumn(qualifier string) bigtable.Filter {
	return bigtable.ColumnRangeFilter("f", qualifier, qualifier+"\x00")
}

// rewriteByHand reads a cell, and replaces it if it is unchanged.
func rewriteByHand(ctx context.Context, bare bigtable.TableAPI, next func(bigtable.ReadItem) (bigtable.Timestamp, []byte)) error {
	row, err := bare.ReadRow(ctx, "acme#1", bigtable.RowFilter(bigtable.ChainFilters(liveByHand(), onlyColumn(benchColumn), bigtable.LatestNFilter(1))))
	if err != nil {
		return err
	}
	old, m := row["f"][0], bigtable.NewMutation()
	ts, value := next(old)
	m.DeleteCellsInColumn("f", benchColumn)
	m.Set("f", benchColumn, ts, value)
	unchanged := bigtable.ChainFilters(onlyColumn(benchColumn), bigtable.TimestampRangeFilterMicros(old.Timestamp, old.Timestamp+1000),
		bigtable.ValueRangeFilter(old.Value, append(old.Value, 0)))
	var matched bool
	return bare.Apply(ctx, "acme#1", bigtable.NewCondMutation(unchanged, m, nil), bigtable.GetCondMutationResult(&matched))
}

func BenchmarkEdit(b *testing.B) {
	server := noopServer{rows: 1, row: storedRow([]string{"f"}, 1, 1, 8, false), matches: true}
	bare, api := server.open(b, benchFamily(bigtablettl.KeepLatest, false))
	ctx, wrapped, columns, value := context.Background(), api.(*bigtablettl.Table), []string{benchColumn}, make([]byte, 8)
	extend := func() error {
		return rewriteByHand(ctx, bare, func(old bigtable.ReadItem) (bigtable.Timestamp, []byte) {
			return bigtable.Time(time.Now().Add(day)), old.Value
		})
	}
	for _, c := range []struct {
		name           string
		baseline, ours func() error
	}{
		{"conditional", func() error {
			var matched bool
			m := bigtable.NewCondMutation(bigtable.ChainFilters(liveByHand(), onlyColumn(benchColumn)), nil, latestRecipe.byHand("acme#1", time.Now(), columns, value))
			return bare.Apply(ctx, "acme#1", m, bigtable.GetCondMutationResult(&matched))
		}, func() error {
			var matched bool
			return wrapped.Apply(ctx, "acme#1", bigtable.NewCondMutation(onlyColumn(benchColumn), nil, plainWrite(columns, value)), bigtable.GetCondMutationResult(&matched))
		}},
		{"increment", func() error {
			return rewriteByHand(ctx, bare, func(old bigtable.ReadItem) (bigtable.Timestamp, []byte) {
				return old.Timestamp, binary.BigEndian.AppendUint64(nil, binary.BigEndian.Uint64(old.Value)+1)
			})
		}, func() error {
			_, err := wrapped.ApplyReadModifyWrite(ctx, "acme#1", increment("f:"+benchColumn, 1))
			return err
		}},
		{"Keep", func() error {
			return rewriteByHand(ctx, bare, func(old bigtable.ReadItem) (bigtable.Timestamp, []byte) { return old.Timestamp, value })
		}, func() error {
			return wrapped.Apply(ctx, "acme#1", set("f:"+benchColumn, bigtablettl.Expires(expiry.Keep()), "12345678"))
		}},
		{"Touch", extend, func() error { return wrapped.Touch(ctx, "acme#1", "f", benchColumn, expiry.After(day)) }},
		{"TouchRow", extend, func() error { return wrapped.TouchRow(ctx, "acme#1", expiry.After(day)) }},
		{"Inspect", func() error {
			_, err := bare.ReadRow(ctx, "acme#1", bigtable.RowFilter(bigtable.ChainFilters(onlyColumn(benchColumn), bigtable.LatestNFilter(1), bigtable.StripValueFilter())))
			return err
		}, func() error { _, err := wrapped.Inspect(ctx, "acme#1", "f", benchColumn); return err }},
	} {
		b.Run(c.name, func(b *testing.B) {
			bench.Compare(b, bench.Pair{Target: bench.Parity, Baseline: c.baseline, Ours: c.ours})
		})
	}
}

// BenchmarkKeepAllWrite follows the steps that docs/bigtable-format.md gives,
// in the usual case that the read finds nothing in the way.
func BenchmarkKeepAllWrite(b *testing.B) {
	bare, wrapped := new(noopServer).open(b, benchFamily(bigtablettl.KeepAll, true))
	ctx, columns, value := context.Background(), []string{benchColumn}, make([]byte, 50)
	inTheWay := func(now time.Time, window time.Duration) bigtable.Filter {
		written, expires := sidecarValue(now)[:8], now.Add(time.Hour)
		near := bigtable.TimestampRangeFilter(expires.Add(-window), expires.Add(time.Millisecond))
		return bigtable.InterleaveFilters(
			bigtable.ChainFilters(onlyColumn(benchColumn), near, bigtable.StripValueFilter()),
			bigtable.ChainFilters(onlyColumn(sidecarPrefix+benchColumn), bigtable.InterleaveFilters(near, bigtable.ValueRangeFilter(written, append(written[:8:8], 2)))))
	}
	write := func(key string, now time.Time) *bigtable.Mutation {
		m, ts := bigtable.NewMutation(), bigtable.Time(now.Add(benchLifetimes[customerOf(key)]))
		m.DeleteTimestampRange("f", benchColumn, 271_828_000_000, 271_832_096_000)
		m.Set("f", benchColumn, ts, value)
		m.Set("f", sidecarPrefix+benchColumn, ts, sidecarValue(now))
		return m
	}
	b.Run("Apply", func(b *testing.B) {
		bench.Compare(b, bench.Pair{Target: sidecarParity,
			Baseline: func() error {
				now := time.Now()
				_, err := bare.ReadRow(ctx, "acme#1", bigtable.RowFilter(inTheWay(now, time.Second)))
				return errors.Join(err, bare.Apply(ctx, "acme#1", bigtable.NewCondMutation(inTheWay(now, 0), nil, write("acme#1", now))))
			},
			Ours: func() error { return wrapped.Apply(ctx, "acme#1", plainWrite(columns, value)) },
		})
	})
	for _, rows := range []int{1000, 10_000} {
		keys := mixedKeys(rows)
		b.Run(fmt.Sprintf("ApplyBulk-%drows", rows), func(b *testing.B) {
			bench.Compare(b, bench.Pair{Target: sidecarParity,
				Baseline: func() error {
					err := bare.ReadRows(ctx, bigtable.RowList(keys), func(bigtable.Row) bool { return true }, bigtable.RowFilter(inTheWay(time.Now(), time.Second)))
					return errors.Join(err, applyAll(bare, keys, write)())
				},
				Ours: applyAll(wrapped, keys, func(string, time.Time) *bigtable.Mutation { return plainWrite(columns, value) }),
			})
		})
	}
}
