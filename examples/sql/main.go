// Command sql shows database/sql on Spanner with rows that expire. No statement
// mentions the expiry. It runs on the Spanner emulator, which never deletes a row
// by itself.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/spannerttl"
	"github.com/cloudttl/cloudttl/spannerttl/sqldriver"
)

const schema = `CREATE TABLE Holds (Seat STRING(8) NOT NULL, Buyer STRING(MAX), Tier STRING(MAX), ExpiresAt TIMESTAMP)
	PRIMARY KEY (Seat), ROW DELETION POLICY (OLDER_THAN(ExpiresAt, INTERVAL 0 DAY))`

func main() {
	if err := start(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func start(ctx context.Context) error {
	database, err := spanneremu.Create(ctx, spanneremu.GoogleSQL, schema)
	if err != nil {
		return err
	}
	defer database.Close()
	return run(ctx, database.Name, os.Stdout)
}

func run(ctx context.Context, database string, out io.Writer) error {
	clock := emulatortest.NewClock(time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC))
	db, err := sqldriver.Open(ctx, database, spannerttl.Config{
		Now: clock.Now,
		Tables: map[string]spannerttl.Table{"Holds": {
			Column: "ExpiresAt", CustomerColumn: "Tier",
			Policy: expiry.PerCustomer{
				Default:   expiry.After(10 * time.Minute),
				Customers: map[string]expiry.Lifetime{"member": expiry.After(time.Hour)},
			},
		}},
	})
	if err != nil {
		return err
	}
	defer db.Close()

	fmt.Fprintln(out, "A guest may hold a seat for ten minutes, and a member for an hour.")
	for _, r := range []struct {
		after             time.Duration
		seat, buyer, tier string
	}{
		{0, "A1", "guest-1", "guest"},
		{0, "A2", "member-1", "member"},
		{9 * time.Minute, "A1", "guest-2", "guest"},
		{time.Minute, "A1", "guest-2", "guest"},
		{10 * time.Minute, "A2", "guest-3", "guest"},
	} {
		now := clock.Advance(r.after)
		won, err := hold(ctx, db, r.seat, r.buyer, r.tier)
		if err != nil {
			return err
		}
		var held int
		if err := db.QueryRowContext(ctx, "SELECT COUNT(*) FROM Holds").Scan(&held); err != nil {
			return err
		}
		fmt.Fprintf(out, "  %s  %-8s gets %s: %-5t  seats held: %d\n", now.Format("15:04"), r.buyer, r.seat, won, held)
	}
	return nil
}

// hold takes a seat unless somebody holds it.
func hold(ctx context.Context, db *sql.DB, seat, buyer, tier string) (bool, error) {
	result, err := db.ExecContext(ctx, "INSERT OR IGNORE INTO Holds (Seat, Buyer, Tier) VALUES (?, ?, ?)", seat, buyer, tier)
	if err != nil {
		return false, err
	}
	inserted, err := result.RowsAffected()
	return inserted == 1, err
}
