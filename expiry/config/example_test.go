package config_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
)

func ExampleWatch() {
	ctx := context.Background()
	watcher, err := config.Watch(ctx, "testdata/policy.yaml", config.WatchOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer watcher.Close()

	policy, err := config.NamedPolicy(watcher, "clicks") // follows reloads
	if err != nil {
		log.Fatal(err)
	}
	for _, customer := range []string{"acme", "umbrella", "unlisted"} {
		lifetime, _ := policy.Lifetime(ctx, expiry.Target{Customer: customer})
		fmt.Println(customer, lifetime)
	}
	// Output:
	// acme 1h
	// umbrella hold
	// unlisted 2d
}

func ExampleParse() {
	_, err := config.Parse("ttl.yaml", []byte("policies:\n  invoices:\n    default: 7 years\n"))
	fmt.Println(err)
	// Output:
	// ttl.yaml:3: "7 years" is not a lifetime: months and years vary in length; write days, such as 180d or 365d
}
