//go:build unix

package gcloud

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
)

// fakeSDK puts on PATH a link to a gcloud whose Bigtable emulator is script.
func fakeSDK(t *testing.T, script string) {
	t.Helper()
	root, bin := t.TempDir(), t.TempDir()
	for _, name := range []string{"bin/gcloud", Bigtable.binary} {
		file := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte("#!/bin/sh\n"+script), 0o700)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(filepath.Join(root, "bin/gcloud"), filepath.Join(bin, "gcloud")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin)
}

func TestStartReportsOutputOfFailedEmulator(t *testing.T) {
	fakeSDK(t, "echo out of order; exit 3")
	_, err := Bigtable.Start(t.Context())
	if err == nil || !strings.Contains(err.Error(), "out of order") || !strings.Contains(err.Error(), "exit status 3") {
		t.Errorf("Start = %v, want the emulator's output and status", err)
	}
}

func TestMissingComponentIsNamed(t *testing.T) {
	fakeSDK(t, "")
	_, err := Spanner.Start(t.Context())
	if !errors.Is(err, ErrNotInstalled) || !strings.Contains(err.Error(), "install cloud-spanner-emulator") {
		t.Errorf("Start = %v, want ErrNotInstalled and the command that mends it", err)
	}
}

type verdictTB struct {
	testing.TB
	verdict string
}

func (v *verdictTB) Skip(...any)  { v.verdict = "skip" }
func (v *verdictTB) Fatal(...any) { v.verdict = "fail" }

func TestSkipOrFail(t *testing.T) {
	for _, c := range []struct {
		ci   string
		err  error
		want string
	}{
		{"", nil, ""},
		{"", ErrNotInstalled, "skip"},
		{"true", ErrNotInstalled, "fail"},
		{"", errExited, "fail"},
	} {
		t.Setenv("CI", c.ci)
		tb := &verdictTB{TB: t}
		if SkipOrFail(tb, c.err); tb.verdict != c.want {
			t.Errorf("CI=%q, %v: got %q, want %q", c.ci, c.err, tb.verdict, c.want)
		}
	}
}

func TestStartAndStop(t *testing.T) {
	for _, e := range []Emulator{Bigtable, Spanner} {
		t.Run(e.component, func(t *testing.T) {
			p, err := e.Start(t.Context())
			SkipOrFail(t, err)
			conn := dial(t, p.Addr)
			p.Stop()
			p.Stop()
			wantHangUp(t, conn)
		})
	}
}

func TestEmulatorDiesWithKilledParent(t *testing.T) {
	const parentVar = "GCLOUD_TEST_PARENT"
	if os.Getenv(parentVar) != "" {
		p, err := Bigtable.Start(t.Context())
		SkipOrFail(t, err)
		addr := p.Addr
		runtime.GC() // a caller need keep nothing but the address
		time.Sleep(100 * time.Millisecond)
		fmt.Println(addr)
		time.Sleep(time.Minute)
		return
	}
	_, err := Bigtable.find()
	SkipOrFail(t, err)
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), parentVar+"=1")
	out, err := parent.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(out)
	lines.Scan()
	conn := dial(t, lines.Text())
	if err := parent.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = parent.Wait()
	wantHangUp(t, conn)
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func wantHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	if err := conn.SetReadDeadline(time.Now().Add(15 * time.Second)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the emulator is still running")
	}
}
