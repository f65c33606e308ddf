// Command clicks keeps ten customers' click events in one Bigtable table, moves
// the clock, and prints what is stored and what is visible. It runs the real
// client against an emulator in the same process.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
)

const (
	day        = 24 * time.Hour
	clicksEach = 3
)

var customers = []string{"acme", "globex", "c3", "c4", "c5", "c6", "c7", "c8", "c9", "c10"}

func customerOf(rowKey string) string {
	customer, _, _ := strings.Cut(rowKey, "#")
	return customer
}

func config(now func() time.Time) bigtablettl.Config {
	return bigtablettl.Config{
		Now:      now,
		Customer: customerOf,
		Families: map[string]bigtablettl.Family{"event": {
			Strategy: bigtablettl.Offset, MaxAge: 2 * day, Versions: bigtablettl.KeepLatest,
			Policy: expiry.PerCustomer{Customers: map[string]expiry.Lifetime{
				"acme":   expiry.After(time.Hour),
				"globex": expiry.After(3 * day),
			}},
		}},
	}
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	start := time.Now()
	clock := emulatortest.NewClock(start)
	bt, err := bigtableemu.Start(ctx, bigtableemu.Options{Clock: clock})
	if err != nil {
		return err
	}
	defer bt.Close()

	cfg := config(clock.Now)
	if err := bigtablettl.Provision(ctx, bt.Admin, "clicks", cfg); err != nil {
		return err
	}
	table, err := bigtablettl.Open(ctx, bt.Client, bt.Admin, "clicks", cfg)
	if err != nil {
		return err
	}
	if err := record(ctx, table); err != nil {
		return err
	}

	fmt.Fprint(out, "Ten customers click three times each. Clicks live 2d; acme's 1h, globex's 3d.\n\n")
	fmt.Fprintf(out, "%-15s %7s %8s %5s %7s %7s\n", "after", "stored", "visible", "acme", "globex", "others")
	bare := bt.Client.Open("clicks")
	for _, elapsed := range []time.Duration{0, 59 * time.Minute, time.Hour, 2 * day, 3 * day} {
		clock.Set(start.Add(elapsed))
		if err := printLine(ctx, out, expiry.After(elapsed).String(), bare, table); err != nil {
			return err
		}
	}
	if _, err := bt.Collect(ctx); err != nil { // which Bigtable does up to a week later
		return err
	}
	return printLine(ctx, out, "the collector", bare, table)
}

// record is the application's code. It knows nothing of lifetimes.
func record(ctx context.Context, table bigtable.TableAPI) error {
	for _, customer := range customers {
		for click := range clicksEach {
			m := bigtable.NewMutation()
			m.Set("event", "page", bigtable.ServerTime, []byte("/pricing"))
			if err := table.Apply(ctx, fmt.Sprintf("%s#%d", customer, click), m); err != nil {
				return err
			}
		}
	}
	return nil
}

func count(ctx context.Context, table bigtable.TableAPI) (total int, byCustomer map[string]int, err error) {
	byCustomer = map[string]int{}
	err = table.ReadRows(ctx, bigtable.InfiniteRange(""), func(row bigtable.Row) bool {
		total++
		byCustomer[customerOf(row.Key())]++
		return true
	})
	return total, byCustomer, err
}

func printLine(ctx context.Context, out io.Writer, when string, bare, wrapped bigtable.TableAPI) error {
	stored, _, err := count(ctx, bare)
	if err != nil {
		return err
	}
	visible, of, err := count(ctx, wrapped)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%-15s %7d %8d %5d %7d %7d\n", when, stored, visible, of["acme"], of["globex"], visible-of["acme"]-of["globex"])
	return nil
}
