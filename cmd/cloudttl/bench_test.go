package main

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/bigtablettl/bigtablejobs"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/internal/bench"
	"github.com/cloudttl/cloudttl/jobs"
)

// BenchmarkCommand holds the whole process, from start to exit, against the same
// job called from Go on an open client.
func BenchmarkCommand(b *testing.B) {
	for _, rows := range []int{1000, 100_000} {
		w := newWorld(b, startBigtable)
		w.start("acme: 10d")
		for batch := range slices.Chunk(manyRows("acme", rows), 1000) {
			w.write(day, batch...)
		}
		w.setPolicy("acme: 90d")
		server := w.backend.(*bigtableBackend)
		server.Inject(bigtableemu.Fault{Latency: 2 * time.Millisecond})
		j := must(bigtablejobs.New(server.Client, server.Admin, "clicks", must(bigtablettl.ConfigFrom(w.file, "clicks"))))

		for name, job := range map[string]func(context.Context) error{
			"report": func(ctx context.Context) error { _, err := j.Report(ctx, jobs.Options{}); return err },
			"retime": func(ctx context.Context) error { _, err := j.Retime(ctx, jobs.RetimeOptions{}); return err },
		} {
			b.Run(name+"/"+strconv.Itoa(rows), func(b *testing.B) {
				target := bench.Parity
				if rows <= 1000 {
					target = 5 // mostly the start of a process
				}
				bench.Compare(b, bench.Pair{
					Target:   target,
					Baseline: func() error { return job(b.Context()) },
					Ours:     func() error { return w.command(name).Run() },
				})
			})
		}
	}
}

func BenchmarkStart(b *testing.B) {
	must(binary())
	for b.Loop() {
		wantExit(b, exitDone, command(b, nil, "--version"))
	}
}
