package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/postgres"
	"github.com/cloudttl/cloudttl/spannerttl"
)

// A backend is one database, as it stands before cloudttl is adopted.
type backend interface {
	layout() string // its part of the policy file
	address() (env, flags []string)
	key(row string) []string // inspect's arguments
	backfillFlags() []string
	putBare(written time.Time, rows ...string)
	stored() map[string]string // through the bare client
	collect(now time.Time)
	dropRule() // the GC rule or deletion policy
	connect(file *config.File, now time.Time) application
}

// An application uses a backend through the wrapper.
type application interface {
	put(ctx context.Context, value string, rows ...string) error
	remove(ctx context.Context, row string) error
	touch(ctx context.Context, row string, l expiry.Lifetime) error
	read() map[string]string
}

var backends = map[string]func(testing.TB) backend{
	"Bigtable": startBigtable,
	"GoogleSQL": func(tb testing.TB) backend {
		return &spannerBackend{tb, spanneremu.New(tb, spanneremu.GoogleSQL,
			`CREATE TABLE clicks (customer STRING(MAX), id STRING(MAX), page STRING(MAX), created TIMESTAMP) PRIMARY KEY (customer, id)`)}
	},
	"PostgreSQL": func(tb testing.TB) backend {
		return &spannerBackend{tb, spanneremu.New(tb, spanneremu.PostgreSQL,
			`CREATE TABLE clicks (customer text, id text, page text, created timestamptz, PRIMARY KEY (customer, id))`)}
	},
}

type bigtableBackend struct {
	*bigtableemu.Server
	tb    testing.TB
	clock *emulatortest.Clock
}

func startBigtable(tb testing.TB) backend {
	clock := emulatortest.NewClock(time.Now())
	families := bigtableemu.Families{"event": bigtable.MaxAgePolicy(30 * day)}
	return &bigtableBackend{bigtableemu.New(tb, bigtableemu.Options{Clock: clock, Table: "clicks", Families: families}), tb, clock}
}

func (*bigtableBackend) layout() string {
	return `bigtable:
  clicks:
    customer: {separator: "#"}
    families:
      event: {strategy: offset, max_age: 30d, versions: latest, sidecar: true, policy: clicks}
      token: {strategy: expiry_timestamp, versions: latest, ttl: 15m}
`
}

func (b *bigtableBackend) address() (env, flags []string) {
	return []string{"BIGTABLE_EMULATOR_HOST=" + b.Addr}, []string{"--project", bigtableemu.Project, "--instance", bigtableemu.Instance}
}

func (*bigtableBackend) key(row string) []string { return []string{row} }
func (*bigtableBackend) backfillFlags() []string { return []string{"--assume-unshifted"} }

func (b *bigtableBackend) putBare(written time.Time, rows ...string) {
	succeed(b.tb, setCells(b.tb.Context(), b.Table, bigtable.Time(written).TruncateToMilliseconds(), "old", rows))
}

func (b *bigtableBackend) stored() map[string]string { return readCells(b.tb, b.Table) }

func (b *bigtableBackend) collect(now time.Time) {
	defer b.clock.Set(b.clock.Now())
	b.clock.Set(now)
	must(b.Collect(b.tb.Context()))
}

func (b *bigtableBackend) dropRule() {
	succeed(b.tb, b.Admin.SetGCPolicy(b.tb.Context(), "clicks", "event", bigtable.NoGcPolicy()))
}

func (b *bigtableBackend) connect(file *config.File, now time.Time) application {
	cfg := must(bigtablettl.ConfigFrom(file, "clicks"))
	cfg.Now = emulatortest.NewClock(now).Now
	return bigtableApplication{b.tb, must(bigtablettl.Open(b.tb.Context(), b.Client, b.Admin, "clicks", cfg))}
}

type bigtableApplication struct {
	tb    testing.TB
	table *bigtablettl.Table
}

func (a bigtableApplication) put(ctx context.Context, value string, rows ...string) error {
	return setCells(ctx, a.table, bigtable.ServerTime, value, rows)
}

func (a bigtableApplication) remove(ctx context.Context, row string) error {
	m := bigtable.NewMutation()
	m.DeleteRow()
	return a.table.Apply(ctx, row, m)
}

func (a bigtableApplication) touch(ctx context.Context, row string, l expiry.Lifetime) error {
	return a.table.TouchRow(ctx, row, l)
}

func (a bigtableApplication) read() map[string]string { return readCells(a.tb, a.table) }

