package spannerttl_test

import (
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/postgres"
	"github.com/cloudttl/cloudttl/spannerttl"
)

func TestValidate(t *testing.T) {
	must(t, spannerttl.Config{}.Validate())
	err := spannerttl.Config{SchemaRefresh: -1, Tables: tables{
		"": {Column: "e"}, "a": {}, "b": {Column: "e", Sidecar: "E"}, "c": {Column: "e", CustomerColumn: "e"}, "fine": {Column: "e"},
	}}.Validate()
	for _, want := range []string{"SchemaRefresh", "name is empty", `"a": set Column`, `"b": set Column and Sidecar`, `"c": CustomerColumn`} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "fine") {
			t.Errorf("Validate does not report just %q and the like: %v", want, err)
		}
	}
}

func TestMismatchesAtStart(t *testing.T) {
	f := newDatabase(t, spanneremu.GoogleSQL,
		`CREATE TABLE restored (id INT64, expires TIMESTAMP) PRIMARY KEY (id)`,
		`CREATE TABLE audit (id INT64, made TIMESTAMP OPTIONS (allow_commit_timestamp = true), other TIMESTAMP) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(made, INTERVAL 3 DAY))`,
		`CREATE TABLE clicks (id INT64, stamp TIMESTAMP) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(stamp, INTERVAL 3 DAY))`)
	for want, configured := range map[string]tables{
		"ADD ROW DELETION POLICY": {"restored": {Column: "expires"}},
		"commit-timestamp":        {"audit": {Column: "made"}},
		"names column made":       {"audit": {Column: "other"}},
		"AllowMissingPolicy":      {"clicks": {Column: "stamp", AllowMissingPolicy: true}},
		"no such table":           {"nothing": {Column: "expires"}},
	} {
		f.cfg.Tables = configured
		_, err := f.dial()
		refused(t, err, expiry.ErrSchemaMismatch, want)
	}
	f.cfg = spannerttl.Config{Dialect: postgres.Dialect}
	_, err := f.dial()
	refused(t, err, expiry.ErrSchemaMismatch, "Config.Dialect")
}

func TestProbe(t *testing.T) {
	f := alternating(t, spanneremu.GoogleSQL)
	ctx := t.Context()
	conn, err := grpc.NewClient("passthrough:///"+f.db.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	_, err = spannerttl.NewClient(ctx, f.db.Name, f.cfg, option.WithGRPCConn(conn))
	refused(t, err, expiry.ErrUnsupported, "WithGRPCConn")
	refused(t, f.Probe(ctx, f.db.Client), expiry.ErrUnsupported, "bypass")

	other, err := spanner.NewClient(ctx, f.db.Name, f.Options()...)
	must(t, err)
	defer other.Close()
	must(t, f.Probe(ctx, other))
	check(t, "rows", f.rows(other.Single().Read(ctx, "sessions", spanner.AllKeys(), idColumn)), []string{"2", "4"})

	_, err = spannerttl.NewClient(ctx, f.db.Name, f.cfg, f.Options()...)
	refused(t, err, expiry.ErrUnsupported, "two Clients")

	stranger, err := spanner.NewClient(ctx, spanneremu.New(t, spanneremu.GoogleSQL, sessionsDDL...).Name, f.Options()...)
	must(t, err)
	defer stranger.Close()
	refused(t, f.Probe(ctx, stranger), expiry.ErrUnsupported, "another")
	_, err = stranger.Single().ReadRow(ctx, "sessions", spanner.Key{1}, idColumn)
	refused(t, err, expiry.ErrUnsupported, "another")
}

const clicksDDL = `CREATE TABLE clicks (id INT64 NOT NULL, note STRING(MAX), stamp TIMESTAMP) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(stamp, INTERVAL 1 DAY))`

func TestRaisedIntervalDeletesNothing(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newFixture(t, d, tables{"clicks": {Column: "stamp"}}, clicksDDL)
		f.write(spanner.InsertMap("clicks", fields{"id": 1, "note": "old"}))
		f.clock.Advance(2 * day)
		f.alter(`ALTER TABLE clicks REPLACE ROW DELETION POLICY (OLDER_THAN(stamp, INTERVAL 7 DAY))`)
		f.writeFor(time.Hour, spanner.InsertOrUpdateMap("clicks", fields{"id": 1}))
		f.sees("clicks", "note stamp", "old "+f.at(time.Hour-7*day))
	})
}

func TestDroppedPolicyRefusesItsTableAlone(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	ctx := t.Context()
	f.write(insertSession(fields{"id": 1}))
	f.clock.Advance(time.Hour)
	f.alter(`ALTER TABLE sessions DROP ROW DELETION POLICY`)
	refused(t, f.try(ctx, upsertSession(fields{"id": 1})), expiry.ErrSchemaMismatch, "ADD ROW DELETION POLICY")
	_, err := f.Single().ReadRow(ctx, "pages", spanner.Key{1, 1}, idColumn)
	refused(t, err, expiry.ErrSchemaMismatch)
	refused(t, f.Refresh(ctx), expiry.ErrSchemaMismatch)
	f.write(spanner.InsertMap("plain", fields{"id": 1}))
	f.stores("sessions", "id", "1")

	f.alter(`ALTER TABLE sessions ADD ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`)
	must(t, f.Refresh(ctx))
	f.write(insertSession(fields{"id": 1}))
}

func TestUnknownNamesRefreshTheSchema(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, nil, sessionsDDL...)
	writer := f.connect()
	old := spanner.InsertMap("clicks", fields{"id": 1, "stamp": f.clock.Now().Add(-day)})
	f.alter(clicksDDL)
	_, err := f.db.Client.Apply(t.Context(), []*spanner.Mutation{old})
	must(t, err)
	f.sees("clicks", "id")
	f.stores("clicks", "id", "1")
	_, err = writer.Apply(t.Context(), []*spanner.Mutation{spanner.InsertMap("clicks", fields{"id": 1})})
	must(t, err)
	f.stores("clicks", "stamp", "NULL")
	failed(t, f.try(t.Context(), spanner.InsertMap("nothing", fields{"id": 1})), codes.NotFound)

	// A probe that names a dropped column is planned again.
	f.alter(`DROP INDEX sessions_by_token`, `ALTER TABLE sessions DROP ROW DELETION POLICY`, `ALTER TABLE sessions DROP COLUMN expires`)
	f.write(insertSession(fields{"id": 1}))
}

func TestPeriodicRefresh(t *testing.T) {
	f := newDatabase(t, spanneremu.GoogleSQL, `CREATE TABLE clicks (id INT64, stamp TIMESTAMP) PRIMARY KEY (id)`)
	f.cfg.SchemaRefresh = 10 * time.Millisecond
	f.Client = f.connect()
	f.write(spanner.InsertMap("clicks", fields{"id": 1, "stamp": f.clock.Now()}))
	f.sees("clicks", "id", "1")
	f.alter(`ALTER TABLE clicks ADD ROW DELETION POLICY (OLDER_THAN(stamp, INTERVAL 0 DAY))`)

	// Each refresh starts with the clock, so by the second a whole one has run.
	refreshes := make(chan struct{}, 2)
	f.proxy.Run(spannertest.Script{Fail: func(p spannertest.Point) error {
		if q, ok := p.Request.(interface{ GetSql() string }); ok && p.Stage == spannertest.Arrived && q.GetSql() == "SELECT CURRENT_TIMESTAMP" {
			select {
			case refreshes <- struct{}{}:
			default:
			}
		}
		return nil
	}})
	<-refreshes
	<-refreshes
	f.sees("clicks", "id")
}
