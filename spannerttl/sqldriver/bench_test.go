package sqldriver_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	spannerdriver "github.com/googleapis/go-sql-spanner"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/bench"
	"github.com/cloudttl/cloudttl/internal/spannerschema/schematest"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/spannerttl"
	"github.com/cloudttl/cloudttl/spannerttl/sqldriver"
)

const (
	live    = ` AND (expires_at IS NULL OR expires_at > CURRENT_TIMESTAMP())`
	expired = ` AND expires_at <= CURRENT_TIMESTAMP()`
)

// stubbed opens a server that does no work twice: with the middleware, and without.
func stubbed(b *testing.B, rows int) (ours, bare *sql.DB) {
	values := slices.Repeat([]*structpb.Value{structpb.NewStringValue("7"), structpb.NewStringValue(strings.Repeat("x", 100))}, rows)
	fields := []*spannerpb.StructType_Field{spannertest.Field("id", spannerpb.TypeCode_INT64), spannertest.Field("token", spannerpb.TypeCode_STRING)}
	stub := spannertest.NewStub(b, schematest.FromDDL(b, ddl[spanneremu.GoogleSQL][0]), func(req proto.Message) spannertest.Result {
		switch query, _ := req.(*spannerpb.ExecuteSqlRequest); {
		case strings.HasPrefix(query.GetSql(), "SELECT id"):
			return spannertest.Result{Fields: fields, Values: spannertest.Messages(values)}
		case strings.Contains(query.GetSql(), "database_options"):
			return spannertest.Result{
				Fields: slices.Repeat(fields[1:], 2),
				Values: spannertest.Messages([]*structpb.Value{structpb.NewStringValue("database_dialect"), structpb.NewStringValue("GOOGLE_STANDARD_SQL")}),
			}
		}
		return spannertest.Result{}
	})
	dsn := stub.Addr() + "/" + spannertest.Database + ";usePlainText=true"
	ours, err := sqldriver.Open(b.Context(), dsn, spannerttl.Config{Tables: map[string]spannerttl.Table{"sessions": {Column: "expires_at", Policy: expiry.After(time.Hour)}}})
	must(b, err)
	bare, err = sql.Open("spanner", dsn)
	must(b, err)
	b.Cleanup(func() { _, _ = ours.Close(), bare.Close() })
	return ours, bare
}

func BenchmarkDatabaseSQLQuery(b *testing.B) {
	const query = `SELECT id, token FROM sessions WHERE id >= ?`
	for _, want := range []int{1, 10_000} {
		b.Run(fmt.Sprint(want, " rows"), func(b *testing.B) {
			scan := func(db *sql.DB, query string) func() error {
				return func() error {
					rows, err := db.QueryContext(b.Context(), query, 7)
					if err != nil {
						return err
					}
					defer rows.Close()
					var id, got int
					var token string
					for ; err == nil && rows.Next(); got++ {
						err = rows.Scan(&id, &token)
					}
					if err != nil || got != want {
						return fmt.Errorf("read %d rows: %w", got, err)
					}
					return rows.Err()
				}
			}
			ours, bare := stubbed(b, want)
			bench.Compare(b, bench.Pair{Target: bench.Parity, Ours: scan(ours, query), Baseline: scan(bare, query+live)})
		})
	}
}

func BenchmarkDatabaseSQLExec(b *testing.B) {
	const update = `UPDATE sessions SET token = ? WHERE id = ?`
	ctx := b.Context()
	ours, bare := stubbed(b, 0)
	exec := func(ctx context.Context, on execer, text string, args ...any) error {
		_, err := on.ExecContext(ctx, text, args...)
		return err
	}
	inTransaction := func(db *sql.DB, text string) func() error {
		id := 0
		return func() error {
			id++
			tx, err := db.BeginTx(ctx, nil)
			if err == nil {
				err = exec(expiry.WithCustomer(ctx, "acme"), tx, text, "t", id)
			}
			if err != nil {
				return err
			}
			return tx.Commit()
		}
	}
	for _, c := range []struct {
		name           string
		ours, baseline func() error
	}{
		{"update", func() error { return exec(ctx, ours, update, "t", 7) }, func() error { return exec(ctx, bare, update+live, "t", 7) }},
		{"update in a transaction", inTransaction(ours, update), inTransaction(bare, update+live)},
		{"insert", func() error { return exec(ctx, ours, insert, 7, "acme") }, func() error {
			_, err := spannerdriver.ExecuteBatchDml(ctx, bare, func(ctx context.Context, batch spannerdriver.DmlBatch) error {
				if err := batch.ExecContext(ctx, `DELETE FROM sessions WHERE id = ?`+expired, 7); err != nil {
					return err
				}
				return batch.ExecContext(ctx, `INSERT INTO sessions (id, tenant, expires_at) VALUES (?, ?, ?)`, 7, "acme", time.Now().Add(time.Hour))
			})
			return err
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			bench.Compare(b, bench.Pair{Target: bench.Parity, Ours: c.ours, Baseline: c.baseline})
		})
	}
}
