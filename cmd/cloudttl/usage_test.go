package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
)

const twoTables = `policies:
  p:
    default: 2 days
    customers: {acme: 60 min, umbrella: hold}
bigtable:
  clicks:
    customer: {separator: "#"}
    families:
      event: {strategy: offset, max_age: 2d, versions: latest, policy: p}
      plain: {strategy: offset, max_age: 1w, versions: latest}
  anonymous:
    families:
      event: {strategy: offset, max_age: 2d, versions: latest, policy: p}
`

// inFolder runs a command line in a folder with a few files, and no database.
func inFolder(t *testing.T, code int, line string, env ...string) string {
	t.Helper()
	cmd := command(t, env, strings.Fields(strings.Replace(line, "$DB", "--config ttl.yaml --project p --instance i", 1))...)
	cmd.Dir = t.TempDir()
	for name, text := range map[string]string{
		"ttl.yaml":     twoTables,
		"edited.yaml":  strings.Replace(twoTables, ", umbrella: hold", "", 1),
		"shifted.yaml": strings.Replace(twoTables, "1w", "2w", 1),
		"bad.yaml":     strings.Replace(twoTables, "2 days", "6M", 1),
		"bounds.json":  `["m"]`,
	} {
		saveFile(t, filepath.Join(cmd.Dir, name), text)
	}
	stdout, stderr := wantExit(t, code, cmd)
	return stdout + stderr
}

func TestCommandLine(t *testing.T) {
	for _, c := range []struct {
		line string
		code int
		want string
	}{
		{"", exitDone, "Exit codes"},
		{"--version", exitDone, "cloudttl version"},
		{"completion bash", exitDone, "__start_cloudttl"},
		{"__complete report --config ttl.yaml --table c", exitDone, "clicks :4"},
		{"__complete report --config ttl.yaml --customer u", exitDone, "umbrella :4"},
		{"check --offline --config ttl.yaml", exitDone, "bigtable clicks:event acme 1h bigtable clicks:event umbrella hold bigtable clicks:plain (default) 7d"},
		{"check --offline --config ttl.yaml --format json", exitDone, `"customer": "acme", "lifetime": "1h"`},
		{"check --offline --config edited.yaml --previous ttl.yaml", exitDone, "WAS bigtable anonymous:event umbrella 2d hold"},
		{"check --offline --config shifted.yaml --previous ttl.yaml", exitRefused, "needs a restart"},
		{"check --offline --config bad.yaml", exitUsage, "bad.yaml:3:"},
		{"check --offline --config absent.yaml", exitUsage, "no such file"},
		{"check --offline", exitUsage, "--config"},
		{"check --config ttl.yaml", exitUsage, "--project and --instance"},
		{"check $DB --database d", exitUsage, "no Spanner table"},
		{"retim", exitUsage, "Did you mean this? retime"},
		{"report $DB --execute", exitUsage, "unknown flag"},
		{"report $DB --format xml", exitUsage, "text or json"},
		{"report $DB --table click", exitUsage, `only ["anonymous" "clicks"]`},
		{"report $DB --checkpoint c", exitUsage, "for one table"},
		{"report $DB --shard 4/4", exitUsage, "from 0"},
		{"report $DB --shard 0/4 --shard-bounds bounds.json", exitUsage, "for 2 shards"},
		{"report $DB --workers -1", exitUsage, "workers"},
		{"inspect $DB k", exitUsage, "for one table"},
		{`inspect $DB --table clicks a\b\q`, exitUsage, "bad escape"},
		{"purge $DB --execute false", exitUsage, `"false"`},
		{"purge $DB --execute --customer=", exitUsage, "--customer is empty"},
		{"purge $DB --execute --table=", exitUsage, "--table is empty"},
		{"purge $DB --execute --database=", exitUsage, "--database is empty"},
		{"purge $DB --execute --shard=", exitUsage, "--shard is empty"},
		{"purge $DB --execute --customer a --customer b", exitUsage, "once for each"},
		{"purge $DB --table anonymous --customer acme", exitUsage, "needs a table with customer"},
		{"purge $DB --execute", exitRefused, "does not say whose it is"},
		{"retime $DB --shorten --execute", exitRefused, "does not say whose it is"},
		{"retime $DB --written-column c", exitUsage, "for Spanner"},
	} {
		t.Run(c.line, func(t *testing.T) { wantText(t, inFolder(t, c.code, c.line), c.want) })
	}
}

func TestConfigInCloudStorage(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/storage/v1/b/ops/o/ttl.yaml":
			fmt.Fprint(w, `{"generation": "1"}`)
		case "/ops/ttl.yaml":
			fmt.Fprint(w, twoTables)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	env := "STORAGE_EMULATOR_HOST=" + server.URL
	wantText(t, inFolder(t, exitDone, "check --offline --config gs://ops/ttl.yaml", env), "umbrella hold")
	wantText(t, inFolder(t, exitUsage, "check --offline --config gs://ops/absent.yaml", env), "doesn't exist")

	bt := bigtableemu.New(t, bigtableemu.Options{Table: "clicks", Families: bigtableemu.Families{
		"event": bigtable.MaxAgePolicy(2 * day), "plain": bigtable.MaxAgePolicy(7 * day),
	}})
	line := fmt.Sprintf("purge --execute --customer acme --config gs://ops/ttl.yaml --project %s --instance %s", bigtableemu.Project, bigtableemu.Instance)
	wantText(t, inFolder(t, exitDone, line, env, "BIGTABLE_EMULATOR_HOST="+bt.Addr), "Deleted 0", "anonymous is left out")
}

func TestApplyRefusesToLoseData(t *testing.T) {
	w := newWorld(t, startBigtable)
	w.start("")
	w.write(10*day, "acme#1")
	w.edit("max_age: 30d", "max_age: 7d")
	wantText(t, w.run(exitRefused, "apply", "--execute"), "1 live cell", "acme 0 1", "REFUSED")
	w.collect(time.Now())
	w.setPolicy("")
	wantRows(t, "live", w.liveIn(19*day), "acme#1")
}

func TestPurgeOfDataThatNamesNoCustomer(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, w *world) {
		anonymous := []string{`customer: {separator: "#"}`, "", "customer_column: customer, ", ""}
		w.start("acme: 1d, umbrella: hold")
		w.edit(anonymous...)
		w.write(day, "live#1")
		w.write(31*day, "expired#1")
		w.run(exitRefused, "purge", "--execute")
		wantRows(t, "stored while it may be held", w.stored(), "expired#1", "live#1")

		w.edit(", umbrella: hold", "")
		w.run(exitRefused, "retime", "--shorten", "--execute")
		w.run(exitDone, "purge", "--execute")
		wantRows(t, "stored", w.stored(), "live#1")
	})
}

func TestPurgeOfAnExceptionToAHold(t *testing.T) {
	w := newWorld(t, startBigtable)
	w.start("acme: 1d")
	w.write(31*day, "acme#1", "other#1")
	w.edit("default: 30d", "default: hold")
	w.run(exitDone, "purge", "--execute")
	wantRows(t, "stored", w.stored(), "other#1")
}

func TestLostOutputIsAFailure(t *testing.T) {
	closed := must(os.Create(filepath.Join(t.TempDir(), "out")))
	succeed(t, closed.Close())
	if code := run(t.Context(), []string{"--version"}, closed, new(strings.Builder)); code != exitFailure {
		t.Errorf("exit code %d", code)
	}
}
