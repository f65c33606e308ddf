package spannerttl_test

import (
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/spannerttl"
)

const (
	unprovisioned = "CREATE TABLE visits (id INT64, customer STRING(MAX), expires TIMESTAMP, written TIMESTAMP) PRIMARY KEY (id)"
	visitSteps    = "CREATE TABLE steps (id INT64, n INT64, customer STRING(MAX), expires TIMESTAMP) PRIMARY KEY (id, n), INTERLEAVE IN PARENT visits ON DELETE CASCADE"
)

var visitsConfig = spannerttl.Table{
	Column: "expires", Sidecar: "written", CustomerColumn: "customer",
	Policy: expiry.PerCustomer{Default: expiry.After(30 * day), Customers: map[string]expiry.Lifetime{"held": expiry.Hold()}},
}

func (f *fixture) provision(o spannerttl.ProvisionOptions) ([]string, error) {
	return spannerttl.Provision(f.t.Context(), f.db.Name, f.cfg, o)
}

// collectorTakes runs the collector a year from now.
func (f *fixture) collectorTakes(want int64) {
	f.t.Helper()
	n, err := f.db.Collect(f.t.Context(), f.clock.Now().Add(365*day))
	must(f.t, err)
	check(f.t, "rows collected", n, want)
}

func TestProvisionInStages(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newDatabase(t, d, "CREATE SCHEMA shop", "CREATE TABLE shop.visits (id INT64, customer STRING(MAX)) PRIMARY KEY (id)")
		_, err := f.db.Client.Apply(t.Context(), []*spanner.Mutation{spanner.InsertMap("shop.visits", fields{"id": 1, "customer": "a"})})
		must(t, err)
		want := map[spanneremu.Dialect][]string{
			spanneremu.GoogleSQL: {
				"ALTER TABLE `shop`.`visits` ADD COLUMN `ExpiresAt` TIMESTAMP",
				"ALTER TABLE `shop`.`visits` ADD COLUMN `written` TIMESTAMP",
				"ALTER TABLE `shop`.`visits` ADD ROW DELETION POLICY (OLDER_THAN(`ExpiresAt`, INTERVAL 0 DAY))",
			},
			spanneremu.PostgreSQL: {
				`ALTER TABLE "shop"."visits" ADD COLUMN "ExpiresAt" timestamptz`,
				`ALTER TABLE "shop"."visits" ADD COLUMN "written" timestamptz`,
				`ALTER TABLE "shop"."visits" ADD TTL INTERVAL '0 days' ON "ExpiresAt"`,
			},
		}[d]
		stage := func(allowMissing, dryRun bool, want []string) {
			t.Helper()
			table := visitsConfig
			table.Column, table.AllowMissingPolicy = "ExpiresAt", allowMissing
			f.cfg.Tables = tables{"shop.visits": table}
			ddl, err := f.provision(spannerttl.ProvisionOptions{DryRun: dryRun})
			must(t, err)
			check(t, "DDL", ddl, want)
		}
		stage(false, true, want)
		stage(true, false, want[:2])

		f.Client = f.connect()
		f.write(spanner.InsertMap("shop.visits", fields{"id": 2, "customer": "a"}), spanner.InsertMap("shop.visits", fields{"id": 3, "customer": "held"}))
		f.clock.Advance(31 * day)
		f.collectorTakes(0)

		stage(false, false, want[2:])
		stage(false, false, nil)
		f.collectorTakes(1)
		f.stores("shop.visits", "id", "1", "3")
	})
}

func TestProvisionLosesNoRowUnasked(t *testing.T) {
	const none = time.Duration(1)
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		for name, c := range map[string]struct {
			customer, child  string
			written, expires time.Duration // from now
		}{
			"the column holds write times":         {"a", "", none, -day},
			"restored from 90 days, no write time": {"a", "", none, (29 - 90) * day},
			"restored from 7 days":                 {"a", "a", -day, (29 - 7) * day},
			"a held row":                           {"held", "", -day, 29 * day},
			"a held child":                         {"a", "held", -day, 29 * day},
		} {
			t.Run(name, func(t *testing.T) {
				f := newDatabase(t, d, unprovisioned, visitSteps)
				f.cfg.Tables = tables{"visits": visitsConfig, "steps": {
					Column: "expires", Sidecar: "added", CustomerColumn: "customer", Policy: visitsConfig.Policy, AllowMissingPolicy: true,
				}}
				now := f.clock.Now()
				rows := []*spanner.Mutation{spanner.InsertMap("visits", fields{
					"id": 1, "customer": c.customer, "expires": now.Add(c.expires), "written": spanner.NullTime{Time: now.Add(c.written), Valid: c.written != none},
				})}
				if c.child != "" {
					rows = append(rows, spanner.InsertMap("steps", fields{"id": 1, "n": 1, "customer": c.child}))
				}
				_, err := f.db.Client.Apply(t.Context(), rows)
				must(t, err)

				_, err = f.provision(spannerttl.ProvisionOptions{AssumeExpiries: []string{"steps"}})
				refused(t, err, expiry.ErrSchemaMismatch, "visits")
				f.collectorTakes(0)

				ddl, err := f.provision(spannerttl.ProvisionOptions{AssumeExpiries: []string{"VISITS"}})
				if strings.Contains(name, "held") {
					refused(t, err, expiry.ErrSchemaMismatch, "held")
					f.collectorTakes(0)
					return
				}
				must(t, err)
				check(t, "statements, none of which the refused call ran", len(ddl), 2)
				f.collectorTakes(1)
			})
		}
	})
}

func TestProvisionJudgesBySpannersClock(t *testing.T) {
	f := newDatabase(t, spanneremu.GoogleSQL, unprovisioned)
	f.cfg.Now, f.cfg.Tables = nil, tables{"visits": {Column: "expires"}}
	for _, left := range []time.Duration{day, -day} {
		_, err := f.db.Client.Apply(t.Context(), []*spanner.Mutation{spanner.InsertOrUpdateMap("visits", fields{"id": 1, "expires": time.Now().Add(left)})})
		must(t, err)
		_, err = f.provision(spannerttl.ProvisionOptions{DryRun: true})
		check(t, "allowed with "+left.String()+" left", err == nil, left > 0)
	}
}

func TestProvisionRefusesWhatItCannotMend(t *testing.T) {
	for word, ddl := range map[string][]string{
		"no such table":        {},
		"does not cascade":     {unprovisioned, strings.Replace(visitSteps, "CASCADE", "NO ACTION", 1)},
		"names column written": {unprovisioned + ", ROW DELETION POLICY (OLDER_THAN(written, INTERVAL 9 DAY))"},
		"commit-timestamp":     {strings.Replace(unprovisioned, "expires TIMESTAMP", "expires TIMESTAMP OPTIONS (allow_commit_timestamp = true)", 1)},
	} {
		f := newDatabase(t, spanneremu.GoogleSQL, ddl...)
		f.cfg.Tables = tables{"visits": visitsConfig}
		_, err := f.provision(spannerttl.ProvisionOptions{AssumeExpiries: []string{"visits"}})
		refused(t, err, expiry.ErrSchemaMismatch, word)
	}
}
