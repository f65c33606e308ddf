// Package gcloud finds and runs the emulators that come with the Google Cloud
// CLI. It runs their binaries directly: gcloud itself is slow to start, may use
// the network, and leaves its children behind when it is killed.
package gcloud

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"testing"
)

// ErrNotInstalled reports that an emulator's binary was not found.
var ErrNotInstalled = errors.New("emulator not installed")

// An Emulator is a gRPC server that gcloud installs.
type Emulator struct {
	component string // as "gcloud components install" names it
	binary    string // below the SDK's root, with slashes
	args      func(host, port string) []string
}

// The emulators.
var (
	Bigtable = Emulator{
		component: "bigtable",
		binary:    "platform/bigtable-emulator/cbtemulator",
		args:      func(host, port string) []string { return []string{"-host", host, "-port", port} },
	}
	Spanner = Emulator{
		component: "cloud-spanner-emulator",
		binary:    "bin/cloud_spanner_emulator/emulator_main",
		args:      func(host, port string) []string { return []string{"--host_port", host + ":" + port} },
	}
)

// find looks in the SDK of the gcloud on PATH, then on PATH itself.
func (e Emulator) find() (string, error) {
	name := path.Base(e.binary)
	if root, err := sdkRoot(); err == nil {
		if binary, err := exec.LookPath(filepath.Join(root, filepath.FromSlash(e.binary))); err == nil {
			return binary, nil
		}
	}
	if binary, err := exec.LookPath(name); err == nil {
		return binary, nil
	}
	return "", fmt.Errorf("%w: put gcloud on PATH and run \"gcloud components install %s\", or put %s on PATH",
		ErrNotInstalled, e.component, name)
}

func sdkRoot() (string, error) {
	link, err := exec.LookPath("gcloud")
	if err != nil {
		return "", err
	}
	script, err := filepath.EvalSymlinks(link)
	if err != nil {
		return "", err
	}
	return filepath.Dir(filepath.Dir(script)), nil
}

// SkipOrFail ends the test if err is not nil. A missing emulator skips it,
// except in CI, where a skip would let a build pass untested.
func SkipOrFail(tb testing.TB, err error) {
	tb.Helper()
	inCI, _ := strconv.ParseBool(os.Getenv("CI"))
	switch {
	case errors.Is(err, ErrNotInstalled) && !inCI:
		tb.Skip(err)
	case err != nil:
		tb.Fatal(err)
	}
}
