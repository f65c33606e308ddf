package spannerjobs_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/api/option"

	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannerschema/schematest"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/postgres"
	"github.com/cloudttl/cloudttl/spannerttl"
	"github.com/cloudttl/cloudttl/spannerttl/spannerjobs"
)

// TestMain leaves out the examples where there is no emulator, since they cannot
// skip. In CI the tests then fail.
func TestMain(m *testing.M) {
	db, err := spanneremu.Create(context.Background(), spanneremu.GoogleSQL)
	if err == nil {
		err = db.Close()
	} else if errors.Is(err, spanneremu.ErrNoEmulator) {
		err = flag.Set("test.skip", "^Example")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

const day = 24 * time.Hour

var (
	start   = time.Date(2024, time.March, 1, 0, 0, 0, 0, time.UTC)
	execute = jobs.Options{Execute: true}
	hold    = expiry.Hold()
)

func days(n int) expiry.Lifetime { return expiry.After(time.Duration(n) * day) }

// on returns the instant n days after start.
func on(n int) time.Time { return start.AddDate(0, 0, n) }

func ttl(days int) string {
	return fmt.Sprintf(", ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL %d DAY))", days)
}

const (
	clicks = "CREATE TABLE clicks (customer STRING(MAX), id INT64, page STRING(MAX), created TIMESTAMP, expires TIMESTAMP, written TIMESTAMP) PRIMARY KEY (customer, id)"
	// A note belongs to its owner, who need not be the click's customer.
	notes = "CREATE TABLE notes (customer STRING(MAX), id INT64, n INT64, owner STRING(MAX), expires TIMESTAMP) PRIMARY KEY (customer, id, n), INTERLEAVE IN PARENT clicks ON DELETE CASCADE"
)

type lifetimes = map[string]expiry.Lifetime

// A fixture is a database on the emulator, and a configuration of its table
// clicks. Jobs reach it through a proxy; the test's own clients go direct.
type fixture struct {
	*spanneremu.Database

	t       testing.TB
	ctx     context.Context
	proxy   *spannertest.Proxy
	clock   *emulatortest.Clock
	cfg     spannerttl.Config
	options []option.ClientOption
	policy  atomic.Pointer[lifetimes] // the default is 30 days
}

// dialects runs a test in each dialect. The DDL is GoogleSQL.
func dialects(t *testing.T, ddl []string, test func(*testing.T, *fixture)) {
	t.Helper()
	t.Run("GoogleSQL", func(t *testing.T) { test(t, newFixture(t, spanneremu.GoogleSQL, ddl...)) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, newFixture(t, spanneremu.PostgreSQL, ddl...)) })
}

func newFixture(t testing.TB, d spanneremu.Dialect, ddl ...string) *fixture {
	t.Helper()
	f := &fixture{Database: spanneremu.New(t, d, schematest.InDialect(d, ddl...)...), t: t, ctx: t.Context(), clock: emulatortest.NewClock(start)}
	f.setPolicy(nil)
	f.cfg = spannerttl.Config{Now: f.clock.Now, Tables: map[string]spannerttl.Table{}}
	f.configure("clicks", spannerttl.Table{CustomerColumn: "customer", Sidecar: "written", Policy: f})
	if d == spanneremu.PostgreSQL {
		f.cfg.Dialect = postgres.Dialect
	}
	return f
}

func (f *fixture) Lifetime(ctx context.Context, t expiry.Target) (expiry.Lifetime, error) {
	return expiry.PerCustomer{Default: days(30), Customers: *f.policy.Load()}.Lifetime(ctx, t)
}

func (f *fixture) setPolicy(l lifetimes) { f.policy.Store(&l) }

func (f *fixture) configure(name string, t spannerttl.Table) {
	t.Column = "expires"
	f.cfg.Tables[name] = t
}

// configureNotes puts table notes under the policy, by owner.
func (f *fixture) configureNotes() {
	f.configure("notes", spannerttl.Table{CustomerColumn: "owner", Policy: f, AllowMissingPolicy: true})
}

func (f *fixture) allowMissingPolicy(allow bool) {
	t := f.cfg.Tables["clicks"]
	t.AllowMissingPolicy = allow
	f.configure("clicks", t)
}

func (f *fixture) needsEmulator(why string) {
	if f.Addr() == "" {
		f.t.Skip("only on the emulator: " + why)
	}
}

// proxied sends the jobs that are opened from now on through a proxy.
func (f *fixture) proxied() *spannertest.Proxy {
	if f.proxy == nil {
		f.proxy = spannertest.NewProxy(f.t, f.Addr())
		f.options = append(f.options, f.proxy.ClientOptions()...)
	}
	return f.proxy
}

// jobs opens the jobs of a table under the configuration as it stands.
func (f *fixture) jobs(table string) *spannerjobs.Jobs {
	f.t.Helper()
	db, err := spannerjobs.Open(f.ctx, f.Name, f.cfg, f.options...)
	must(f.t, err)
	f.t.Cleanup(db.Close)
	j, err := db.Table(table)
	must(f.t, err)
	return j
}

// app returns the application's wrapped client.
func (f *fixture) app() *spannerttl.Client {
	f.t.Helper()
	c, err := spannerttl.NewClient(f.ctx, f.Name, f.cfg)
	must(f.t, err)
	f.t.Cleanup(c.Close)
	return c
}

func (f *fixture) alter(ddl ...string) {
	f.t.Helper()
	must(f.t, f.UpdateDDL(f.ctx, schematest.InDialect(f.Dialect, ddl...)...))
}

type fields = map[string]any

// click is a row as the wrapper stores it. Days count from start; nil is NULL.
func click(customer string, id int, written, expires any) *spanner.Mutation {
	return spanner.InsertOrUpdateMap("clicks", fields{"customer": customer, "id": id, "page": "/", "written": instant(written), "expires": instant(expires)})
}

func note(customer string, id int, owner string, expires any) *spanner.Mutation {
	return spanner.InsertMap("notes", fields{"customer": customer, "id": id, "n": 1, "owner": owner, "expires": instant(expires)})
}

func instant(days any) spanner.NullTime {
	n, valid := days.(int)
	return spanner.NullTime{Time: on(n), Valid: valid}
}

// put writes through the bare client.
func (f *fixture) put(ms ...*spanner.Mutation) {
	f.t.Helper()
	_, err := f.Client.Apply(f.ctx, ms)
	must(f.t, err)
}

// fill stores n clicks of four customers.
func (f *fixture) fill(n int, written, expires any) {
	f.t.Helper()
	ms := make([]*spanner.Mutation, n)
	for i := range ms {
		ms[i] = click(fmt.Sprint("c", i%4), i, written, expires)
	}
	f.put(ms...)
}

// stored spells each stored row's columns, with timestamps as days from start.
func (f *fixture) stored(table, columns string) (rows []string) {
	f.t.Helper()
	must(f.t, f.Client.Single().Read(f.ctx, table, spanner.AllKeys(), strings.Fields(columns)).Do(func(r *spanner.Row) error {
		texts := make([]string, r.Size())
		for i := range texts {
			texts[i] = strings.Replace(fmt.Sprint(r.ColumnValue(i).AsInterface()), "<nil>", "NULL", 1)
			if at, err := time.Parse(time.RFC3339Nano, texts[i]); err == nil && at.Year() < 9999 {
				texts[i] = fmt.Sprint(at.Sub(start).Hours() / 24)
			}
		}
		rows = append(rows, strings.Join(texts, " "))
		return nil
	}))
	return rows
}

func (f *fixture) stores(table, columns string, want ...string) {
	f.t.Helper()
	check(f.t, "stored rows of "+table, f.stored(table, columns), want)
}

// once runs rival the first time that a job's call matches. Call it before jobs.
func (f *fixture) once(matches func(spannertest.Point) bool, rival func()) {
	var once sync.Once
	f.proxied().Run(spannertest.Script{Fail: func(p spannertest.Point) error {
		if p.Stage == spannertest.Arrived && matches(p) {
			once.Do(rival)
		}
		return nil
	}})
}

// atTransaction matches the call that begins a job's read-write transaction.
func atTransaction(p spannertest.Point) bool {
	read, _ := p.Request.(*spannerpb.ReadRequest)
	return read.GetTransaction().GetBegin().GetReadWrite() != nil
}

func atCommit(p spannertest.Point) bool { return p.Method == "Commit" }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// total returns the counts of a job that must succeed.
func total[T jobs.Counts[T]](r jobs.Result[T], err error) T {
	if err != nil || !r.Finished {
		panic(fmt.Sprintf("the job failed, or did not finish: %v", err))
	}
	return r.Total
}

func check[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// fails checks an error's sentinel, and that it mentions each of the words.
func fails(tb testing.TB, err, sentinel error, words ...string) {
	tb.Helper()
	if !errors.Is(err, sentinel) {
		tb.Fatalf("got error %v, want %v", err, sentinel)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			tb.Errorf("the error does not mention %q: %v", word, err)
		}
	}
}
