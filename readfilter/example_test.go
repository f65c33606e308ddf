package readfilter_test

import (
	"fmt"
	"log"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/readfilter"
)

func Example() {
	rules, err := readfilter.Compile(map[string]readfilter.Rule{
		"events": readfilter.MaxAge(48 * time.Hour),
		"prices": readfilter.Intersection(readfilter.MaxAge(time.Hour), readfilter.MaxVersions(1)),
	})
	if err != nil {
		log.Fatal(err)
	}
	now := time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)
	filter, err := rules.Filter(now, bigtable.FamilyFilter("events"))
	if err != nil {
		log.Fatal(err)
	}
	_ = bigtable.RowFilter(filter) // an option for ReadRow and ReadRows

	fmt.Println("events from", readfilter.FirstLive(now, 48*time.Hour).Time().UTC())
	// Output: events from 2030-02-27 12:00:00.001 +0000 UTC
}
