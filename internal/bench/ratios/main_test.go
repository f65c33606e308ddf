package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTable(t *testing.T) {
	const output = `pkg: github.com/cloudttl/cloudttl/a
BenchmarkApply/cells-10-2   	 3000	 243.0 base-allocs/op	 170400 base-ns/op	 1.030 max-ratio	 201.0 ours-allocs/op	 171234 ours-ns/op	 1.004 ratio
BenchmarkAlone-2   	 3000	 15 ns/op	 7.5 peak-MiB	 0 allocs/op
pkg: github.com/cloudttl/cloudttl/b
BenchmarkNoisy-2   	a log line
       3	 5 base-allocs/op	 2000000000 base-ns/op	 0.1000 max-ratio	 4 ours-allocs/op	 400000000 ours-ns/op	 0.2000 ratio
`
	const want = `| Benchmark         | Ours  | Baseline | Ratio | Target | Met | Allocations | Baseline's |
| ---               | --:   | --:      | --:   | --:    | --- | --:         | --:        |
| a: Apply/cells-10 | 171µs | 170µs    | 1.004 | 1.03   | yes | 201         | 243        |
| b: Noisy          | 400ms | 2s       | 0.200 | 0.10   | NO  | 4           | 5          |

| Benchmark | Time | Other figures             |
| ---       | --:  | ---                       |
| a: Alone  | 15ns | 0 allocs/op, 7.5 peak-MiB |
`
	var got strings.Builder
	if err := printTable(&got, parse(output)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("table (-want +got):\n%s", diff)
	}
}
