package spanneremu_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
)

func Example() {
	ctx, now := context.Background(), time.Now()
	db, err := spanneremu.Create(ctx, spanneremu.GoogleSQL, // in a test: spanneremu.New(t, ...)
		`CREATE TABLE Sessions (Id INT64, ExpiresAt TIMESTAMP) PRIMARY KEY (Id),
		ROW DELETION POLICY (OLDER_THAN(ExpiresAt, INTERVAL 0 DAY))`)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	session := spanner.Insert("Sessions", []string{"Id", "ExpiresAt"}, []any{1, now.Add(time.Hour)})
	if _, err := db.Client.Apply(ctx, []*spanner.Mutation{session}); err != nil {
		log.Fatal(err)
	}
	deleted, err := db.Collect(ctx, now.Add(2*time.Hour))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("deleted:", deleted)
}
