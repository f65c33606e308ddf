package main

import (
	"github.com/spf13/cobra"

	"github.com/cloudttl/cloudttl/jobs"
)

func (a *app) purgeCommand() *cobra.Command {
	return scan[jobs.Purged]{name: "purge", writes: true, narrow: onlyHolds, run: tableJobs.Purge, columns: purgeColumns, summary: printPurged}.install(a, &cobra.Command{
		Use:   "purge",
		Short: "Delete expired data now",
		Long: `Delete expired data without waiting for the collector. Live and held data stay.
It is safe beside live traffic, and safe to stop and run again.`,
		Example: "  cloudttl purge --config ttl.yaml --project p --instance i --customer acme --execute",
	})
}

var purgeColumns = []column[jobs.Purged]{
	{"DELETE", func(p jobs.Purged) string { return count(p.Deleted) }, true, ""},
	{"HELD", func(p jobs.Purged) string { return count(p.Held) }, false, "expired, but under hold. The collector will take it unless you run retime --revive."},
	{"NO CUSTOMER", func(p jobs.Purged) string { return count(p.Nameless) }, false, "left to the collector. It names no customer, so it may be held."},
	{"CONFLICT", func(p jobs.Purged) string { return count(p.Conflicts) }, false, "a concurrent change came first."},
	{"UNDELETABLE", func(p jobs.Purged) string { return count(p.Undeletable) }, false, "the database refused, as for too large a cascade. Delete the children first."},
}

func printPurged(p *printer, r jobs.Result[jobs.Purged]) {
	format := "Would delete %s. No live data would vanish."
	if r.Executed {
		format = "Deleted %s."
	}
	p.linef(format, countOf(r.Total.Deleted, "expired "+r.Unit))
}
