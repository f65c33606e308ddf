package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/jobs"
)

// scanFlags are the flags of the commands that read whole tables.
type scanFlags struct {
	jobs.Options
	customers         []string
	shard, boundsFile string
	quiet             bool
}

func (f *scanFlags) addExecute(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.Execute, "execute", false, "make the changes; without it, only print the plan")
}

func (f *scanFlags) addPace(cmd *cobra.Command) {
	cmd.Flags().IntVar(&f.Workers, "workers", jobs.DefaultWorkers, "the most scans, and the most writes, in flight")
	cmd.Flags().Float64Var(&f.Rate, "rate", 0, "the most `rows` a second, for this process; 0 for no limit")
	cmd.Flags().BoolVar(&f.quiet, "quiet", false, "show no progress")
}

func (f *scanFlags) addScope(a *app, cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.customers, "customer", nil, "only the data of the customer with this `ID`")
	cmd.Flags().TextVar(&f.KeyPrefix, "prefix", jobs.Key(""), "on Bigtable, only the rows whose keys begin with this `text`")
	cmd.Flags().StringVar(&f.Checkpoint, "checkpoint", "", "keep the job's place in this `file`, and resume from it")
	cmd.Flags().StringVar(&f.shard, "shard", "", "do only share `i/n` of the rows, counting from 0")
	cmd.Flags().StringVar(&f.boundsFile, "shard-bounds", "", "the `file` that the shards command wrote")
	complete(cmd, "customer", a.completeFromFile(customerNames))
}

// resolve fills in the options that the flags give as text.
func (f *scanFlags) resolve() (err error) {
	switch {
	case len(f.customers) > 1:
		return usagef("--customer is given %d times; run the command once for each", len(f.customers))
	case slices.Contains(f.customers, ""):
		return usagef("--customer is empty; give it a value, or leave it out")
	case f.boundsFile != "" && f.shard == "":
		return usagef("--shard-bounds needs --shard")
	case inCloudStorage(f.Checkpoint):
		return usagef("--checkpoint takes a local path; mount the bucket as a volume")
	case len(f.customers) == 1:
		if err := (*jobs.Key)(&f.Customer).UnmarshalText([]byte(f.customers[0])); err != nil {
			return err
		}
	}
	if f.shard != "" {
		if f.Shard, err = jobs.ParseShard(f.shard); err != nil {
			return err
		}
	}
	if f.boundsFile != "" {
		if f.Shard.Bounds, err = readBounds(f.boundsFile, f.Shard.Count); err != nil {
			return err
		}
	}
	return f.Validate()
}

// withProgress returns the options for one table's scan, and the function to
// call when it is over.
func (a *app) withProgress(f *scanFlags, label string) (jobs.Options, func()) {
	if f.quiet {
		return f.Options, func() {}
	}
	options, m := f.Options, newMeter(a.stderr, label, terminalWidth(a.stderr))
	options.Progress = m.update
	return options, m.clear
}

// A scan is report, retime or purge.
type scan[T jobs.Counts[T]] struct {
	name    string
	writes  bool
	caveat  string
	narrow  func(*config.File) *config.File // to what matters to the job; may be nil
	run     func(tableJobs, context.Context, jobs.Options) (jobs.Result[T], error)
	columns []column[T]
	summary func(*printer, jobs.Result[T])
}

type scanDocument[T jobs.Counts[T]] struct {
	Database string           `json:"database"`
	Results  []jobs.Result[T] `json:"results"`
	Caveat   string           `json:"caveat,omitempty"`
	Error    string           `json:"error,omitempty"`
}

// install gives cmd the scan's flags and its work.
func (s scan[T]) install(a *app, cmd *cobra.Command) *cobra.Command {
	f := new(scanFlags)
	f.addScope(a, cmd)
	f.addPace(cmd)
	if s.writes {
		f.addExecute(cmd)
	}
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := context.WithCancelCause(cmd.Context())
		defer stop(nil)
		db, err := s.prepare(ctx, a, f, stop)
		if err != nil {
			return err
		}
		defer db.close()
		return s.runAll(ctx, a, f, db)
	}
	return cmd
}

