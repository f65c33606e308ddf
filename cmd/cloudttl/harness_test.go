package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/jobs"
)

const day = 24 * time.Hour

var binDir string

// binary builds the command, once.
var binary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binDir, "cloudttl")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, ".").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

func TestMain(m *testing.M) {
	binDir = must(os.MkdirTemp("", "cloudttl"))
	code := m.Run()
	if err := os.RemoveAll(binDir); err != nil {
		panic(err)
	}
	os.Exit(code)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func succeed(tb testing.TB, errs ...error) {
	tb.Helper()
	if err := errors.Join(errs...); err != nil {
		tb.Fatal(err)
	}
}

// command returns the built binary. Each service that env does not name is a
// loopback server that fails the test if it is called.
func command(tb testing.TB, env []string, args ...string) *exec.Cmd {
	unwanted := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		tb.Errorf("%q called a service that it has no use for: %s %s", args, r.Method, r.URL)
	}))
	tb.Cleanup(unwanted.Close)
	addr := unwanted.Listener.Addr().String()
	cmd := exec.CommandContext(tb.Context(), must(binary()), args...)
	cmd.Env = slices.Concat(os.Environ(), // with the credentials for a real instance
		[]string{"BIGTABLE_EMULATOR_HOST=" + addr, "SPANNER_EMULATOR_HOST=" + addr, "STORAGE_EMULATOR_HOST=" + addr}, env)
	cmd.Stdout, cmd.Stderr = new(bytes.Buffer), new(bytes.Buffer)
	return cmd
}

// wantExit waits for cmd, which it starts if need be, and returns its outputs.
func wantExit(tb testing.TB, code int, cmd *exec.Cmd) (stdout, stderr string) {
	tb.Helper()
	if cmd.Process == nil {
		succeed(tb, cmd.Start())
	}
	_ = cmd.Wait() // the exit code says it
	stdout, stderr = fmt.Sprint(cmd.Stdout), fmt.Sprint(cmd.Stderr)
	if got := cmd.ProcessState.ExitCode(); got != code {
		tb.Fatalf("%q exited with %d, want %d\n%s%s", cmd.Args[1:], got, code, stdout, stderr)
	}
	return stdout, stderr
}

// wantText ignores how much space parts words.
func wantText(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			tb.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// A world is a database with the table "clicks", and a policy file. The command
// has the real clock, so old data is written by an application whose clock is set back.
type world struct {
	backend
	tb   testing.TB
	path string
	file *config.File
}

func forEachDatabase(t *testing.T, test func(*testing.T, *world)) {
	for name, start := range backends {
		t.Run(name, func(t *testing.T) { test(t, newWorld(t, start)) })
	}
}

func newWorld(tb testing.TB, start func(testing.TB) backend) *world {
	return &world{backend: start(tb), tb: tb, path: filepath.Join(tb.TempDir(), "ttl.yaml")}
}

// setPolicy saves a file whose default is 30 days.
func (w *world) setPolicy(customers string) {
	w.save(fmt.Sprintf("policies:\n  clicks:\n    default: 30d\n    customers: {%s}\n%s", customers, w.layout()))
}

// edit changes the saved file.
func (w *world) edit(oldNew ...string) {
	w.save(strings.NewReplacer(oldNew...).Replace(string(must(os.ReadFile(w.path)))))
}

func (w *world) save(text string) {
	saveFile(w.tb, w.path, text)
	w.file = must(config.Load(w.path))
}

// saveFile backdates the file, since the command waits for a fresh one to settle.
func saveFile(tb testing.TB, path, text string) {
	past := time.Now().Add(-time.Minute)
	succeed(tb, os.WriteFile(path+".new", []byte(text), 0o600), os.Chtimes(path+".new", past, past), os.Rename(path+".new", path))
}

// start makes the schema for a new application.
func (w *world) start(customers string) {
	w.setPolicy(customers)
	w.run(exitDone, "apply", "--execute")
}

// write stores rows, named "customer#id", through the wrapper, that long ago.
func (w *world) write(ago time.Duration, rows ...string) {
	w.tb.Helper()
	succeed(w.tb, w.connect(w.file, time.Now().Add(-ago)).put(w.tb.Context(), "old", rows...))
}

func (w *world) command(args ...string) *exec.Cmd {
	env, flags := w.address()
	return command(w.tb, env, slices.Concat(args, flags, []string{"--config", w.path})...)
}

func (w *world) run(code int, args ...string) string {
	w.tb.Helper()
	stdout, _ := wantExit(w.tb, code, w.command(args...))
	return stdout
}

// resultOf runs a scan of one table, and reads its JSON.
func resultOf[T jobs.Counts[T]](w *world, code int, args ...string) jobs.Result[T] {
	w.tb.Helper()
	var document scanDocument[T]
	succeed(w.tb, json.Unmarshal([]byte(w.run(code, append(args, "--format", "json")...)), &document))
	return document.Results[0]
}

// liveIn returns the value of each row that the application would see that far ahead.
func (w *world) liveIn(ahead time.Duration) map[string]string {
	return w.connect(w.file, time.Now().Add(ahead)).read()
}

func wantRows(tb testing.TB, what string, got map[string]string, want ...string) {
	tb.Helper()
	if keys := slices.Sorted(maps.Keys(got)); !slices.Equal(keys, want) {
		tb.Errorf("%s: %q, want %q", what, keys, want)
	}
}

func manyRows(customer string, n int) []string {
	rows := make([]string, n)
	for i := range rows {
		rows[i] = fmt.Sprintf("%s#%06d", customer, i)
	}
	return rows
}
