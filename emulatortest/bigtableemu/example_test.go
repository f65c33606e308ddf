package bigtableemu_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"cloud.google.com/go/bigtable"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
)

func Example() {
	ctx := context.Background()
	clock := emulatortest.NewClock(time.Now())
	bt, err := bigtableemu.Start(ctx, bigtableemu.Options{ // in a test: bigtableemu.New(t, ...)
		Clock:    clock,
		Families: bigtableemu.Families{"event": bigtable.MaxAgePolicy(time.Hour)},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer bt.Close()

	m := bigtable.NewMutation()
	m.Set("event", "click", bigtable.ServerTime, []byte("/home"))
	if err := bt.Table.Apply(ctx, "acme#1", m); err != nil {
		log.Fatal(err)
	}

	clock.Advance(59 * time.Minute)
	fmt.Println(bt.Collect(ctx))
	clock.Advance(time.Minute)
	fmt.Println(bt.Collect(ctx))
	// Output:
	// 0 <nil>
	// 1 <nil>
}

func ExampleServer_Inject() {
	ctx := context.Background()
	bt, err := bigtableemu.Start(ctx, bigtableemu.Options{Families: bigtableemu.Families{"event": nil}})
	if err != nil {
		log.Fatal(err)
	}
	defer bt.Close()

	bt.Inject(bigtableemu.Fault{Method: bigtableemu.ReadRows, Times: 2, Fail: status.Error(codes.Unavailable, "down")})
	rec := bt.Record()
	_, err = bt.Table.ReadRow(ctx, "acme#1")
	fmt.Println(rec.Count(bigtableemu.ReadRows), "attempts, error:", err)
	// Output: 3 attempts, error: <nil>
}
