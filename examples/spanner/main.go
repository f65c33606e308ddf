// Command spanner keeps three customers' sessions, each with a page view, in
// Spanner. It moves the clock, and prints what is stored and what is visible. It
// needs the Spanner emulator and no cloud account.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/spannerttl"
)

const day = 24 * time.Hour

var schema = []string{
	`CREATE TABLE Sessions (Id STRING(36) NOT NULL, Customer STRING(MAX), ExpiresAt TIMESTAMP) PRIMARY KEY (Id),
		ROW DELETION POLICY (OLDER_THAN(ExpiresAt, INTERVAL 0 DAY))`,
	`CREATE TABLE Views (Id STRING(36) NOT NULL, Page STRING(MAX) NOT NULL) PRIMARY KEY (Id, Page),
		INTERLEAVE IN PARENT Sessions ON DELETE CASCADE`,
}

// Views need no entry: they expire with their session.
var tables = map[string]spannerttl.Table{"Sessions": {
	Column:         "ExpiresAt",
	CustomerColumn: "Customer",
	Policy: expiry.PerCustomer{Default: expiry.After(2 * day), Customers: map[string]expiry.Lifetime{
		"acme":     expiry.After(time.Hour),
		"umbrella": expiry.Hold(),
	}},
}}

func main() {
	ctx := context.Background()
	db, err := spanneremu.Create(ctx, spanneremu.GoogleSQL, schema...)
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(ctx, db, os.Stdout), db.Close()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, db *spanneremu.Database, out io.Writer) error {
	clock := emulatortest.NewClock(time.Now())
	client, err := spannerttl.NewClient(ctx, db.Name, spannerttl.Config{Tables: tables, Now: clock.Now})
	if err != nil {
		return err
	}
	defer client.Close()

	wait := func(d time.Duration) func() error {
		return func() error { clock.Advance(d); return nil }
	}
	fmt.Fprint(out, "Sessions live 2d; acme's 1h; umbrella is under hold.\n\n")
	fmt.Fprintf(out, rowFormat, "", "stored views", "visible views")
	for _, step := range []struct {
		name string
		do   func() error
	}{
		{"all visit /home", func() error { return visit(ctx, client.Client, "/home", "acme", "globex", "umbrella") }},
		{"an hour passes", wait(time.Hour)},
		{"acme visits /cart", func() error { return visit(ctx, client.Client, "/cart", "acme") }},
		{"two days pass", wait(2 * day)},
		{"the collector runs", func() error { _, err := db.Collect(ctx, clock.Now()); return err }},
	} {
		if err := step.do(); err != nil {
			return err
		}
		stored, storedErr := views(ctx, db.Client)
		visible, visibleErr := views(ctx, client.Client)
		if err := errors.Join(storedErr, visibleErr); err != nil {
			return err
		}
		fmt.Fprintf(out, rowFormat, step.name, stored, visible)
	}
	return nil
}

const rowFormat = "%-20s %-38s %s\n"

// visit and views are ordinary Spanner code, which knows nothing of expiry.

// visit starts a session for each customer. On a bare client it would fail with
// AlreadyExists for as long as an expired one is stored.
func visit(ctx context.Context, client *spanner.Client, page string, customers ...string) error {
	var ms []*spanner.Mutation
	for _, customer := range customers {
		ms = append(ms,
			spanner.Insert("Sessions", []string{"Id", "Customer"}, []any{customer, customer}),
			spanner.Insert("Views", []string{"Id", "Page"}, []any{customer, page}))
	}
	_, err := client.Apply(ctx, ms)
	return err
}

func views(ctx context.Context, client *spanner.Client) (string, error) {
	var all []string
	err := client.Single().Read(ctx, "Views", spanner.AllKeys(), []string{"Id", "Page"}).Do(func(r *spanner.Row) error {
		var id, page string
		err := r.Columns(&id, &page)
		all = append(all, id+page)
		return err
	})
	return strings.Join(all, " "), err
}
