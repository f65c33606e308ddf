package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/cloudttl/cloudttl/jobs"
)

type applyFlags struct {
	scanFlags
	assumeExpiries bool
}

func (a *app) applyCommand() *cobra.Command {
	f := new(applyFlags)
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Change the schema to match the policy file",
		Long: `Print, and with --execute make, the schema changes that the policy file needs.
It scans a table to count what a change exposes to the collector, and refuses,
with exit code 4, a change that would lose live data.`,
		Example: "  cloudttl apply --config ttl.yaml --project p --instance i --execute",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.apply(cmd.Context(), f) },
	}
	f.addExecute(cmd)
	f.addPace(cmd)
	cmd.Flags().BoolVar(&f.assumeExpiries, "assume-expiries", false, "on Spanner, vouch that the values in the TTL column are expiries")
	return cmd
}

type applyDocument struct {
	Database   string      `json:"database"`
	PolicyHash string      `json:"policy_hash"`
	Plans      []jobs.Plan `json:"plans"`
	Error      string      `json:"error,omitempty"`
}

func (a *app) apply(ctx context.Context, f *applyFlags) error {
	if err := f.resolve(); err != nil {
		return err
	}
	file, db, err := a.open(ctx, "")
	if err != nil {
		return err
	}
	defer db.close()
	f.PolicyHash = file.Hash()
	document := applyDocument{Database: db.name, PolicyHash: f.PolicyHash}
	var errs error
	for _, t := range db.tables {
		plan, err := a.applyTable(ctx, f, t)
		document.Plans, errs = append(document.Plans, plan), errors.Join(errs, err)
	}
	if a.format == "text" {
		return errs
	}
	if errs != nil {
		document.Error = errs.Error()
	}
	return errors.Join(errs, a.out.json(document))
}

func (a *app) applyTable(ctx context.Context, f *applyFlags, t table) (jobs.Plan, error) {
	options, done := a.withProgress(&f.scanFlags, "apply "+t.name)
	defer done()
	if a.format == "json" {
		return t.Apply(ctx, jobs.ApplyOptions{Options: options, AssumeExpiries: f.assumeExpiries})
	}
	plan, err := t.Apply(ctx, jobs.ApplyOptions{Options: options, AssumeExpiries: f.assumeExpiries, Planned: func(plan jobs.Plan) {
		done()
		printPlan(a.out, plan)
		_ = a.out.Flush() // the error stays, and run reports it
	}})
	switch {
	case err != nil:
	case len(plan.Changes) == 0:
		a.out.linef("%s: the schema needs no change.", t.name)
	case plan.Executed:
		a.out.linef("%s: made %s.", t.name, countOf(int64(len(plan.Changes)), "change"))
	default:
		a.out.linef("%s: dry run, so nothing was changed. Add --execute to do it.", t.name)
	}
	return plan, errors.Join(err, a.out.Flush())
}

var exposureColumns = []column[jobs.Exposure]{
	{"EXPIRED", func(e jobs.Exposure) string { return count(e.Expired) }, true, ""},
	{"LIVE", func(e jobs.Exposure) string { return count(e.Live) }, true, "live or held data that the collector could take at once."},
	{"SOONER", func(e jobs.Exposure) string { return count(e.Sooner) }, false, "live data that would expire sooner. Where the policy keeps it longer, run retime next."},
	{"LATER", func(e jobs.Exposure) string { return count(e.Later) }, false, "live data that would expire later. retime --shorten puts it back on policy."},
	{"REVIVED", func(e jobs.Exposure) string { return count(e.Revived) }, false, "expired data that would be visible again."},
}

func printPlan(p *printer, plan jobs.Plan) {
	for _, c := range plan.Changes {
		p.linef("%s: %s", place(c.Table, c.Object), c.Action)
		if e := c.Exposes; e == (jobs.Exposure{}) {
			p.linef("  It exposes no stored data to collection.")
		} else {
			p.linef("  It exposes %s (%s) and %s (%s) to collection.",
				countOf(e.Expired, "expired "+plan.Unit), size(e.ExpiredBytes), countOf(e.Live, "live "+plan.Unit), size(e.LiveBytes))
			printCounts(p, exposureColumns, c.Customers, e)
			p.linef("")
		}
		if c.Refusal != "" {
			p.linef("  REFUSED: %s", c.Refusal)
		}
	}
}
