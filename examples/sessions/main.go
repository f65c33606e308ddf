// Command sessions shows a session store with an idle timeout, and a rate
// limiter, on Bigtable. It runs the real client against an emulator in the same
// process, whose collector never runs.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	clock := emulatortest.NewClock(time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC))
	bt, err := bigtableemu.Start(ctx, bigtableemu.Options{Clock: clock})
	if err != nil {
		return err
	}
	defer bt.Close()

	cfg := bigtablettl.Config{Now: clock.Now, Families: map[string]bigtablettl.Family{"session": sessionFamily, "rate": rateFamily}}
	if err := bigtablettl.Provision(ctx, bt.Admin, "web", cfg); err != nil {
		return err
	}
	table, err := bigtablettl.Open(ctx, bt.Client, bt.Admin, "web", cfg)
	if err != nil {
		return err
	}

	fmt.Fprintln(out, "A session starts at 09:00:00, and ends when idle for 30 minutes.")
	sessions := store{table}
	if err := sessions.logIn(ctx, "session#7f3a", "user#1"); err != nil {
		return err
	}
	for _, idle := range []time.Duration{20 * time.Minute, 29 * time.Minute, 30 * time.Minute} {
		now := clock.Advance(idle)
		user, err := sessions.user(ctx, "session#7f3a")
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "  %s  logged in: %t\n", now.Format(time.TimeOnly), user != "")
	}

	fmt.Fprintln(out, "A user may make three requests a minute.")
	for range 6 {
		now := clock.Advance(15 * time.Second)
		allowed, err := limiter{table}.allow(ctx, "user#1")
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "  %s  allowed: %t\n", now.Format(time.TimeOnly), allowed)
	}
	return nil
}
