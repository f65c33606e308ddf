package bigtablejobs_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/bigtablettl/bigtablejobs"
	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

// A customer cuts retention from 400 days to 7.
func Example() {
	ctx, clock := context.Background(), emulatortest.NewClock(time.Now())
	bt, err := bigtableemu.Start(ctx, bigtableemu.Options{
		Clock: clock, Table: "clicks", Families: bigtableemu.Families{"event": bigtable.MaxAgePolicy(400 * day)},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer bt.Close()
	for _, age := range []int{1, 10, 100} {
		m := bigtable.NewMutation()
		m.Set("event", "url", bigtable.Time(clock.Now().AddDate(0, 0, -age)), []byte("/home"))
		if err := bt.Table.Apply(ctx, fmt.Sprintf("acme#%d", age), m); err != nil {
			log.Fatal(err)
		}
	}
	cfg := bigtablettl.Config{
		Families: map[string]bigtablettl.Family{"event": {
			Strategy: bigtablettl.Offset, MaxAge: 400 * day, Versions: bigtablettl.KeepLatest, Sidecar: true,
			Policy: expiry.PerCustomer{Customers: map[string]expiry.Lifetime{"acme": expiry.After(7 * day)}},
		}},
		Customer: func(key string) string { return strings.Split(key, "#")[0] },
		Now:      clock.Now,
	}

	j, err := bigtablejobs.New(bt.Client, bt.Admin, "clicks", cfg)
	if err != nil {
		log.Fatal(err)
	}
	opts := jobs.RetimeOptions{Shorten: true, AssumeUnshifted: true}
	plan, err := j.Retime(ctx, opts) // a dry run
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("would vanish at once:", plan.Of("acme").Vanished)

	opts.Execute = true
	if _, err := j.Retime(ctx, opts); err != nil {
		log.Fatal(err)
	}
	purged, err := j.Purge(ctx, jobs.Options{Execute: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("deleted:", purged.Total.Deleted)
	// Output:
	// would vanish at once: 2
	// deleted: 2
}
