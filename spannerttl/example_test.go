package spannerttl_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/spannerttl"
)

// TestExamples runs the examples. They have no Output comment, since an example
// cannot be skipped where there is no emulator.
func TestExamples(t *testing.T) {
	spanneremu.New(t, spanneremu.GoogleSQL)
	out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	orExit(err)
	defer out.Close()
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = out

	ExampleNewClient()
	Example_expiredRow()
	ExampleClient_Touch()
	printed, err := os.ReadFile(out.Name())
	orExit(err)
	if want := "1h0m0s\n15m0s\n" + "true\n<nil>\n" + "1h20m0s\n"; string(printed) != want {
		t.Errorf("the examples printed:\n%s\nwant:\n%s", printed, want)
	}
}

const exampleSchema = `CREATE TABLE Sessions (
	Id STRING(36) NOT NULL, CustomerId STRING(MAX), ExpiresAt TIMESTAMP, WrittenAt TIMESTAMP,
) PRIMARY KEY (Id), ROW DELETION POLICY (OLDER_THAN(ExpiresAt, INTERVAL 0 DAY))`

func orExit(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleNewClient() {
	ctx := context.Background()
	db, err := spanneremu.Create(ctx, spanneremu.GoogleSQL, exampleSchema)
	orExit(err)
	defer db.Close()
	database := db.Name

	cfg := spannerttl.Config{Tables: map[string]spannerttl.Table{"Sessions": {
		Column:         "ExpiresAt",
		Sidecar:        "WrittenAt",
		CustomerColumn: "CustomerId",
		Policy: expiry.PerCustomer{
			Default:   expiry.After(24 * time.Hour),
			Customers: map[string]expiry.Lifetime{"acme": expiry.After(time.Hour)},
		},
	}}}
	client, err := spannerttl.NewClient(ctx, database, cfg)
	orExit(err)
	defer client.Close()

	columns := []string{"Id", "CustomerId"}
	_, err = client.Apply(ctx, []*spanner.Mutation{spanner.Insert("Sessions", columns, []any{"a", "acme"})})
	orExit(err)
	brief := expiry.WithLifetime(ctx, expiry.After(15*time.Minute))
	_, err = client.Apply(brief, []*spanner.Mutation{spanner.Insert("Sessions", columns, []any{"b", "acme"})})
	orExit(err)

	for _, id := range []string{"a", "b"} {
		info, err := client.Inspect(ctx, "Sessions", spanner.Key{id})
		orExit(err)
		fmt.Println(info.Expires.Sub(info.Written)) // 1h0m0s, then 15m0s
	}
}

// exampleClient returns a client whose sessions last an hour, with session "a" just made.
func exampleClient(ctx context.Context, clock *emulatortest.Clock) (client *spannerttl.Client, done func()) {
	db, err := spanneremu.Create(ctx, spanneremu.GoogleSQL, exampleSchema)
	orExit(err)
	client, err = spannerttl.NewClient(ctx, db.Name, spannerttl.Config{Now: clock.Now, Tables: map[string]spannerttl.Table{
		"Sessions": {Column: "ExpiresAt", Sidecar: "WrittenAt", Policy: expiry.After(time.Hour)},
	}})
	orExit(err)
	_, err = client.Apply(ctx, []*spanner.Mutation{spanner.Insert("Sessions", []string{"Id"}, []any{"a"})})
	orExit(err)
	return client, func() { client.Close(); orExit(db.Close()) }
}

// An expired row that Spanner has yet to collect is not found, and is in nobody's way.
func Example_expiredRow() {
	ctx, clock := context.Background(), emulatortest.NewClock(time.Now())
	client, done := exampleClient(ctx, clock)
	defer done()

	clock.Advance(time.Hour)
	_, err := client.Single().ReadRow(ctx, "Sessions", spanner.Key{"a"}, []string{"Id"})
	fmt.Println(errors.Is(err, spanner.ErrRowNotFound)) // true

	_, err = client.Apply(ctx, []*spanner.Mutation{spanner.Insert("Sessions", []string{"Id"}, []any{"a"})})
	fmt.Println(err) // <nil>
}

// An idle timeout: each request renews the session, and few of them write.
func ExampleClient_Touch() {
	ctx, clock := context.Background(), emulatortest.NewClock(time.Now())
	client, done := exampleClient(ctx, clock)
	defer done()

	id := "a"
	for range 3 {
		clock.Advance(10 * time.Minute)
		err := client.Touch(ctx, "Sessions", spanner.Key{id}, expiry.After(time.Hour), expiry.IfRemainingBelow(45*time.Minute))
		orExit(err)
	}
	info, err := client.Inspect(ctx, "Sessions", spanner.Key{id})
	orExit(err)
	fmt.Println(info.Expires.Sub(info.Written)) // 1h20m0s: only the second Touch wrote
}
