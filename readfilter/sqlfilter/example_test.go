package sqlfilter_test

import (
	"fmt"
	"log"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/googlesql"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/postgres"
)

func Example() {
	f := sqlfilter.New(googlesql.Dialect, sqlfilter.Schema{Tables: []sqlfilter.Table{
		{Name: "Users"},
		{Name: "Sessions", Expiry: "ExpiresAt"},
	}})
	plan, _, err := f.Plan("SELECT u.Name, s.Id FROM Users u LEFT JOIN Sessions s ON s.UserId = u.Id")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.SQL)
	fmt.Println("bind the time as", plan.NowKey)
	// Output:
	// SELECT u.Name, s.Id FROM Users u LEFT JOIN Sessions s ON (s.UserId = u.Id) AND (`s`.`ExpiresAt` IS NULL OR `s`.`ExpiresAt` > @cloudttl_1)
	// bind the time as cloudttl_1
}

func ExampleReclaim() {
	f := sqlfilter.New(postgres.Dialect, sqlfilter.Schema{Tables: []sqlfilter.Table{{
		Name: "sessions", Key: []string{"id"}, Expiry: "expires_at",
		Columns: []sqlfilter.Column{{Name: "id", Type: "text", NotNull: true}, {Name: "expires_at", Type: "timestamptz"}},
	}}})
	plan, _, err := f.Plan("INSERT INTO sessions (id, expires_at) VALUES ($1, $2)")
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range plan.Write.Reclaims {
		fmt.Println(r.Delete)
	}
	// Output:
	// DELETE FROM "sessions" AS cloudttl_row WHERE (cloudttl_row."id" IN ($1)) AND (cloudttl_row."expires_at" IS NOT NULL AND cloudttl_row."expires_at" <= $3)
}

func ExampleFilter_Live() {
	f := sqlfilter.New(googlesql.Dialect, sqlfilter.Schema{Tables: []sqlfilter.Table{{Name: "Sessions", Expiry: "ExpiresAt"}}})
	fmt.Println(f.Live("Sessions", "s", "CURRENT_TIMESTAMP()"))
	// Output: (s.`ExpiresAt` IS NULL OR s.`ExpiresAt` > CURRENT_TIMESTAMP()) <nil>
}
