//go:build unix

package spanneremu

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cloudttl/cloudttl/emulatortest/internal/cloud"
)

const (
	childVar = "SPANNEREMU_TEST_CHILD"
	patience = 30 * time.Second
)

// TestChild is a user's test, which the others run in a process of its own. It
// prints where its database is, and waits for its input to end.
func TestChild(t *testing.T) {
	if os.Getenv(childVar) == "" {
		return
	}
	New(t, GoogleSQL)
	runtime.GC() // the emulator must outlive it
	New(t, GoogleSQL)
	fmt.Println("emulator", os.Getenv(hostVar))
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func child(t *testing.T, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestChild$", "-test.v")
	cmd.Env = append(append(os.Environ(), childVar+"=1", hostVar+"=", cloud.SpannerVar+"=", "CI="), env...)
	return cmd
}

// startChild returns a running child's emulator, and the two ways to end the child.
func startChild(t *testing.T, env ...string) (addr string, end map[string]func() error) {
	t.Helper()
	cmd := child(t, env...)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	var output string
	for lines := bufio.NewScanner(out); lines.Scan(); output += lines.Text() + "\n" {
		if addr, ok := strings.CutPrefix(lines.Text(), "emulator "); ok {
			return addr, map[string]func() error{"exits": in.Close, "is killed": cmd.Process.Kill}
		}
	}
	if strings.Contains(output, "--- SKIP") {
		t.Skip(output)
	}
	t.Fatalf("the child failed:\n%s", output)
	return "", nil
}

func TestNoEmulatorOutlivesItsProcess(t *testing.T) {
	for _, how := range []string{"exits", "is killed"} {
		t.Run(how, func(t *testing.T) {
			addr, end := startChild(t, "CI="+os.Getenv("CI"))
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if err := errors.Join(end[how](), conn.SetReadDeadline(time.Now().Add(patience))); err != nil {
				t.Fatal(err)
			}
			if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Error("the emulator is still running")
			}
		})
	}
}

func TestWithNoEmulator(t *testing.T) {
	for ci, verdict := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		out, _ := child(t, "PATH="+t.TempDir(), "CI="+ci).CombinedOutput()
		for _, want := range []string{verdict, "gcloud components install cloud-spanner-emulator", "Docker", hostVar} {
			if !strings.Contains(string(out), want) {
				t.Errorf("CI=%q: the output lacks %q:\n%s", ci, want, out)
			}
		}
	}
}

func runningEmulator(t *testing.T) string {
	t.Helper()
	addr := New(t, GoogleSQL).Addr()
	if addr == "" {
		t.Skip("tests are set to run on the real service")
	}
	return addr
}

func TestARunningEmulatorIsUsed(t *testing.T) {
	host := "http://" + runningEmulator(t)
	if got, _ := startChild(t, "PATH="+t.TempDir(), hostVar+"="+host); got != host {
		t.Errorf("the child used %s, want %s", got, host)
	}
}

// A script stands in for Docker, and gives a running emulator's port as the container's.
func TestAContainerIsRemovedWhenItsProcessIsKilled(t *testing.T) {
	dir, addr := t.TempDir(), runningEmulator(t)
	log := filepath.Join(dir, "log")
	script := fmt.Sprintf("#!/bin/sh\necho \"$@\" >>'%s'\nif [ \"$1\" = port ]; then echo %s; fi\n", log, addr)
	if err := os.WriteFile(filepath.Join(dir, "docker"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	got, end := startChild(t, "PATH="+dir)
	if got != addr {
		t.Errorf("the child used %s, want %s", got, addr)
	}
	calls := func() []string {
		text, _ := os.ReadFile(log)
		return strings.Split(strings.TrimSpace(string(text)), "\n")
	}
	if before := calls(); len(before) != 3 || !strings.HasSuffix(before[1], "--publish 127.0.0.1::9010 "+image) {
		t.Fatalf("docker was called with %q; want info, run and port", before)
	}
	if err := end["is killed"](); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(patience); len(calls()) == 3 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	if after := calls(); after[len(after)-1] != "rm --force "+strings.Fields(after[2])[1] {
		t.Errorf("docker was called with %q; want the container removed", after)
	}
}

// Choosing a server makes no call, so this test reaches nothing.
func TestANamedInstanceIsChosen(t *testing.T) {
	const instance = "projects/p/instances/i"
	t.Setenv(hostVar, "")
	t.Setenv(cloud.SpannerVar, instance)
	if s, err := findServer(t.Context()); s != (server{instance: instance}) || s.options() != nil || err != nil || os.Getenv(hostVar) != "" {
		t.Errorf("findServer = %+v, %v; want the instance, and no emulator", s, err)
	}
	t.Setenv(hostVar, "127.0.0.1:1")
	if _, err := findServer(t.Context()); err == nil || !strings.Contains(err.Error(), "unset one") {
		t.Errorf("with both variables: %v", err)
	}
}
