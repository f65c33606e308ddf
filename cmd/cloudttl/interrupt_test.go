package main

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

// startAndAwait starts cmd, and returns once begun is true. The command runs on
// the real clock, so this has to poll.
func startAndAwait(t *testing.T, cmd *exec.Cmd, begun func() bool) {
	t.Helper()
	succeed(t, cmd.Start())
	for deadline := time.Now().Add(time.Minute); !begun(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			succeed(t, cmd.Process.Kill())
			_, stderr := wantExit(t, -1, cmd)
			t.Fatalf("the job did not begin: %s", stderr)
		}
	}
}

func TestKillBesideWriters(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, w *world) {
		rows := manyRows("acme", 1200)
		w.start("acme: 10d")
		w.write(5*day, rows...)
		w.setPolicy("acme: 90d")

		// The writer overwrites, deletes or touches each tenth row, in the job's order.
		want := map[string]string{}
		for _, row := range rows {
			want[row] = "old"
		}
		touched := map[string]string{}
		ctx, stopWriter := context.WithCancel(t.Context())
		defer stopWriter()
		var writer errgroup.Group
		app := w.connect(w.file, time.Now())
		writer.Go(func() (err error) {
			for i := 0; ctx.Err() == nil && err == nil; i++ {
				switch row := rows[i*10%len(rows)]; i % 3 {
				case 0:
					want[row], err = "new", app.put(t.Context(), "new", row)
				case 1:
					delete(want, row)
					err = app.remove(t.Context(), row)
				case 2:
					touched[row], err = "old", app.touch(t.Context(), row, expiry.After(100*day))
				}
				time.Sleep(5 * time.Millisecond) // the Spanner emulator runs one transaction at a time
			}
			return err
		})

		checkpoint := filepath.Join(t.TempDir(), "checkpoint")
		retime := []string{"retime", "--execute", "--workers", "2", "--checkpoint", checkpoint}
		later := w.connect(w.file, time.Now().Add(50*day))
		killed := w.command(append(retime, "--rate", "200")...)
		startAndAwait(t, killed, func() bool { return len(later.read()) > len(rows)/10+20 })
		succeed(t, killed.Process.Kill())
		wantExit(t, -1, killed)
		if moved := len(later.read()); moved >= len(rows)*9/10 {
			t.Fatalf("the kill came too late: %d rows had moved", moved)
		}

		// A row that keeps losing to the writer makes a run partial.
		resumed := w.command(retime...)
		_ = resumed.Run()
		stopWriter()
		succeed(t, writer.Wait())
		if code := resumed.ProcessState.ExitCode(); code == exitPartial {
			w.run(exitDone, retime...)
		} else if code != exitDone {
			t.Fatalf("the second run exited with %d: %s", code, resumed.Stderr)
		}

		if diff := cmp.Diff(want, w.liveIn(84*day)); diff != "" {
			t.Errorf("live just before the new expiry: %s", diff)
		}
		maps.DeleteFunc(want, func(row, value string) bool { return value == "old" && touched[row] == "" })
		if diff := cmp.Diff(want, w.liveIn(86*day)); diff != "" {
			t.Errorf("live just after it: %s", diff)
		}
		if _, err := os.Stat(checkpoint); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the checkpoint is left: %v", err)
		}
	})
}

func TestStoppingIsPartial(t *testing.T) {
	for cause, stop := range map[string]func(*world, *exec.Cmd){
		"terminated":              func(w *world, cmd *exec.Cmd) { succeed(w.tb, cmd.Process.Signal(syscall.SIGTERM)) },
		"the policy file changed": func(w *world, _ *exec.Cmd) { w.setPolicy("acme: hold") },
	} {
		t.Run(cause, func(t *testing.T) {
			w := newWorld(t, startBigtable)
			w.start("")
			w.write(31*day, manyRows("acme", 5000)...)
			cmd := w.command("purge", "--execute", "--rate", "100")
			startAndAwait(t, cmd, func() bool { return len(w.stored()) < 5000 })
			stop(w, cmd)
			stdout, stderr := wantExit(t, exitPartial, cmd)
			wantText(t, stdout, "NOT FINISHED")
			wantText(t, stderr, cause, "run it again")

			left := int64(len(w.stored()))
			if got := resultOf[jobs.Purged](w, exitDone, "purge", "--execute").Total; left == 0 || got.Deleted+got.Held != left {
				t.Errorf("%d rows were left, and the next run counted %+v", left, got)
			}
		})
	}
}
