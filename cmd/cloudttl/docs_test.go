package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/cloudttl/cloudttl/jobs"
)

func page(name string) string { return string(must(os.ReadFile("../../docs/" + name))) }

func TestReferenceHasEveryCommandAndFlag(t *testing.T) {
	reference := page("command.md")
	for _, cmd := range new(app).rootCommand().Commands() {
		wantText(t, reference, "| [`"+cmd.Name())
		check := func(f *pflag.Flag) {
			if !regexp.MustCompile("`--" + f.Name + "[` ]").MatchString(reference) {
				t.Errorf("the reference lacks %s --%s", cmd.Name(), f.Name)
			}
		}
		cmd.LocalFlags().VisitAll(check)
		cmd.InheritedFlags().VisitAll(check)
	}
}

func TestCommandsInTheDocsParse(t *testing.T) {
	line := regexp.MustCompile("(?m)(?:^ *|`)(?:cloud)?ttl ([a-z]+ [^`>\n]+)")
	for _, name := range []string{"command.md", "runbooks.md", "policy-file.md"} {
		found := line.FindAllStringSubmatch(page(name), -1)
		if len(found) == 0 {
			t.Errorf("%s has no command", name)
		}
		for _, m := range found {
			cmd, args, err := (&app{stderr: io.Discard}).rootCommand().Find(strings.Fields(m[1]))
			if err == nil {
				err = cmd.ParseFlags(args)
			}
			if err == nil {
				err = cmd.ValidateArgs(cmd.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: %s: %v", name, m[1], err)
			}
		}
	}
}

// Each pod of the reference's Job runs with its own arguments, and one folder
// stands for the volumes.
func TestManifest(t *testing.T) {
	var job struct {
		Spec struct {
			Completions int
			Template    struct {
				Spec struct{ Containers []struct{ Args []string } }
			}
		}
	}
	manifest := regexp.MustCompile("(?s)```yaml\n(apiVersion.*?)```").FindStringSubmatch(page("command.md"))[1]
	succeed(t, yaml.Unmarshal([]byte(manifest), &job))
	pods, args := job.Spec.Completions, strings.Join(job.Spec.Template.Spec.Containers[0].Args, " ")

	forEachDatabase(t, func(t *testing.T, w *world) {
		rows, dir := manyRows("acme", 600), filepath.Dir(w.path)
		w.start("acme: 10d")
		w.write(day, rows...)
		w.setPolicy("acme: 90d")
		succeed(t, os.WriteFile(filepath.Join(dir, "bounds.json"), []byte(w.run(exitDone, "shards", strconv.Itoa(pods))), 0o600))

		var read, moved int64
		for pod := range pods {
			line := strings.NewReplacer("$(SHARD)", fmt.Sprint(pod), "=/config/", "="+dir+"/", "=/state/", "="+dir+"/",
				"--project=my-project", "", "--instance=my-instance", "").Replace(args)
			result := resultOf[jobs.Retimed](w, exitDone, strings.Fields(line)...)
			read, moved = read+result.Rows, moved+result.Total.Extended
		}
		if read != int64(len(rows)) || moved != read {
			t.Errorf("the pods read %d rows and moved %d, of %d", read, moved, len(rows))
		}
		wantRows(t, "live", w.liveIn(89*day-time.Hour), rows...)
	})
}
