// Command policy runs Bigtable and Spanner from one policy file, edits the file
// while it runs, and shows the new lifetime and the metrics. It needs no cloud
// account, only the Spanner emulator that spanneremu finds.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/spanner"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/spannerttl"
)

//go:embed ttl.yaml
var policyFile string

const schema = `CREATE TABLE Clicks (
	CustomerId STRING(MAX), ClickId STRING(MAX), ExpiresAt TIMESTAMP, WrittenAt TIMESTAMP,
) PRIMARY KEY (CustomerId, ClickId), ROW DELETION POLICY (OLDER_THAN(ExpiresAt, INTERVAL 0 DAY))`

func main() {
	ctx := context.Background()
	db, err := spanneremu.Create(ctx, spanneremu.GoogleSQL, schema)
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(ctx, db.Name, os.Stdout), db.Close()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, database string, out io.Writer) error {
	dir, err := os.MkdirTemp("", "policy")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a temporary directory
	path := filepath.Join(dir, "ttl.yaml")
	if err := os.WriteFile(path, []byte(policyFile), 0o600); err != nil {
		return err
	}

	reloads := make(chan error, 1)
	watcher, err := config.Watch(ctx, path, config.WatchOptions{
		Interval: 100 * time.Millisecond,
		OnReload: func(*config.File) { reloads <- nil },
		OnError:  func(err error) { reloads <- err },
	})
	if err != nil {
		return err
	}
	defer watcher.Close()

	bt, err := bigtableemu.Start(ctx, bigtableemu.Options{})
	if err != nil {
		return err
	}
	defer bt.Close()
	metrics := sdkmetric.NewManualReader()
	s, err := open(ctx, watcher, bt, database, sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics)))
	if err != nil {
		return err
	}
	defer s.spanner.Close()

	if err := s.click(ctx, out, "acme", "1"); err != nil {
		return err
	}
	for i, lifetime := range []string{"30d", "6 months"} {
		fmt.Fprintf(out, "The file now says acme: %s\n", lifetime)
		if err := os.WriteFile(path, []byte(strings.Replace(policyFile, "acme: 1h", "acme: "+lifetime, 1)), 0o600); err != nil {
			return err
		}
		if mistake, ok := errors.AsType[*config.Error](<-reloads); ok {
			fmt.Fprintf(out, "  rejected, line %d: %s\n", mistake.Line, mistake.Msg)
		}
		if err := s.click(ctx, out, "acme", strconv.Itoa(i+2)); err != nil {
			return err
		}
	}
	return printMetrics(ctx, out, metrics)
}

// A store keeps clicks in both databases.
type store struct {
	bigtable *bigtablettl.Table
	spanner  *spannerttl.Client
}

func open(ctx context.Context, file config.Provider, bt *bigtableemu.Server, database string, meters metric.MeterProvider) (*store, error) {
	btConfig, err := bigtablettl.ConfigFrom(file, "clicks")
	if err != nil {
		return nil, err
	}
	btConfig.MeterProvider = meters
	if err := bigtablettl.Provision(ctx, bt.Admin, "clicks", btConfig); err != nil {
		return nil, err
	}
	table, err := bigtablettl.Open(ctx, bt.Client, bt.Admin, "clicks", btConfig)
	if err != nil {
		return nil, err
	}

	spConfig, err := spannerttl.ConfigFrom(file)
	if err != nil {
		return nil, err
	}
	spConfig.MeterProvider = meters
	client, err := spannerttl.NewClient(ctx, database, spConfig)
	return &store{table, client}, err
}

// click writes to both databases, with no word of expiry, and prints the
// lifetimes that were stored.
func (s *store) click(ctx context.Context, out io.Writer, customer, id string) error {
	row := customer + "#" + id
	mutation := bigtable.NewMutation()
	mutation.Set("event", "page", bigtable.ServerTime, []byte("/pricing"))
	if err := s.bigtable.Apply(ctx, row, mutation); err != nil {
		return err
	}
	insert := spanner.Insert("Clicks", []string{"CustomerId", "ClickId"}, []any{customer, id})
	if _, err := s.spanner.Apply(ctx, []*spanner.Mutation{insert}); err != nil {
		return err
	}

	inBigtable, err := s.bigtable.Inspect(ctx, row, "event", "page")
	if err != nil {
		return err
	}
	inSpanner, err := s.spanner.Inspect(ctx, "Clicks", spanner.Key{customer, id})
	if err != nil {
		return err
	}
	lifetime := func(i expiry.Info) expiry.Lifetime { return expiry.After(i.Expires.Sub(i.Written).Round(time.Second)) }
	fmt.Fprintf(out, "Click %s of %s lives %s in Bigtable and %s in Spanner\n", id, customer, lifetime(inBigtable), lifetime(inSpanner))
	return nil
}