func setCells(ctx context.Context, table bigtable.TableAPI, ts bigtable.Timestamp, value string, rows []string) error {
	m := bigtable.NewMutation()
	m.Set("event", "page", ts, []byte(value))
	errs, err := table.ApplyBulk(ctx, rows, slices.Repeat([]*bigtable.Mutation{m}, len(rows)))
	return errors.Join(append(errs, err)...)
}

// readCells joins a column's versions, so that a duplicate shows.
func readCells(tb testing.TB, table bigtable.TableAPI) map[string]string {
	rows := map[string]string{}
	succeed(tb, table.ReadRows(tb.Context(), bigtable.InfiniteRange(""), func(r bigtable.Row) bool {
		rows[r.Key()] = ""
		for _, cell := range r["event"] {
			if cell.Column == "event:page" {
				rows[r.Key()] += string(cell.Value)
			}
		}
		return true
	}))
	return rows
}

type spannerBackend struct {
	tb testing.TB
	db *spanneremu.Database
}

func (*spannerBackend) layout() string {
	return "spanner:\n  clicks: {column: expires, customer_column: customer, sidecar: written, policy: clicks}\n"
}

func (b *spannerBackend) address() (env, flags []string) {
	return []string{"SPANNER_EMULATOR_HOST=" + b.db.Addr()}, []string{"--database", b.db.Name}
}

func (*spannerBackend) key(row string) []string { return strings.Split(row, "#") }
func (*spannerBackend) backfillFlags() []string { return []string{"--written-column", "created"} }

func (b *spannerBackend) putBare(written time.Time, rows ...string) {
	succeed(b.tb, upsertRows(b.tb.Context(), b.db.Client, written, "old", rows))
}

func (b *spannerBackend) stored() map[string]string { return readRows(b.tb, b.db.Client) }
func (b *spannerBackend) collect(now time.Time)     { must(b.db.Collect(b.tb.Context(), now)) }

func (b *spannerBackend) dropRule() {
	ddl := "ALTER TABLE clicks DROP ROW DELETION POLICY"
	if b.db.Dialect == spanneremu.PostgreSQL {
		ddl = "ALTER TABLE clicks DROP TTL"
	}
	succeed(b.tb, b.db.UpdateDDL(b.tb.Context(), ddl))
}

func (b *spannerBackend) connect(file *config.File, now time.Time) application {
	cfg := must(spannerttl.ConfigFrom(file))
	cfg.Now = emulatortest.NewClock(now).Now
	if b.db.Dialect == spanneremu.PostgreSQL {
		cfg.Dialect = postgres.Dialect
	}
	client := must(spannerttl.NewClient(b.tb.Context(), b.db.Name, cfg))
	b.tb.Cleanup(func() { client.Close() })
	return spannerApplication{b.tb, client, now}
}

type spannerApplication struct {
	tb     testing.TB
	client *spannerttl.Client
	now    time.Time
}

func (a spannerApplication) put(ctx context.Context, value string, rows ...string) error {
	return upsertRows(ctx, a.client.Client, a.now, value, rows)
}

func (a spannerApplication) remove(ctx context.Context, row string) error {
	_, err := a.client.Apply(ctx, []*spanner.Mutation{spanner.Delete("clicks", spannerKey(row))})
	return err
}

func (a spannerApplication) touch(ctx context.Context, row string, l expiry.Lifetime) error {
	return a.client.Touch(ctx, "clicks", spannerKey(row), l)
}

func (a spannerApplication) read() map[string]string { return readRows(a.tb, a.client.Client) }

func spannerKey(row string) spanner.Key {
	customer, id, _ := strings.Cut(row, "#")
	return spanner.Key{customer, id}
}

func upsertRows(ctx context.Context, client *spanner.Client, created time.Time, value string, rows []string) error {
	var mutations []*spanner.Mutation
	for _, row := range rows {
		mutations = append(mutations, spanner.InsertOrUpdate("clicks", []string{"customer", "id", "page", "created"}, append(spannerKey(row), value, created)))
	}
	_, err := client.Apply(ctx, mutations)
	return err
}

func readRows(tb testing.TB, client *spanner.Client) map[string]string {
	rows := map[string]string{}
	succeed(tb, client.Single().Read(tb.Context(), "clicks", spanner.AllKeys(), []string{"customer", "id", "page"}).Do(func(r *spanner.Row) error {
		var customer, id, page string
		err := r.Columns(&customer, &id, &page)
		rows[customer+"#"+id] = page
		return err
	}))
	return rows
}
