package layout

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	module = "github.com/cloudttl/cloudttl/"
	root   = "../.."
)

// Patterns of import paths. The module's own are written without its name.
const (
	bigtable       = `cloud.google.com/go/bigtable.*`
	spanner        = `cloud.google.com/go/spanner.*`
	storage        = `cloud.google.com/go/storage.*`
	googleParser   = `github.com/cloudspannerecosystem/memefish.*`
	postgresParser = `github.com/(pganalyze/pg_query_go|wasilibs|tetratelabs/wazero).*`
	sqlDriver      = `github.com/googleapis/go-sql-spanner.*`
	wrappers       = `(bigtablettl|spannerttl).*`
	programs       = `cmd/.*|examples/.*`
	testSupport    = `testing|emulatortest.*|internal/bench.*`
	commandLine    = `github.com/(spf13|schollz)/.*`
)

type pkg struct {
	ImportPath    string
	Standard      bool
	Imports, Deps []string
	ours          bool
}

// packages lists the module's packages and their dependencies, without tests.
var packages = sync.OnceValues(func() (map[string]*pkg, error) {
	// The test cache sees only what this process opens.
	err := filepath.WalkDir(root, func(_ string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == ".git" && d.IsDir() {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("go", "list", "-e", "-deps", "-json=ImportPath,Standard,Imports,Deps", "./...")
	cmd.Dir, cmd.Stderr = root, os.Stderr
	out, err := cmd.Output()
	all := map[string]*pkg{}
	for d := json.NewDecoder(bytes.NewReader(out)); err == nil && d.More(); {
		p := new(pkg)
		err = d.Decode(p)
		p.ImportPath, p.ours = strings.CutPrefix(p.ImportPath, module)
		for _, paths := range [][]string{p.Imports, p.Deps} {
			for i := range paths {
				paths[i] = strings.TrimPrefix(paths[i], module)
			}
		}
		all[p.ImportPath] = p
	}
	return all, err
})

func matcher(patterns ...string) func(string) bool {
	return regexp.MustCompile(`^(` + strings.Join(patterns, "|") + `)$`).MatchString
}

// ours returns the module's packages that match. It fails if there are none, so
// that a rename cannot switch a rule off.
func ours(t *testing.T, pattern string) (found []*pkg, all map[string]*pkg) {
	t.Helper()
	all, err := packages()
	if err != nil {
		t.Fatal(err)
	}
	matches := matcher(pattern)
	for path, p := range all {
		if p.ours && matches(path) {
			found = append(found, p)
		}
	}
	if len(found) == 0 {
		t.Errorf("no package matches %s", pattern)
	}
	return found, all
}

// mayNotLink bans, for the packages that match, dependencies at any depth.
var mayNotLink = map[string][]string{
	`bigtablettl.*|internal/bt.*`:               {spanner, googleParser, postgresParser, storage, testSupport, commandLine},
	`readfilter`:                                {spanner, googleParser, postgresParser, wrappers, `expiry/config`},
	`spannerttl.*`:                              {bigtable, postgresParser, storage, testSupport, commandLine},
	`spannerttl`:                                {sqlDriver},
	`internal/spanner.*`:                        {bigtable, storage, commandLine},
	`readfilter/sqlfilter(/syntax)?`:            {bigtable, spanner, googleParser, postgresParser},
	`readfilter/sqlfilter/googlesql`:            {bigtable, postgresParser},
	`readfilter/sqlfilter/postgres`:             {bigtable, googleParser},
	`expiry|expiry/config|jobs`:                 {bigtable, spanner, storage, `google.golang.org/.*`},
	`expiry/config/gcs`:                         {bigtable, spanner},
	`internal/(jobrun|judge|refusal|telemetry)`: {bigtable, spanner, storage, wrappers, testSupport},
	`emulatortest(/internal/.*)?`:               {bigtable, spanner, wrappers},
	`emulatortest/bigtableemu`:                  {spanner, wrappers, `readfilter.*`, `internal/bt.*`},
	`emulatortest/spanneremu`:                   {bigtable, wrappers, `readfilter.*`, `internal/spanner.*`},
	`internal/(bench.*|layout)`:                 {wrappers},
	`cmd/cloudttl`:                              {`emulatortest.*`, postgresParser, sqlDriver},
}

func TestEveryPackageHasARule(t *testing.T) {
	found, _ := ours(t, `.*`)
	covered := matcher(append(slices.Collect(maps.Keys(mayNotLink)), programs)...)
	for _, p := range found {
		if !covered(p.ImportPath) {
			t.Errorf("%s has no rule in mayNotLink", p.ImportPath)
		}
	}
}

func TestWhatUsersDoNotLink(t *testing.T) {
	for pattern, banned := range mayNotLink {
		found, _ := ours(t, pattern)
		for _, p := range found {
			if i := slices.IndexFunc(p.Deps, matcher(banned...)); i >= 0 {
				t.Errorf("%s links %s", p.ImportPath, p.Deps[i])
			}
		}
	}
}

func TestWhatNeedsOnlyTheStandardLibrary(t *testing.T) {
	found, all := ours(t, `expiry|jobs|emulatortest`)
	for _, p := range found {
		for _, path := range p.Imports {
			if !all[path].Standard && path != "expiry" {
				t.Errorf("%s imports %s", p.ImportPath, path)
			}
		}
	}
}

func TestProgramsUseOnlyPublicPackages(t *testing.T) {
	found, all := ours(t, programs)
	for _, p := range found {
		for _, path := range p.Imports {
			if strings.HasPrefix(path, "internal/") && all[path].ours {
				t.Errorf("%s imports %s", p.ImportPath, path)
			}
		}
	}
}

func TestOnePackageIsUnsafe(t *testing.T) {
	found, _ := ours(t, `.*`)
	for _, p := range found {
		if slices.Contains(p.Imports, "unsafe") && p.ImportPath != "internal/btclient" {
			t.Errorf("%s imports unsafe; only internal/btclient may", p.ImportPath)
		}
		if slices.Contains(p.Imports, "C") {
			t.Errorf("%s needs cgo", p.ImportPath)
		}
	}
}
