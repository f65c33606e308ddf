package main

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/cloudttl/cloudttl/jobs"
)

func (a *app) inspectCommand() *cobra.Command {
	var options jobs.InspectOptions
	cmd := &cobra.Command{
		Use:   "inspect KEY...",
		Short: "Show one row's write time and expiry, and why it is hidden",
		Long: `Show what is stored of one row, expired or not. A Bigtable key is one argument.
A Spanner key is one argument for each key column. Write a byte as \xff and a
backslash as \\, which is how keys are printed.`,
		Example: `  cloudttl inspect --config ttl.yaml --project p --instance i --table clicks 'acme#42'
  cloudttl inspect --config ttl.yaml --project p --instance i --database d --table Clicks acme 42`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.inspect(cmd.Context(), args, options) },
	}
	cmd.Flags().BoolVar(&options.Values, "values", false, "show the stored values too")
	return cmd
}

func (a *app) inspect(ctx context.Context, args []string, options jobs.InspectOptions) error {
	key := make([]jobs.Key, len(args))
	for i, arg := range args {
		if err := key[i].UnmarshalText([]byte(arg)); err != nil {
			return err
		}
	}
	_, db, err := a.open(ctx, "inspect")
	if err != nil {
		return err
	}
	defer db.close()
	row, err := db.tables[0].inspect(ctx, key, options)
	switch {
	case err != nil:
		return err
	case a.format == "json":
		return a.out.json(row)
	}
	a.out.linef("Row %s of %s, customer %s", row.Key, row.Table, customerName(row.Customer))
	for _, e := range row.Entries {
		printEntry(a.out, row, e)
	}
	return nil
}

func printEntry(p *printer, row jobs.Inspection, e jobs.Entry) {
	column, expires, state := e.Column.String(), instant(e.Expires, "never"), "live"
	if e.Family != "" {
		column = e.Family + ":" + column
	}
	if !e.Expires.IsZero() {
		expires += " (" + humanize.RelTime(e.Expires, row.Now, "ago", "from now") + ")"
	}
	if e.ByCaller {
		expires += ", as its writer chose"
	}
	if e.Hidden != "" {
		state = "hidden: " + e.Hidden
	}
	rows := [][]string{
		{"  state", state},
		{"  stored", instant(e.Stored, "NULL")},
		{"  written", instant(e.Written, "not recorded")},
		{"  expires", expires},
		{"  policy now", cmp.Or(e.Policy, "none")},
	}
	if e.Value != nil {
		rows = append(rows, []string{"  value", e.Value.String()})
	}
	for _, name := range slices.Sorted(maps.Keys(e.Columns)) {
		rows = append(rows, []string{"  value of " + name, e.Columns[name].String()})
	}
	p.linef("\n%s", column)
	p.table(2, rows)
}
