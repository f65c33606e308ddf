package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/bench"
	"github.com/cloudttl/cloudttl/internal/bench/synthetic"
)

// These time the whole process, from its start to its exit.

// A timedJob is a command line that changes or counts every cell of a table.
type timedJob struct {
	args    []string
	age     time.Duration // of the cells
	counted string        // the total that must be every cell
	shift   time.Duration // for RowByRow
}

var (
	timedReport = timedJob{[]string{"report"}, day, "live", 0}
	timedRetime = timedJob{[]string{"retime", "--shorten", "--execute"}, day, "shortened", -23 * day}
	timedPurge  = timedJob{[]string{"purge", "--execute"}, 31 * day, "deleted", 0}
)

// serve returns the bare table, and a function that runs the job on it. That
// calls started, if it is set, with the running process.
func (j timedJob) serve(b *testing.B, s synthetic.Table, started func(*exec.Cmd)) (*bigtable.Table, func() error) {
	const policy = `policies:
  p: {default: 7d, customers: {someone: 1d}}
bigtable:
  t:
    customer: {separator: "#"}
    families:
      f: {strategy: offset, max_age: 30d, versions: latest, sidecar: true, policy: p}
`
	path := filepath.Join(b.TempDir(), "ttl.yaml")
	saveFile(b, path, policy)
	s.Written = time.Now().Add(-j.age)
	client, _ := s.Serve(b)
	must(binary())
	return client.Open("t"), func() error {
		cmd := command(b, []string{"BIGTABLE_EMULATOR_HOST=" + os.Getenv("BIGTABLE_EMULATOR_HOST")},
			append(j.args, "--config", path, "--project", "p", "--instance", "i", "--format", "json")...)
		if succeed(b, cmd.Start()); started != nil {
			started(cmd)
		}
		stdout, _ := wantExit(b, exitDone, cmd)
		var document struct {
			Results [1]struct{ Total map[string]json.RawMessage }
		}
		err := json.Unmarshal([]byte(stdout), &document)
		if got, want := document.Results[0].Total[j.counted], fmt.Append(nil, s.Rows*s.Columns); !bytes.Equal(got, want) {
			return fmt.Errorf("%s cells are %s, want %s", got, j.counted, want)
		}
		return err
	}
}

func BenchmarkAgainstRowByRow(b *testing.B) {
	for _, job := range []timedJob{timedRetime, timedPurge} {
		b.Run(job.args[0], func(b *testing.B) {
			s := synthetic.Table{Rows: 1000, Columns: 1, Tablets: 1}
			table, run := job.serve(b, s, nil)
			bench.Compare(b, bench.Pair{
				Target:   bench.Faster(10),
				Baseline: func() error { return synthetic.RowByRow(b.Context(), table, s.Rows, s.Key, job.shift) },
				Ours:     run,
			})
		})
	}
}

// The baseline has an open client, and no process to start.
func BenchmarkReportAgainstBareScan(b *testing.B) {
	for _, s := range []synthetic.Table{{Rows: 300_000, Columns: 1, Tablets: 1}, {Rows: 300_000, Columns: 1, Tablets: 16}, {Rows: 6000, Columns: 100, Tablets: 1}} {
		b.Run(fmt.Sprintf("rows=%d/columns=%d/tablets=%d", s.Rows, s.Columns, s.Tablets), func(b *testing.B) {
			table, run := timedReport.serve(b, s, nil)
			bench.Compare(b, bench.Pair{
				Target:   bench.Faster(0.8),
				Baseline: func() error { return synthetic.BareScan(b.Context(), table) },
				Ours:     run,
			})
		})
	}
}

func BenchmarkStart(b *testing.B) {
	must(binary())
	for b.Loop() {
		wantExit(b, exitDone, command(b, nil, "--version"))
	}
}
