// Ratios runs the module's benchmarks, one package at a time, and prints each
// side-by-side result against its target as a Markdown table. A second table has
// the benchmarks with no baseline.
//
//	go run ./internal/bench/ratios [-bench regexp] [-benchtime 1s] [packages]
//
// The benchmarks' own output goes to standard error.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/cloudttl/cloudttl/internal/bench"
)

const (
	module   = "github.com/cloudttl/cloudttl/"
	timeUnit = "ns/op"
)

func main() {
	pattern := flag.String("bench", ".", "run the benchmarks that match this `regexp`")
	benchtime := flag.String("benchtime", "1s", "run each for this long, or Nx for N pairs")
	flag.Parse()
	packages := flag.Args()
	if len(packages) == 0 {
		packages = []string{module + "..."}
	}

	var output bytes.Buffer
	args := []string{"test", "-p=1", "-run=^$", "-timeout=0", "-bench=" + *pattern, "-benchtime=" + *benchtime}
	cmd := exec.Command("go", append(args, packages...)...)
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&output, os.Stderr), os.Stderr
	runErr := cmd.Run()
	if err := errors.Join(runErr, printTable(os.Stdout, parse(output.String()))); err != nil {
		log.Fatal(err)
	}
}

type result struct {
	name    string
	metrics map[string]float64
}

var benchmarkName = regexp.MustCompile(`^Benchmark(\S+?)(-\d+)?\s`)

func parse(output string) []result {
	var results []result
	var pkg, name string
	for line := range strings.Lines(output) {
		if path, ok := strings.CutPrefix(line, "pkg: "); ok {
			pkg = strings.TrimPrefix(strings.TrimSpace(path), module)
		}
		// What a benchmark prints can part its name from its figures.
		if m := benchmarkName.FindStringSubmatch(line); m != nil {
			name = m[1]
		}
		fields, metrics := strings.Fields(line), map[string]float64{}
		for i := 1; i < len(fields); i++ {
			if value, err := strconv.ParseFloat(fields[i-1], 64); err == nil && !unicode.IsDigit(rune(fields[i][0])) { // not the count of iterations
				metrics[fields[i]] = value
			}
		}
		if metrics[bench.UnitOursTime] > 0 || metrics[timeUnit] > 0 {
			results = append(results, result{pkg + ": " + name, metrics})
		}
	}
	return results
}

func printTable(out io.Writer, results []result) error {
	w := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	row := func(cells ...string) { fmt.Fprintf(w, "| %s\t|\n", strings.Join(cells, "\t| ")) }
	row("Benchmark", "Ours", "Baseline", "Ratio", "Target", "Met", "Allocations", "Baseline's")
	row("---", "--:", "--:", "--:", "--:", "---", "--:", "--:")
	var alone []result
	for _, r := range results {
		if r.metrics[bench.UnitRatio] == 0 {
			alone = append(alone, r)
			continue
		}
		m, target, met := r.metrics, "", ""
		if limit, ok := m[bench.UnitTarget]; ok {
			target, met = fmt.Sprintf("%.2f", limit), "yes"
			if m[bench.UnitRatio] > limit {
				met = "NO"
			}
		}
		row(r.name, duration(m[bench.UnitOursTime]), duration(m[bench.UnitBaselineTime]),
			fmt.Sprintf("%.3f", m[bench.UnitRatio]), target, met,
			fmt.Sprintf("%.0f", m[bench.UnitOursAllocs]), fmt.Sprintf("%.0f", m[bench.UnitBaselineAllocs]))
	}
	if len(alone) > 0 {
		fmt.Fprintln(w)
		row("Benchmark", "Time", "Other figures")
		row("---", "--:", "---")
	}
	for _, r := range alone {
		var figures []string
		for _, unit := range slices.Sorted(maps.Keys(r.metrics)) {
			if unit != timeUnit {
				figures = append(figures, strconv.FormatFloat(r.metrics[unit], 'f', -1, 64)+" "+unit)
			}
		}
		row(r.name, duration(r.metrics[timeUnit]), strings.Join(figures, ", "))
	}
	return w.Flush()
}

// duration keeps three digits.
func duration(nanos float64) string {
	d, unit := time.Duration(nanos), time.Nanosecond
	for d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit).String()
}
