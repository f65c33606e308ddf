package config_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
)

func check(tb testing.TB, errs ...error) {
	tb.Helper()
	if err := errors.Join(errs...); err != nil {
		tb.Fatal(err)
	}
}

func writeFile(tb testing.TB, text string) string {
	path := filepath.Join(tb.TempDir(), "ttl.yaml")
	check(tb, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func wantGlobex(t *testing.T, p expiry.Policy, want string) {
	t.Helper()
	if got := must(p.Lifetime(t.Context(), expiry.Target{Customer: "globex"})).String(); got != want {
		t.Fatalf("globex has %s, want %s", got, want)
	}
}

// awaitPoll moves the fake clock of a synctest bubble past one poll.
func awaitPoll() {
	time.Sleep(6 * time.Second)
	synctest.Wait()
}

func TestWatchKeepsTheLastGoodFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, failures, reloads := writeFile(t, sample), make(chan error, 100), make(chan *config.File, 100)
		w := must(config.Watch(t.Context(), path, config.WatchOptions{
			OnError:  func(err error) { failures <- err },
			OnReload: func(f *config.File) { reloads <- f },
		}))
		defer w.Close()
		policy := config.SpannerPolicy(w, "Clicks")
		health := policy.(expiry.HealthReporter).Health

		bad := []string{"", "policies: [", sample[:len(sample)/3], edit("max_age: 2d", "max_age: 1d", "3d", "1d")}
		for _, text := range bad {
			check(t, os.WriteFile(path, []byte(text), 0o600))
			awaitPoll()
			awaitPoll()
			wantGlobex(t, policy, "3d")
		}
		check(t, os.Remove(path))
		if err := w.Reload(t.Context()); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Reload = %v", err)
		}
		if h := health(); len(failures) != len(bad)+1 || h.Failures < 9 || h.Age < 48*time.Second || h.Source != path {
			t.Errorf("%d reports, health %+v", len(failures), h)
		}

		check(t, os.WriteFile(path, []byte(edit("3d", "5d")), 0o600))
		for range 5 {
			awaitPoll()
		}
		wantGlobex(t, policy, "5d")
		if h := health(); len(reloads) != 1 || h.Failures != 0 || h.Age > 5*time.Second {
			t.Errorf("%d reloads, health %+v", len(reloads), h)
		}
		if n := testing.AllocsPerRun(100, func() { must(policy.Lifetime(t.Context(), expiry.Target{Customer: "acme"})) }); n != 0 {
			t.Errorf("a lookup makes %v allocations", n)
		}
	})
}

// The kubelet writes a new directory, swaps the ..data link, and removes the old one.
func TestWatchConfigMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mount := t.TempDir()
		data, link := filepath.Join(mount, "..data"), filepath.Join(mount, "..data_tmp")
		publish := func(text string) {
			old, _ := os.Readlink(data) // "" at first
			dir := t.TempDir()
			check(t, os.WriteFile(filepath.Join(dir, "ttl.yaml"), []byte(text), 0o600), os.Symlink(dir, link), os.Rename(link, data), os.RemoveAll(old))
		}
		publish(sample)
		check(t, os.Symlink("..data/ttl.yaml", filepath.Join(mount, "ttl.yaml")))
		w := must(config.Watch(t.Context(), filepath.Join(mount, "ttl.yaml"), config.WatchOptions{OnError: func(error) {}}))
		defer w.Close()
		policy := config.FamilyPolicy(w, "clicks", "event")

		next := edit("3d", "4d")
		for cut := range len(strings.TrimSpace(next)) {
			publish(next[:cut])
			awaitPoll()
			wantGlobex(t, policy, "3d")
		}
		for _, lifetime := range []string{"4d", "5d"} {
			publish(edit("3d", lifetime))
			awaitPoll()
			wantGlobex(t, policy, lifetime)
		}
	})
}

func TestWatchWaitsForAWriteInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text := "policies:\n  p:\n    default: 1h\n"
		path := writeFile(t, text)
		go func() {
			for _, more := range []string{"    customers:\n", "      acme: 1d\n", "      globex: hold\n"} {
				time.Sleep(400 * time.Millisecond)
				text += more
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					t.Error(err)
				}
			}
		}()
		w := must(config.Watch(t.Context(), path, config.WatchOptions{}))
		defer w.Close()
		wantGlobex(t, must(config.NamedPolicy(w, "p")), "hold")
		if _, err := config.NamedPolicy(w, "q"); err == nil {
			t.Error("an undefined policy was found")
		}
	})
}
