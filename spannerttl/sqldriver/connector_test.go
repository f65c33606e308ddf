package sqldriver_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	spannerdriver "github.com/googleapis/go-sql-spanner"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/spannerttl"
	"github.com/cloudttl/cloudttl/spannerttl/sqldriver"
)

// Statements in the style of an ORM: names quoted and qualified, every column sent.
const (
	create = `INSERT INTO 'sessions' ('id','tenant','token','deleted_at','expires_at') VALUES (?,?,?,?,?)`
	save   = `UPDATE 'sessions' SET 'tenant'=?,'token'=?,'deleted_at'=?,'expires_at'=? WHERE 'sessions'.'deleted_at' IS NULL AND 'id' = ?`
	find   = `SELECT 'sessions'.'id' FROM 'sessions' WHERE 'sessions'.'deleted_at' IS NULL ORDER BY 'sessions'.'id' LIMIT ?`
	insert = `INSERT INTO sessions (id, tenant) VALUES (?, ?)`
)

func TestCreateThenSave(t *testing.T) {
	dialects(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		for i, unset := range []any{nil, time.Time{}, sql.NullTime{}, (*time.Time)(nil), spanner.NullTime{}} {
			f.affects(ctx, f, 1, create, i, "slow", nil, nil, unset)
			f.clock.Advance(time.Hour)
			f.affects(ctx, f, 1, save, "slow", nil, nil, unset, i)
		}
		f.stores("0 0h", "1 1h", "2 2h", "3 3h", "4 4h")
		check(t, "sessions", f.numbers(find, 2), []int64{1, 2})
		f.affects(ctx, f, 0, save, "slow", "t", nil, nil, 0)

		// A record that was loaded sends its expiry back.
		var loaded time.Time
		must(t, f.QueryRowContext(ctx, `SELECT expires_at FROM sessions WHERE id = 1`).Scan(&loaded))
		f.affects(ctx, f, 1, save, "slow", "t", nil, loaded, 1)
		f.stores("0 0h", "1 1h", "2 2h", "3 3h", "4 4h")
	})
}

func TestStatementsOfORMs(t *testing.T) {
	dialects(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		f.affects(ctx, f, 2, `INSERT INTO 'tenants' ('name') VALUES (?),(?)`, "quick", "slow")
		f.affects(ctx, f, 3, create+`,(?,?,?,?,?),(?,?,?,?,?)`,
			1, "quick", "a", nil, time.Time{}, 2, "slow", "b", nil, nil, 3, "quick", "c", nil, f.clock.Now().Add(2*time.Hour))
		f.clock.Advance(time.Hour)
		f.stores("1 0h", "2 4h", "3 1h")

		check(t, "count", f.numbers(`SELECT count(*) FROM 'sessions' WHERE 'sessions'.'token' IN (?,?)`, "a", "b"), []int64{1})
		check(t, "join", f.numbers(`SELECT 'Session'.'id' AS 'Session__id' FROM 'tenants' LEFT JOIN 'sessions' 'Session'
			ON 'tenants'.'name' = 'Session'.'tenant' AND 'Session'.'deleted_at' IS NULL ORDER BY 1`), []int64{2, 3})
		check(t, "created", f.numbers(create+` THEN RETURN 'id'`, 4, "quick", "a", nil, nil), []int64{4})

		upsert := `INSERT OR UPDATE INTO 'sessions' ('id','tenant','expires_at') VALUES (?,?,?)`
		if f.db.Dialect == spanneremu.PostgreSQL {
			upsert = `INSERT INTO 'sessions' ('id','tenant','expires_at') VALUES (?,?,?) ON CONFLICT ('id')
				DO UPDATE SET 'id'='excluded'.'id','tenant'='excluded'.'tenant','expires_at'='excluded'.'expires_at'`
		}
		f.affects(ctx, f, 1, upsert, 3, "slow", time.Time{})
		f.affects(ctx, f, 1, `DELETE FROM 'sessions' WHERE 'sessions'.'id' = ?`, 2)
		f.stores("3 5h", "4 1h")
	})
}

func TestEachWayToRunAStatement(t *testing.T) {
	dialects(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		prepared, err := f.PrepareContext(ctx, insert)
		must(t, err)
		defer prepared.Close()
		for id := 1; id <= 5; id++ {
			_, err = prepared.ExecContext(ctx, id, "quick")
			must(t, err)
		}
		f.clock.Advance(time.Hour)
		check(t, "sessions", f.numbers(find, 9), nil)

		_, err = prepared.ExecContext(f.lasting(1), 1, "quick")
		must(t, err)
		must(t, spannerdriver.RunTransaction(ctx, f.DB, nil, func(_ context.Context, tx *sql.Tx) error {
			f.affects(f.lasting(2), tx, 1, insert, 2, "quick")
			return nil
		}))
		_, err = spannerdriver.ExecuteBatchDml(f.lasting(3), f.DB, func(ctx context.Context, batch spannerdriver.DmlBatch) error {
			return batch.ExecContext(ctx, insert, 3, "quick")
		})
		must(t, err)
		conn, err := f.Conn(ctx)
		must(t, err)
		defer conn.Close()
		must(t, conn.Raw(func(raw any) error {
			_, err := raw.(spannerdriver.SpannerConn).Apply(f.lasting(4), []*spanner.Mutation{spanner.Insert("sessions", []string{"id", "tenant"}, []any{4, "quick"})})
			return err
		}))
		f.stores("1 1h", "2 2h", "3 3h", "4 4h", "5 0h")
	})
}

func TestRefusalsMatchTheirSentinels(t *testing.T) {
	dialects(t, func(t *testing.T, f *fixture) {
		if _, err := f.ExecContext(t.Context(), insert, 1, nil); !errors.Is(err, expiry.ErrNoLifetime) {
			t.Errorf("an insert with no customer: got %v", err)
		}
		f.cfg.Tables = map[string]spannerttl.Table{"sessions": {Column: "deleted_at"}}
		if _, err := sqldriver.Open(t.Context(), f.dsn, f.cfg); !errors.Is(err, expiry.ErrSchemaMismatch) {
			t.Errorf("opening with the wrong column: got %v", err)
		}
	})
}

// The driver makes a new client after its last connection closes.
func TestAfterThePoolEmpties(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL)
	f.SetMaxIdleConns(0)
	f.affects(t.Context(), f, 1, insert, 1, "quick")
	f.clock.Advance(time.Hour)
	check(t, "sessions", f.numbers(find, 9), nil)
	f.stores("1 0h")
}

func TestProbe(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL)
	conn, err := grpc.NewClient("passthrough:///"+f.proxy.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	config, err := spannerdriver.ExtractConnectorConfig(f.db.Name)
	must(t, err)
	config.Configurator = func(_ *spanner.ClientConfig, opts *[]option.ClientOption) {
		*opts = append(*opts, option.WithGRPCConn(conn))
	}
	if _, err := sqldriver.NewConnector(t.Context(), config, f.cfg); !errors.Is(err, expiry.ErrUnsupported) {
		t.Errorf("a connection that leaves the middleware out: got %v", err)
	}
}

func TestConnectorClient(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL)
	config, err := spannerdriver.ExtractConnectorConfig(f.dsn)
	must(t, err)
	c, err := sqldriver.NewConnector(t.Context(), config, f.cfg)
	must(t, err)
	db := sql.OpenDB(c)
	defer db.Close()
	f.affects(t.Context(), db, 1, insert, 1, "quick")
	must(t, c.Client().Touch(t.Context(), "sessions", spanner.Key{1}, expiry.After(3*time.Hour)))
	f.stores("1 3h")
}
