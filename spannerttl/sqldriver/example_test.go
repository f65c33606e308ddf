package sqldriver_test

import (
	"context"
	"log"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/spannerttl"
	"github.com/cloudttl/cloudttl/spannerttl/sqldriver"
)

func ExampleOpen() {
	ctx := context.Background()
	db, err := sqldriver.Open(ctx, "projects/p/instances/i/databases/d", spannerttl.Config{
		Tables: map[string]spannerttl.Table{"Sessions": {Column: "ExpiresAt", Policy: expiry.After(time.Hour)}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	remembered := expiry.WithLifetime(ctx, expiry.After(30*24*time.Hour))
	if _, err := db.ExecContext(remembered, "INSERT INTO Sessions (Id, UserId) VALUES (?, ?)", "7f3a", 1); err != nil {
		log.Fatal(err)
	}
}
