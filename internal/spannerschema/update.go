package spannerschema

import (
	"context"

	database "cloud.google.com/go/spanner/admin/database/apiv1"
	"cloud.google.com/go/spanner/admin/database/apiv1/databasepb"
	"google.golang.org/api/option"
)

// Update runs DDL statements in order, and waits until they are done.
func Update(ctx context.Context, name string, ddl []string, opts ...option.ClientOption) error {
	if len(ddl) == 0 {
		return nil
	}
	admin, err := database.NewDatabaseAdminClient(ctx, opts...)
	if err != nil {
		return err
	}
	defer admin.Close()
	op, err := admin.UpdateDatabaseDdl(ctx, &databasepb.UpdateDatabaseDdlRequest{Database: name, Statements: ddl})
	if err != nil {
		return err
	}
	return op.Wait(ctx)
}
