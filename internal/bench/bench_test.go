package bench

import (
	"flag"
	"math"
	"strings"
	"testing"
)

var sink []byte

func TestCompare(t *testing.T) {
	benchtime := flag.Lookup("test.benchtime").Value
	defer benchtime.Set(benchtime.String()) //nolint:errcheck // it was valid
	if err := benchtime.Set("4x"); err != nil {
		t.Fatal(err)
	}
	var order strings.Builder
	order.Grow(100)
	side := func(name string, allocs int) func() error {
		return func() error {
			order.WriteString(name)
			for range allocs {
				sink = make([]byte, 64)
			}
			return nil
		}
	}
	got := testing.Benchmark(func(b *testing.B) {
		Compare(b, Pair{Target: Faster(2), Ours: side("o", 1000), Baseline: side("b", 3000), Reset: side(".", 500)})
	}).Extra

	if want := ".b.o" + ".o.b.b.o.o.b.b.o" + ".o.b"; order.String() != want {
		t.Errorf("order of calls = %s, want %s", &order, want)
	}
	for unit, want := range map[string]float64{UnitTarget: 0.5, UnitOursAllocs: 1000, UnitBaselineAllocs: 3000} {
		if math.Abs(got[unit]-want) > want/20 {
			t.Errorf("%s = %v, want %v", unit, got[unit], want)
		}
	}
}

func TestMedian(t *testing.T) {
	if odd, even := median([]float64{9, 1, 2}), median([]float64{9, 1, 2, 4}); odd != 2 || even != 3 {
		t.Errorf("medians = %v, %v; want 2, 3", odd, even)
	}
}
