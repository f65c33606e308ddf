package bigtablettl_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleOpen() {
	ctx := context.Background()
	bt, err := bigtableemu.Start(ctx, bigtableemu.Options{})
	check(err)
	defer bt.Close()
	_, err = bt.CreateTable(ctx, "clicks", bigtableemu.Families{"event": bigtable.MaxAgePolicy(48 * time.Hour)})
	check(err)
	client, admin := bt.Client, bt.Admin

	cfg := bigtablettl.Config{
		Customer: func(key string) string { return strings.SplitN(key, "#", 2)[0] },
		Families: map[string]bigtablettl.Family{"event": {
			Strategy: bigtablettl.Offset,
			MaxAge:   48 * time.Hour, // the family's GC rule, and the default lifetime
			Versions: bigtablettl.KeepLatest,
			Sidecar:  true,
			Policy:   expiry.PerCustomer{Customers: map[string]expiry.Lifetime{"acme": expiry.After(time.Hour)}},
		}},
	}
	table, err := bigtablettl.Open(ctx, client, admin, "clicks", cfg)
	check(err)

	for _, key := range []string{"acme#1", "globex#1"} {
		m := bigtable.NewMutation()
		m.Set("event", "page", bigtable.ServerTime, []byte("/pricing"))
		check(table.Apply(ctx, key, m))
		info, err := table.Inspect(ctx, key, "event", "page")
		check(err)
		fmt.Println(key, "lives", info.Expires.Sub(info.Written))
	}
	// Output:
	// acme#1 lives 1h0m0s
	// globex#1 lives 48h0m0s
}

// exampleTable returns a table whose cells live an hour, by a clock that stands still.
func exampleTable(ctx context.Context) (table *bigtablettl.Table, clock *emulatortest.Clock, stop func()) {
	clock = emulatortest.NewClock(time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC))
	bt, err := bigtableemu.Start(ctx, bigtableemu.Options{Clock: clock})
	check(err)
	cfg := bigtablettl.Config{Now: clock.Now, Families: map[string]bigtablettl.Family{"event": {
		Strategy: bigtablettl.ExpiryTimestamp, Versions: bigtablettl.KeepLatest, Sidecar: true, Policy: expiry.After(time.Hour),
	}}}
	check(bigtablettl.Provision(ctx, bt.Admin, "clicks", cfg))
	table, err = bigtablettl.Open(ctx, bt.Client, bt.Admin, "clicks", cfg)
	check(err)
	return table, clock, func() { bt.Close() }
}

func ExampleExpires() {
	ctx := context.Background()
	table, clock, stop := exampleTable(ctx)
	defer stop()

	m := bigtable.NewMutation()
	m.Set("event", "page", bigtable.ServerTime, []byte("/pricing"))                        // by policy
	m.Set("event", "token", bigtablettl.Expires(expiry.After(time.Minute)), []byte("7f3")) // its own
	err := table.Apply(ctx, "acme#1", m)
	check(err)

	clock.Advance(time.Minute)
	row, err := table.ReadRow(ctx, "acme#1")
	check(err)
	for _, item := range row["event"] {
		fmt.Println(item.Column, "written at", item.Timestamp.Time().UTC().Format(time.TimeOnly))
	}
	// Output: event:page written at 09:00:00
}

func ExampleTable_Touch() {
	ctx := context.Background()
	table, clock, stop := exampleTable(ctx)
	defer stop()
	m := bigtable.NewMutation()
	m.Set("event", "page", bigtable.ServerTime, []byte("/pricing"))
	check(table.Apply(ctx, "acme#1", m))

	for range 2 {
		now := clock.Advance(20 * time.Minute)
		check(table.Touch(ctx, "acme#1", "event", "page", expiry.After(time.Hour), expiry.IfRemainingBelow(30*time.Minute)))
		info, err := table.Inspect(ctx, "acme#1", "event", "page")
		check(err)
		fmt.Println("at", now.Format(time.TimeOnly), "it expires at", info.Expires.Format(time.TimeOnly))
	}
	// Output:
	// at 09:20:00 it expires at 10:00:00
	// at 09:40:00 it expires at 10:40:00
}

// A write that applies only if the cell is still the version that was read.
func ExampleTable_Apply_ifUnchanged() {
	ctx := context.Background()
	table, clock, stop := exampleTable(ctx)
	defer stop()
	m := bigtable.NewMutation()
	m.Set("event", "page", bigtable.ServerTime, []byte("/pricing"))
	check(table.Apply(ctx, "acme#1", m))
	row, err := table.ReadRow(ctx, "acme#1")
	check(err)
	read := row["event"][0]

	for range 2 {
		clock.Advance(time.Second)
		var applied bool
		unchanged := bigtable.ChainFilters(
			bigtable.FamilyFilter("event"), bigtable.ColumnFilter("page"), bigtable.LatestNFilter(1),
			bigtable.TimestampRangeFilterMicros(read.Timestamp, read.Timestamp+1000),
		)
		err = table.Apply(ctx, "acme#1", bigtable.NewCondMutation(unchanged, m, nil), bigtable.GetCondMutationResult(&applied))
		fmt.Println(applied, err)
	}
	// Output:
	// true <nil>
	// false <nil>
}
