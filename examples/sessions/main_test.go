package main

import (
	"context"
	"log"
	"os"
)

func Example() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
	// Output:
	// A session starts at 09:00:00, and ends when idle for 30 minutes.
	//   09:20:00  logged in: true
	//   09:49:00  logged in: true
	//   10:19:00  logged in: false
	// A user may make three requests a minute.
	//   10:19:15  allowed: true
	//   10:19:30  allowed: true
	//   10:19:45  allowed: true
	//   10:20:00  allowed: false
	//   10:20:15  allowed: true
	//   10:20:30  allowed: true
}
