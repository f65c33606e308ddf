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
	// Ten customers click three times each. Clicks live 2d; acme's 1h, globex's 3d.
	//
	// after            stored  visible  acme  globex  others
	// 0s                   30       30     3       3      24
	// 59m                  30       30     3       3      24
	// 1h                   30       27     0       3      24
	// 2d                   30        3     0       3       0
	// 3d                   30        0     0       0       0
	// the collector         0        0     0       0       0
}
