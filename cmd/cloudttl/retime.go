package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/cloudttl/cloudttl/jobs"
)

func (a *app) retimeCommand() *cobra.Command {
	var o jobs.RetimeOptions
	cmd := &cobra.Command{
		Use:   "retime",
		Short: "Apply today's policy to stored data",
		Long: `Give stored data the expiry that today's policy would: its write time plus its
lifetime. This also backfills unstamped data, and applies and releases holds.

Without --shorten nothing expires sooner, and without --revive nothing expired
comes back. It is safe beside live traffic, and safe to stop and run again.`,
		Example: `  cloudttl retime --config ttl.yaml --project p --instance i --customer acme --shorten
  cloudttl retime --config ttl.yaml --project p --instance i --customer acme --shorten --execute`,
		PreRunE: func(*cobra.Command, []string) error {
			switch {
			case a.database == "" && (o.WrittenColumn != "" || !o.AssumeWritten.IsZero()):
				return usagef("--written-column and --assume-written are for Spanner")
			case a.database != "" && o.AssumeUnshifted:
				return usagef("--assume-unshifted is for Bigtable")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.Shorten, "shorten", false, "allow earlier expiries, which may hide live data at once")
	flags.BoolVar(&o.Revive, "revive", false, "allow expired data that is still stored to become live again")
	flags.BoolVar(&o.Unshift, "unshift", false, "for a rollback, move data back to its write time")
	flags.BoolVar(&o.AssumeUnshifted, "assume-unshifted", false, "on Bigtable, vouch that cells with no sidecar were written at their timestamps")
	flags.StringVar(&o.WrittenColumn, "written-column", "", "on Spanner, the `column` with the write time of rows that have none in the sidecar")
	flags.TimeVar(&o.AssumeWritten, "assume-written", time.Time{}, []string{time.RFC3339Nano, time.DateOnly},
		"on Spanner, the write `time` of unstamped rows that have no other: RFC 3339, or a date in UTC")

	run := func(t tableJobs, ctx context.Context, common jobs.Options) (jobs.Result[jobs.Retimed], error) {
		o.Options = common
		return t.Retime(ctx, o)
	}
	return scan[jobs.Retimed]{name: "retime", writes: true, run: run, columns: retimeColumns, summary: printRetimed}.install(a, cmd)
}

var retimeColumns = []column[jobs.Retimed]{
	{"UNCHANGED", func(r jobs.Retimed) string { return count(r.Unchanged) }, true, ""},
	{"EXTEND", func(r jobs.Retimed) string { return count(r.Extended) }, true, ""},
	{"SHORTEN", func(r jobs.Retimed) string { return count(r.Shortened) }, true, ""},
	{"VANISH", func(r jobs.Retimed) string { return count(r.Vanished) }, true, "live data that expires at once."},
	{"VANISH SIZE", func(r jobs.Retimed) string { return size(r.VanishedBytes) }, false, ""},
	{"REVIVE", func(r jobs.Retimed) string { return count(r.Revived) }, false, "expired data that is live again."},
	{"TOO LONG", func(r jobs.Retimed) string { return count(r.NeedsShorten) }, false, "left to outlive the policy. --shorten changes it."},
	{"EXPIRED", func(r jobs.Retimed) string { return count(r.NeedsRevive) }, false, "left expired, though the policy would keep it. --revive saves it from the collector."},
	{"OWN LIFETIME", func(r jobs.Retimed) string { return count(r.CallerChose) }, false, "left alone, since its writer chose the lifetime."},
	{"HELD", func(r jobs.Retimed) string { return count(r.Held) }, false, "left alone, since a rollback would end the hold."},
	{"NO WRITE TIME", func(r jobs.Retimed) string { return count(r.NoWriteTime) }, false, "left alone. It has no sidecar; on Spanner, see --written-column."},
	{"CANNOT TELL", func(r jobs.Retimed) string { return count(r.CannotTell) }, false, "left alone. It has no sidecar, and its timestamp may be shifted; see --assume-unshifted."},
	{"NO LIFETIME", func(r jobs.Retimed) string { return count(r.NoLifetime) }, false, "left alone. It names no customer, or the policy gives it no lifetime, or --unshift finds no shift."},
	{"CONFLICT", func(r jobs.Retimed) string { return count(r.Conflicts) }, false, "could not be moved this time. Run the command again."},
}

func printRetimed(p *printer, r jobs.Result[jobs.Retimed]) {
	format := "%s would get a new expiry. %s (%s) would vanish at once."
	if r.Executed {
		format = "%s got a new expiry. %s (%s) vanished at once."
	}
	if len(r.Customers) == 0 {
		p.linef("No data was found.")
		return
	}
	p.linef(format, countOf(r.Total.Changed(), r.Unit), countOf(r.Total.Vanished, "live "+r.Unit), size(r.Total.VanishedBytes))
}
