package main

import (
	"context"
	"strings"

	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/spannerttl"
	"github.com/cloudttl/cloudttl/spannerttl/spannerjobs"
)

func (a *app) connectSpanner(ctx context.Context, file *config.File, tables []string) (*database, error) {
	name, err := a.databaseName()
	if err != nil {
		return nil, err
	}
	cfg, err := spannerttl.ConfigFrom(file) // every table: a hold on a child protects its parent
	if err != nil {
		return nil, usageError{err}
	}
	cfg.Client.DisableNativeMetrics = true // an operator need not be allowed to write metrics
	var opened *spannerjobs.Database
	if err := firstCall(ctx, name, func(ctx context.Context) (err error) {
		opened, err = spannerjobs.Open(ctx, name, cfg)
		return err
	}); err != nil {
		return nil, err
	}
	db := &database{name: name, close: func() { opened.Close() }}
	for _, tableName := range tables {
		j, err := opened.Table(tableName)
		if err != nil {
			db.close()
			return nil, err
		}
		db.tables = append(db.tables, table{tableJobs: j, name: tableName, inspect: j.Inspect})
	}
	return db, nil
}

// databaseName takes --database as an ID or as a full name.
func (a *app) databaseName() (string, error) {
	if a.appProfile != "" {
		return "", usagef("--app-profile is for Bigtable")
	}
	parts := strings.Split(a.database, "/")
	switch {
	case len(parts) == 1:
		instance, err := a.instanceName()
		return instance + "/databases/" + a.database, err
	case len(parts) != 6 || parts[0] != "projects" || parts[2] != "instances" || parts[4] != "databases":
		return "", usagef("--database takes an ID, or projects/PROJECT/instances/INSTANCE/databases/DATABASE")
	case a.project != "" && a.project != parts[1], a.instance != "" && a.instance != parts[3]:
		return "", usagef("--database names another project or instance than --project and --instance do")
	}
	return a.database, nil
}
