package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/jobs"
)

// connectTimeout bounds the first call. The clients would retry an unreachable
// server for ever, in silence.
const connectTimeout = 20 * time.Second

// tableJobs is what bigtablejobs and spannerjobs have in common.
type tableJobs interface {
	Check(context.Context) ([]jobs.Finding, error)
	Apply(context.Context, jobs.ApplyOptions) (jobs.Plan, error)
	Report(context.Context, jobs.Options) (jobs.Result[jobs.Tally], error)
	Retime(context.Context, jobs.RetimeOptions) (jobs.Result[jobs.Retimed], error)
	ShardBounds(ctx context.Context, shards int) ([]jobs.Key, error)
	Purge(context.Context, jobs.Options) (jobs.Result[jobs.Purged], error)
}

// A table is one table of the policy file, in a live database.
type table struct {
	tableJobs
	name    string
	inspect func(ctx context.Context, key []jobs.Key, o jobs.InspectOptions) (jobs.Inspection, error)
	// customerFirst is set where a row key begins with its customer.
	customerFirst bool
}

// A database is the tables that the flags choose.
type database struct {
	name   string // the Bigtable instance's or Spanner database's full name
	tables []table
	close  func()
}

// chosenTables applies --table to the file.
func (a *app) chosenTables(file *config.File) ([]string, error) {
	all := a.tableNames(file)
	kind, other, others := "Bigtable", "for Spanner, give --database", len(file.Spanner)
	if a.database != "" {
		kind, other, others = "Spanner", "for Bigtable, leave out --database", len(file.Bigtable)
	}
	switch {
	case len(all) == 0:
		return nil, usagef("%s has no %s table; %s", a.config, kind, other)
	case len(a.tables) == 0 && others > 0:
		a.notef("This run covers only the file's %s tables; %s.", kind, other)
		fallthrough
	case len(a.tables) == 0:
		return all, nil
	}
	var chosen []string
	for _, name := range a.tables {
		i := slices.IndexFunc(all, func(known string) bool {
			return known == name || a.database != "" && strings.EqualFold(known, name)
		})
		if i < 0 {
			return nil, usagef("%s has no %s table %q, only %q; %s", a.config, kind, name, all, other)
		}
		if !slices.Contains(chosen, all[i]) {
			chosen = append(chosen, all[i])
		}
	}
	return chosen, nil
}

func (a *app) connect(ctx context.Context, file *config.File, tables []string) (*database, error) {
	if a.database != "" {
		return a.connectSpanner(ctx, file, tables)
	}
	return a.connectBigtable(ctx, file, tables)
}

// open loads the policy file, and connects to the tables that the flags choose.
// Where needsOne names something, it must be one table.
func (a *app) open(ctx context.Context, needsOne string) (*config.File, *database, error) {
	file, err := loadPolicy(ctx, a.config)
	if err != nil {
		return nil, nil, err
	}
	tables, err := a.chosenTables(file)
	if err != nil {
		return nil, nil, err
	}
	if needsOne != "" && len(tables) > 1 {
		return nil, nil, errManyTables(needsOne, tables)
	}
	db, err := a.connect(ctx, file, tables)
	return file, db, err
}

func errManyTables(what string, tables []string) error {
	return usagef("%s is for one table; choose it with --table, from %q", what, tables)
}

func (a *app) instanceName() (string, error) {
	switch {
	case a.project == "" || a.instance == "":
		return "", usagef("give --project and --instance; check --offline needs neither")
	case strings.Contains(a.project+a.instance, "/"):
		return "", usagef("--project and --instance take IDs, not full names")
	}
	return fmt.Sprintf("projects/%s/instances/%s", a.project, a.instance), nil
}

// firstCall runs call within connectTimeout.
func firstCall(ctx context.Context, name string, call func(context.Context) error) error {
	timed, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	switch err := call(timed); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case timed.Err() != nil:
		return fmt.Errorf("%s did not answer in %s; check the network, and that no emulator variable is set by mistake: %w", name, connectTimeout, err)
	default:
		return fmt.Errorf("%s: %w", name, err)
	}
}
