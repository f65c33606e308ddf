package bigtablettl_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"golang.org/x/sync/errgroup"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/internal/bench"
)

const sidecarParity bench.Target = 1.05

// A recipe is a way to write cells, with its twin written by hand.
type recipe struct {
	name     string
	versions bigtablettl.Versions
	sidecar  bool
	target   bench.Target
}

var (
	latestRecipe    = recipe{"latest", bigtablettl.KeepLatest, false, bench.Parity}
	sidecarRecipe   = recipe{"sidecar", bigtablettl.KeepLatest, true, sidecarParity}
	perExpiryRecipe = recipe{"perExpiry", bigtablettl.KeepPerExpiry, false, bench.Parity}
)

func sidecarValue(written time.Time) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, 9), uint64(written.UnixMilli()*1000)), 0)
}

func (r recipe) byHand(key string, now time.Time, columns []string, value []byte) *bigtable.Mutation {
	m, ts := bigtable.NewMutation(), bigtable.Time(now.Add(benchLifetimes[customerOf(key)]))
	var written []byte
	if r.sidecar {
		written = sidecarValue(now)
	}
	for _, c := range columns {
		if r.versions == bigtablettl.KeepLatest {
			m.DeleteCellsInColumn("f", c)
		}
		m.Set("f", c, ts, value)
		if r.sidecar {
			sidecar := sidecarPrefix + c
			m.DeleteCellsInColumn("f", sidecar)
			m.Set("f", sidecar, ts, written)
		}
	}
	return m
}

func plainWrite(columns []string, value []byte) *bigtable.Mutation {
	m := bigtable.NewMutation()
	for _, c := range columns {
		m.Set("f", c, bigtable.ServerTime, value)
	}
	return m
}

func together(n int, f func() error) func() error {
	if n == 1 {
		return f
	}
	return func() error {
		var all errgroup.Group
		for range n {
			all.Go(f)
		}
		return all.Wait()
	}
}

func BenchmarkApply(b *testing.B) {
	for _, r := range []recipe{latestRecipe, sidecarRecipe, perExpiryRecipe} {
		for _, shape := range []struct {
			name                    string
			cells, size, goroutines int
		}{{"1cell", 1, 50, 1}, {"10cells", 10, 50, 1}, {"2000cells", 2000, 50, 1}, {"1MB", 1, 1 << 20, 1}, {"64goroutines", 3, 50, 64}} {
			b.Run(r.name+"/"+shape.name, func(b *testing.B) {
				bare, wrapped := new(noopServer).open(b, benchFamily(r.versions, r.sidecar))
				ctx, columns, value := context.Background(), numbered("column%d", shape.cells), make([]byte, shape.size)
				bench.Compare(b, bench.Pair{
					Target:   r.target,
					Baseline: together(shape.goroutines, func() error { return bare.Apply(ctx, "acme#1", r.byHand("acme#1", time.Now(), columns, value)) }),
					Ours:     together(shape.goroutines, func() error { return wrapped.Apply(ctx, "acme#1", plainWrite(columns, value)) }),
				})
			})
		}
	}
}

// mixedKeys returns keys in runs of five for one customer, then the other.
func mixedKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("%s#%09d", []string{"acme", "globex"}[i/5%2], i)
	}
	return keys
}

func applyAll(table bigtable.TableAPI, keys []string, build func(key string, now time.Time) *bigtable.Mutation) func() error {
	return func() error {
		muts, now := make([]*bigtable.Mutation, len(keys)), time.Now()
		for i, key := range keys {
			muts[i] = build(key, now)
		}
		errs, err := table.ApplyBulk(context.Background(), keys, muts)
		return cmp.Or(err, errors.Join(errs...))
	}
}

func BenchmarkApplyBulk(b *testing.B) {
	columns, value := numbered("column%d", 3), make([]byte, 50)
	for _, r := range []recipe{latestRecipe, sidecarRecipe, perExpiryRecipe} {
		for _, rows := range []int{1000, 10_000} {
			b.Run(fmt.Sprintf("%s/%drows", r.name, rows), func(b *testing.B) {
				bare, wrapped := new(noopServer).open(b, benchFamily(r.versions, r.sidecar))
				keys := mixedKeys(rows)
				bench.Compare(b, bench.Pair{
					Target:   r.target,
					Baseline: applyAll(bare, keys, func(key string, now time.Time) *bigtable.Mutation { return r.byHand(key, now, columns, value) }),
					Ours:     applyAll(wrapped, keys, func(string, time.Time) *bigtable.Mutation { return plainWrite(columns, value) }),
				})
			})
		}
	}
}

type discard struct{ bigtable.TableAPI }

func (discard) ApplyBulk(context.Context, []string, []*bigtable.Mutation, ...bigtable.ApplyOption) ([]error, error) {
	return nil, nil
}

// BenchmarkPrepareBulk times the making of mutations alone: from the caller's,
// already built, and from nothing.
func BenchmarkPrepareBulk(b *testing.B) {
	keys, value := mixedKeys(10_000), make([]byte, 50)
	wrapped, err := bigtablettl.Wrap(discard{}, bigtablettl.Config{Families: benchFamily(bigtablettl.KeepLatest, true), Customer: customerOf})
	if err != nil {
		b.Fatal(err)
	}
	for _, cells := range []int{1, 10} {
		columns := numbered("column%d", cells)
		built := plainWrite(columns, value)
		byHand := applyAll(discard{}, keys, func(key string, now time.Time) *bigtable.Mutation {
			return sidecarRecipe.byHand(key, now, columns, value)
		})
		b.Run(fmt.Sprintf("%dcells", cells), func(b *testing.B) {
			bench.Compare(b, bench.Pair{Target: bench.Faster(2), Baseline: byHand,
				Ours: applyAll(wrapped, keys, func(string, time.Time) *bigtable.Mutation { return built })})
		})
		b.Run(fmt.Sprintf("%dcells+callersSet", cells), func(b *testing.B) {
			bench.Compare(b, bench.Pair{Baseline: byHand,
				Ours: applyAll(wrapped, keys, func(string, time.Time) *bigtable.Mutation { return plainWrite(columns, value) })})
		})
	}
}
