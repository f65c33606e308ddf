package spannerttl_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	apiv1 "cloud.google.com/go/spanner/apiv1"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannerschema/schematest"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/postgres"
	"github.com/cloudttl/cloudttl/spannerttl"
)

const day = 24 * time.Hour

// dialects runs a test in each dialect.
func dialects(t *testing.T, test func(*testing.T, spanneremu.Dialect)) {
	t.Helper()
	t.Run("GoogleSQL", func(t *testing.T) { test(t, spanneremu.GoogleSQL) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, spanneremu.PostgreSQL) })
}

var inDialect = schematest.InDialect

// A fixture is a database on the emulator, reached through a proxy.
type fixture struct {
	*spannerttl.Client

	t     *testing.T
	db    *spanneremu.Database
	proxy *spannertest.Proxy
	clock *emulatortest.Clock
	cfg   spannerttl.Config
}

type tables = map[string]spannerttl.Table

// newDatabase returns a fixture with no client. The DDL is GoogleSQL.
func newDatabase(t *testing.T, d spanneremu.Dialect, ddl ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, db: spanneremu.New(t, d, inDialect(d, ddl...)...), clock: emulatortest.NewClock(time.Now().Truncate(time.Second))}
	f.proxy = spannertest.NewProxy(t, f.db.Addr())
	soon := []gax.CallOption{gax.WithRetry(func() gax.Retryer {
		return gax.OnCodes([]codes.Code{codes.Unavailable}, gax.Backoff{Initial: time.Millisecond})
	})}
	f.cfg = spannerttl.Config{Now: f.clock.Now, Client: spanner.ClientConfig{
		CallOptions: &apiv1.CallOptions{BeginTransaction: soon, Commit: soon, Rollback: soon, ExecuteSql: soon, ExecuteBatchDml: soon},
	}}
	if d == spanneremu.PostgreSQL {
		f.cfg.Dialect = postgres.Dialect
	}
	return f
}

func newFixture(t *testing.T, d spanneremu.Dialect, configured tables, ddl ...string) *fixture {
	t.Helper()
	f := newDatabase(t, d, ddl...)
	f.cfg.Tables = configured
	f.Client = f.connect()
	return f
}

func (f *fixture) dial() (*spannerttl.Client, error) {
	return spannerttl.NewClient(f.t.Context(), f.db.Name, f.cfg, f.proxy.ClientOptions()...)
}

func (f *fixture) connect() *spannerttl.Client {
	f.t.Helper()
	c, err := f.dial()
	must(f.t, err)
	f.t.Cleanup(c.Close)
	return c
}

func (f *fixture) alter(ddl ...string) {
	f.t.Helper()
	must(f.t, f.db.UpdateDDL(f.t.Context(), inDialect(f.db.Dialect, ddl...)...))
}

type fields = map[string]any

func (f *fixture) try(ctx context.Context, ms ...*spanner.Mutation) error {
	_, err := f.Apply(ctx, ms)
	return err
}

func (f *fixture) write(ms ...*spanner.Mutation) {
	f.t.Helper()
	must(f.t, f.try(f.t.Context(), ms...))
}

// writeFor writes with a lifetime.
func (f *fixture) writeFor(d time.Duration, ms ...*spanner.Mutation) {
	f.t.Helper()
	must(f.t, f.try(f.with(expiry.After(d)), ms...))
}

func (f *fixture) with(l expiry.Lifetime) context.Context {
	return expiry.WithLifetime(f.t.Context(), l)
}

// sees checks a table's rows through the middleware, and stores through the bare client.
func (f *fixture) sees(table, columns string, want ...string) {
	f.t.Helper()
	check(f.t, "visible rows of "+table, f.rows(f.Single().Read(f.t.Context(), table, spanner.AllKeys(), strings.Fields(columns))), want)
}

func (f *fixture) stores(table, columns string, want ...string) {
	f.t.Helper()
	check(f.t, "stored rows of "+table, f.rows(f.db.Client.Single().Read(f.t.Context(), table, spanner.AllKeys(), strings.Fields(columns))), want)
}

func (f *fixture) rows(it *spanner.RowIterator) []string {
	f.t.Helper()
	rows, err := rowTexts(it)
	must(f.t, err)
	return rows
}

// at spells the instant that is d after the clock's, as a row shows it.
func (f *fixture) at(d time.Duration) string { return f.clock.Now().Add(d).Format(time.RFC3339Nano) }

// rowTexts spells each row as its values with spaces between.
func rowTexts(it *spanner.RowIterator) (rows []string, err error) {
	err = it.Do(func(r *spanner.Row) error {
		texts := make([]string, r.Size())
		for i := range texts {
			texts[i] = valueText(r.ColumnValue(i))
		}
		rows = append(rows, strings.Join(texts, " "))
		return nil
	})
	return rows, err
}

func valueText(v *structpb.Value) string {
	if value := v.AsInterface(); value != nil {
		return fmt.Sprint(value)
	}
	return "NULL"
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func check[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// refused checks an error's sentinel, and that it mentions each of the words.
func refused(tb testing.TB, err, sentinel error, words ...string) {
	tb.Helper()
	if !errors.Is(err, sentinel) {
		tb.Fatalf("got error %v, want %v", err, sentinel)
	}
	for _, word := range words {
		if !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(word)) {
			tb.Errorf("the error does not mention %q: %v", word, err)
		}
	}
}

func failed(tb testing.TB, err error, want codes.Code) {
	tb.Helper()
	if spanner.ErrCode(err) != want {
		tb.Errorf("got error %v, want code %v", err, want)
	}
}
