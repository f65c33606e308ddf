package spannerttl_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/spannerttl"
)

func ExampleProvision() {
	ctx, database := context.Background(), "projects/my-project/instances/my-instance/databases/shop"
	cfg := spannerttl.Config{Tables: map[string]spannerttl.Table{
		"Sessions": {Column: "ExpiresAt", Sidecar: "WrittenAt", Policy: expiry.After(time.Hour)},
	}}
	ddl, err := spannerttl.Provision(ctx, database, cfg, spannerttl.ProvisionOptions{DryRun: true})
	if err != nil {
		log.Fatal(err)
	}
	for _, statement := range ddl {
		fmt.Println(statement + ";")
	}
}
