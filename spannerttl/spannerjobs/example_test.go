package spannerjobs_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/spannerttl"
	"github.com/cloudttl/cloudttl/spannerttl/spannerjobs"
)

// A table that holds data is adopted: acme keeps clicks for 7 days, and umbrella
// is under hold.
func Example() {
	ctx := context.Background()
	emulator, err := spanneremu.Create(ctx, spanneremu.GoogleSQL,
		"CREATE TABLE Clicks (CustomerId STRING(MAX), CreatedAt TIMESTAMP) PRIMARY KEY (CustomerId, CreatedAt)")
	if err != nil {
		log.Fatal(err)
	}
	defer emulator.Close()
	var clicks []*spanner.Mutation
	for _, customer := range []string{"acme", "umbrella"} {
		for _, age := range []int{1, 10, 100} {
			clicks = append(clicks, spanner.Insert("Clicks", []string{"CustomerId", "CreatedAt"}, []any{customer, time.Now().AddDate(0, 0, -age)}))
		}
	}
	if _, err := emulator.Client.Apply(ctx, clicks); err != nil {
		log.Fatal(err)
	}
	cfg := spannerttl.Config{Tables: map[string]spannerttl.Table{"Clicks": {
		Column: "ExpiresAt", Sidecar: "WrittenAt", CustomerColumn: "CustomerId", AllowMissingPolicy: true,
		Policy: expiry.PerCustomer{Default: expiry.After(7 * day), Customers: map[string]expiry.Lifetime{"umbrella": expiry.Hold()}},
	}}}
	if _, err := spannerttl.Provision(ctx, emulator.Name, cfg, spannerttl.ProvisionOptions{}); err != nil {
		log.Fatal(err)
	}

	db, err := spannerjobs.Open(ctx, emulator.Name, cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	j, err := db.Table("Clicks")
	if err != nil {
		log.Fatal(err)
	}
	opts := jobs.RetimeOptions{Shorten: true, WrittenColumn: "CreatedAt"}
	plan, err := j.Retime(ctx, opts) // a dry run
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("would vanish at once:", plan.Total.Vanished)

	opts.Execute = true
	if _, err := j.Retime(ctx, opts); err != nil {
		log.Fatal(err)
	}
	if _, err := j.Purge(ctx, jobs.Options{Execute: true}); err != nil {
		log.Fatal(err)
	}
	report, err := j.Report(ctx, jobs.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range report.Customers {
		fmt.Printf("%s: %d live, %d held, %d expired\n", c.Name, c.Counts.Live, c.Counts.Held, c.Counts.Expired)
	}
	// Output:
	// would vanish at once: 2
	// acme: 1 live, 0 held, 0 expired
	// umbrella: 3 live, 3 held, 0 expired
}
