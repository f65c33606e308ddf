package expiry_test

import (
	"context"
	"fmt"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
)

func ExamplePerCustomer() {
	policy := expiry.PerCustomer{
		Default: expiry.After(48 * time.Hour),
		Customers: map[string]expiry.Lifetime{
			"acme":     expiry.After(90 * time.Minute),
			"umbrella": expiry.Hold(),
		},
	}
	for _, customer := range []string{"acme", "globex", "umbrella"} {
		lifetime, _ := policy.Lifetime(context.Background(), expiry.Target{Customer: customer})
		fmt.Println(customer, lifetime)
	}
	// Output:
	// acme 1h30m
	// globex 2d
	// umbrella hold
}
