package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/cloudttl/cloudttl/internal/bench/synthetic"
)

// BenchmarkMemory reports the process's peak resident size. It polls for that,
// since the figure that Linux gives at exit starts from the parent's.
func BenchmarkMemory(b *testing.B) {
	for _, job := range []timedJob{timedReport, timedRetime, timedPurge} {
		for _, rows := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/rows=%d", job.args[0], rows), func(b *testing.B) {
				var peakKiB float64
				_, run := job.serve(b, synthetic.Table{Rows: rows, Columns: 1, Tablets: 4}, func(cmd *exec.Cmd) {
					for running := true; running; time.Sleep(10 * time.Millisecond) {
						var peak string
						if _, peak, running = strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)))), "VmHWM:"); running {
							must(fmt.Sscan(peak, &peakKiB))
						}
					}
				})
				for b.Loop() {
					succeed(b, run())
				}
				b.ReportMetric(peakKiB/1024, "peak-MiB")
			})
		}
	}
}