// prepare refuses all that it can before the first table is touched.
func (s scan[T]) prepare(ctx context.Context, a *app, f *scanFlags, stop context.CancelCauseFunc) (*database, error) {
	err := f.resolve()
	if err != nil {
		return nil, err
	}
	if a.database != "" && f.KeyPrefix != "" {
		return nil, usagef("--prefix is for Bigtable")
	}
	var file *config.File
	if f.Execute {
		file, err = followPolicy(ctx, a.config, stop)
	} else {
		file, err = loadPolicy(ctx, a.config)
	}
	if err != nil {
		return nil, err
	}
	f.PolicyHash = file.Hash()
	tables, err := a.chosenTables(file)
	if err == nil && f.Customer != "" {
		tables, err = a.tablesOfCustomer(file, tables, f.Customer)
	}
	switch {
	case err != nil:
		return nil, err
	case len(tables) > 1 && f.Checkpoint != "":
		return nil, errManyTables("--checkpoint", tables)
	case len(tables) > 1 && f.boundsFile != "":
		return nil, errManyTables("--shard-bounds", tables)
	}
	if s.narrow != nil {
		file = s.narrow(file)
	}
	for _, name := range tables {
		if err := a.refuseAnonymous(file, name); err != nil && s.writes {
			return nil, err
		}
	}
	return a.connect(ctx, file, tables)
}

// runAll goes on past a table that fails, since the others do not depend on it.
func (s scan[T]) runAll(ctx context.Context, a *app, f *scanFlags, db *database) error {
	document := scanDocument[T]{Database: db.name, Results: []jobs.Result[T]{}, Caveat: s.caveat}
	var errs error
	for _, t := range db.tables {
		if ctx.Err() != nil {
			errs = errors.Join(errs, fmt.Errorf("%s of %s %w: it was not begun", s.name, t.name, jobs.ErrPartial))
			continue
		}
		options, done := a.withProgress(f, s.name+" "+t.name)
		if t.customerFirst && options.KeyPrefix == "" {
			options.KeyPrefix = jobs.Key(options.Customer)
		}
		result, err := s.run(t, ctx, options)
		done()
		errs = errors.Join(errs, err)
		if err != nil && !result.Finished && !errors.Is(err, jobs.ErrPartial) {
			continue // it never began
		}
		document.Results = append(document.Results, result)
		if a.format == "text" {
			s.print(a.out, db, result, len(document.Results) > 1)
			_ = a.out.Flush() // the error stays, and run reports it
		}
	}
	if a.format == "json" {
		if errs != nil {
			document.Error = errs.Error()
		}
		return errors.Join(errs, a.out.json(document))
	}
	if s.caveat != "" && len(document.Results) > 0 {
		a.out.linef("\n%s", s.caveat)
	}
	return errs
}

func (s scan[T]) print(p *printer, db *database, r jobs.Result[T], later bool) {
	if later {
		p.linef("\n")
	}
	scope, state := "all customers", "finished"
	if r.Customer != "" {
		scope = "customer " + r.Customer.String()
	}
	if r.KeyPrefix != "" && r.KeyPrefix != r.Customer {
		scope += ", keys that begin with " + r.KeyPrefix.String()
	}
	if r.Shard.Count > 1 {
		scope += ", shard " + r.Shard.String()
	}
	if !r.Finished {
		state = "NOT FINISHED"
	}
	p.table(2, [][]string{
		{"Table", r.Table + " in " + db.name},
		{"Scope", scope},
		{"Policy", "sha256:" + r.PolicyHash},
		{"Started", instant(r.Started.Truncate(time.Second), "")},
		{"Scan", fmt.Sprintf("%s, %s read; the counts are %ss", state, countOf(r.Rows, "row"), r.Unit)},
	})
	if len(r.Customers) > 0 {
		printCounts(p, s.columns, r.Customers, r.Total)
	}
	p.linef("")
	s.summary(p, r)
	if s.writes && !r.Executed {
		p.linef("Dry run: nothing was changed. Add --execute to do it.")
	}
}
