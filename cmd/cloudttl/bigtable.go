package main

import (
	"context"

	"cloud.google.com/go/bigtable"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/bigtablettl/bigtablejobs"
	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/jobs"
)

func (a *app) connectBigtable(ctx context.Context, file *config.File, tables []string) (_ *database, err error) {
	name, err := a.instanceName()
	if err != nil {
		return nil, err
	}
	admin, err := bigtable.NewAdminClient(ctx, a.project, a.instance)
	if err != nil {
		return nil, err
	}
	client, err := bigtable.NewClientWithConfig(ctx, a.project, a.instance,
		bigtable.ClientConfig{AppProfile: a.appProfile, MetricsProvider: bigtable.NoopMetricsProvider{}})
	if err != nil {
		admin.Close()
		return nil, err
	}
	db := &database{name: name, close: func() { client.Close(); admin.Close() }}
	defer func() {
		if err != nil {
			db.close()
		}
	}()
	for _, tableName := range tables {
		cfg, err := bigtablettl.ConfigFrom(file, tableName)
		if err != nil {
			return nil, usageError{err}
		}
		j, err := bigtablejobs.New(client, admin, tableName, cfg)
		if err != nil {
			return nil, err
		}
		inspect := func(ctx context.Context, key []jobs.Key, o jobs.InspectOptions) (jobs.Inspection, error) {
			if len(key) > 1 {
				return jobs.Inspection{}, usagef("a Bigtable row key is one argument; put it in quotes")
			}
			return j.Inspect(ctx, string(key[0]), o)
		}
		customer := file.Bigtable[tableName].Customer
		db.tables = append(db.tables, table{tableJobs: j, name: tableName, inspect: inspect,
			customerFirst: customer.Separator != "" && customer.Segment == 0})
	}
	return db, firstCall(ctx, name, func(ctx context.Context) error {
		if _, err := admin.TableInfo(ctx, tables[0]); status.Code(err) != codes.NotFound { // apply creates it
			return err
		}
		return nil
	})
}
