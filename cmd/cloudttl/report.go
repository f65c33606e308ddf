package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cloudttl/cloudttl/jobs"
)

func (a *app) reportCommand() *cobra.Command {
	return scan[jobs.Tally]{name: "report", caveat: jobs.NotErased, run: tableJobs.Report, columns: reportColumns, summary: printHistogram}.install(a, &cobra.Command{
		Use:   "report",
		Short: "Count live and expired data by customer, and show when it expires",
		Example: `  cloudttl report --config ttl.yaml --project p --instance i --customer acme
  cloudttl report --config ttl.yaml --project p --instance i --database d --format json`,
	})
}

var reportColumns = []column[jobs.Tally]{
	{"LIVE", func(t jobs.Tally) string { return count(t.Live) }, true, ""},
	{"EXPIRED", func(t jobs.Tally) string { return count(t.Expired) }, true, "hidden, but still stored. purge deletes it now."},
	{"OVER POLICY", func(t jobs.Tally) string { return count(t.OverPolicy) }, true, "outlives today's policy. See retime --shorten."},
	{"HELD", func(t jobs.Tally) string { return count(t.Held) }, true, ""},
	{"HELD, EXPIRING", func(t jobs.Tally) string { return count(t.HeldExpiring) }, false, "THE HOLD IS NOT APPLIED to this data. Run retime --revive."},
	{"UNSTAMPED", func(t jobs.Tally) string { return count(t.Unstamped) }, true, "not written through the wrapper. retime backfills it."},
	{"SIZE", func(t jobs.Tally) string { return size(t.Bytes) }, true, ""},
	{"OLDEST WRITE", func(t jobs.Tally) string { return instant(t.OldestWrite.Truncate(time.Second), "-") }, true, ""},
}

func printHistogram(p *printer, r jobs.Result[jobs.Tally]) {
	if r.Total.Live == 0 {
		p.linef("No live data was found.")
		return
	}
	const fullBar = 40
	rows := [][]string{{"EXPIRES", "", strings.ToUpper(r.Unit) + "S"}}
	for _, b := range r.Total.Expiring.Buckets() {
		label := b.Within
		if label != "later" && label != "never" {
			label = "within " + label
		}
		length := (b.Count*fullBar + r.Total.Live - 1) / r.Total.Live // anything shows
		rows = append(rows, []string{label, strings.Repeat("#", int(length)), count(b.Count)})
	}
	p.table(2, rows)
}
