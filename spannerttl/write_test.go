package spannerttl_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/spannerttl"
)

var sessionsDDL = []string{
	`CREATE TABLE sessions (id INT64 NOT NULL, customer STRING(MAX), token STRING(MAX), note STRING(MAX), expires TIMESTAMP, written TIMESTAMP)
		PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`,
	`CREATE UNIQUE NULL_FILTERED INDEX sessions_by_token ON sessions (token)`,
	`CREATE TABLE pages (id INT64 NOT NULL, page INT64 NOT NULL) PRIMARY KEY (id, page), INTERLEAVE IN PARENT sessions ON DELETE CASCADE`,
	`CREATE TABLE plain (id INT64 NOT NULL, note STRING(MAX)) PRIMARY KEY (id)`,
}

var (
	hourly      = tables{"sessions": {Column: "expires", Sidecar: "written", Policy: expiry.After(time.Hour)}}
	perCustomer = tables{"sessions": {Column: "expires", CustomerColumn: "customer", Policy: expiry.PerCustomer{
		Default:   expiry.After(time.Hour),
		Customers: map[string]expiry.Lifetime{"long": expiry.After(3 * day), "held": expiry.Hold(), "kept": expiry.Keep()},
	}}}
)

func insertSession(f fields) *spanner.Mutation { return spanner.InsertMap("sessions", f) }
func updateSession(f fields) *spanner.Mutation { return spanner.UpdateMap("sessions", f) }
func upsertSession(f fields) *spanner.Mutation { return spanner.InsertOrUpdateMap("sessions", f) }
func insertPage(id, page int) *spanner.Mutation {
	return spanner.InsertMap("pages", fields{"id": id, "page": page})
}

func TestWritesOverAnExpiredRow(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newFixture(t, d, hourly, sessionsDDL...)
		for id := 1; id <= 5; id++ {
			f.write(insertSession(fields{"id": id, "token": fmt.Sprint("t", id), "note": "old"}), insertPage(id, 1))
		}
		f.clock.Advance(time.Hour)
		f.sees("sessions", "id")
		f.sees("pages", "id")
		f.stores("pages", "id", "1", "2", "3", "4", "5")

		f.write(insertSession(fields{"id": 1}))
		f.write(upsertSession(fields{"id": 2, "token": "new"}))
		f.write(insertSession(fields{"id": 6, "token": "t3"}))
		failed(t, f.try(t.Context(), updateSession(fields{"id": 4, "note": "new"})), codes.NotFound)
		failed(t, f.try(t.Context(), insertPage(5, 2)), codes.NotFound)
		failed(t, f.try(t.Context(), insertSession(fields{"id": 1})), codes.AlreadyExists)

		f.sees("sessions", "id token note", "1 NULL NULL", "2 new NULL", "6 t3 NULL")
		f.sees("pages", "id")
		f.stores("sessions", "id", "1", "2", "4", "5", "6")
		f.write(spanner.Delete("sessions", spanner.Key{4}))
		f.stores("sessions", "id", "1", "2", "5", "6")
	})
}

func TestSavingAStructKeepsItsExpiry(t *testing.T) {
	type record struct {
		ID      int64            `spanner:"id"`
		Note    string           `spanner:"note"`
		Expires time.Time        `spanner:"expires"`
		Written spanner.NullTime `spanner:"written"`
	}
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	create, err := spanner.InsertStruct("Sessions", record{ID: 1, Note: "created"})
	must(t, err)
	save, err := spanner.UpdateStruct("SESSIONS", record{ID: 1, Note: "saved"})
	must(t, err)
	want := "saved " + f.at(time.Hour) + " " + f.at(0)
	f.write(create)
	f.clock.Advance(time.Minute)
	f.write(save)
	f.stores("sessions", "note expires written", want)
}

func TestUpsertWithKeepNoLifetimeAndNever(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	f.writeFor(day, insertSession(fields{"id": 1}), insertSession(fields{"id": 2}), insertSession(fields{"id": 3}))
	kept := f.at(day)
	f.clock.Advance(time.Minute)
	must(t, f.try(f.with(expiry.Keep()), upsertSession(fields{"id": 1}), upsertSession(fields{"id": 4})))
	f.write(upsertSession(fields{"id": 2}))
	must(t, f.try(f.with(expiry.Never()), upsertSession(fields{"id": 3})))
	f.stores("sessions", "expires", kept, f.at(time.Hour), "NULL", f.at(time.Hour))
}

func TestIntervalIsTheDefaultAndTheShift(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newFixture(t, d, tables{"clicks": {Column: "stamp"}},
			`CREATE TABLE clicks (id INT64 NOT NULL, stamp TIMESTAMP NOT NULL) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(stamp, INTERVAL 31 DAY))`)
		click := func(id int) *spanner.Mutation { return spanner.InsertMap("clicks", fields{"id": id}) }
		f.write(click(1))
		f.writeFor(time.Hour, click(2))
		must(t, f.try(f.with(expiry.Never()), click(3)))
		must(t, f.try(f.with(expiry.At(lastDay)), click(4)))
		f.writeFor(1<<63-1, click(5))
		f.stores("clicks", "stamp", f.at(0), f.at(time.Hour-31*day), "9999-12-31T00:00:00Z", "9999-12-31T00:00:00Z", f.at(1<<63-1-31*day))

		f.clock.Advance(time.Hour - time.Microsecond)
		f.sees("clicks", "id", "1", "2", "3", "4", "5")
		f.clock.Advance(time.Microsecond)
		f.sees("clicks", "id", "1", "3", "4", "5")
		collected, err := f.db.Collect(t.Context(), f.clock.Advance(time.Second))
		must(t, err)
		check(t, "rows that the policy deletes", collected, 1)
		info, err := f.Inspect(t.Context(), "clicks", spanner.Key{3})
		must(t, err)
		check(t, "a row that never expires", info, expiry.Info{})
	})
}

func TestCustomersAndHold(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, perCustomer, sessionsDDL...)
	soon := f.clock.Now().Add(time.Minute)
	f.write(
		insertSession(fields{"id": 1, "customer": "other"}),
		insertSession(fields{"id": 2, "customer": "long"}),
		insertSession(fields{"id": 3, "customer": "held", "expires": soon}),
		insertSession(fields{"id": 4, "customer": "kept", "expires": soon}),
	)
	must(t, f.try(expiry.WithCustomer(t.Context(), "long"), insertSession(fields{"id": 5})))
	f.stores("sessions", "expires", f.at(time.Hour), f.at(3*day), "NULL", f.at(time.Minute), f.at(3*day))

	// The stored customer outranks the context's, and is read by the call that begins the transaction.
	calls := f.proxy.During(func() {
		ctx := expiry.WithCustomer(f.with(expiry.After(day)), "other")
		must(t, f.try(ctx, updateSession(fields{"id": 3}), upsertSession(fields{"id": 1})))
	})
	check(t, "calls", len(calls), 2)
	f.write(upsertSession(fields{"id": 4, "customer": "kept"}))
	must(t, f.Touch(t.Context(), "sessions", spanner.Key{3}, expiry.After(time.Second)))
	f.stores("sessions", "expires", f.at(day), f.at(3*day), "NULL", f.at(time.Minute), f.at(3*day))
}

func TestRefusedWritesWriteNothing(t *testing.T) {
	errDown := errors.New("the contracts are down")
	f := newFixture(t, spanneremu.GoogleSQL, tables{"sessions": {Column: "expires", CustomerColumn: "customer", Policy: expiry.PolicyFunc(
		func(_ context.Context, target expiry.Target) (expiry.Lifetime, error) {
			if target.Customer == "broken" {
				return expiry.Lifetime{}, errDown
			}
			return expiry.Lifetime{}, nil
		})}}, sessionsDDL...)
	for name, c := range map[string]struct {
		ctx  context.Context
		row  fields
		want error
		code codes.Code
	}{
		"no customer":       {f.with(expiry.Never()), fields{"id": 1}, expiry.ErrNoLifetime, codes.FailedPrecondition},
		"no lifetime":       {t.Context(), fields{"id": 1, "customer": "c"}, expiry.ErrNoLifetime, codes.FailedPrecondition},
		"nothing to keep":   {f.with(expiry.Keep()), fields{"id": 1, "customer": "c"}, expiry.ErrNoLifetime, codes.FailedPrecondition},
		"the policy fails":  {f.with(expiry.Never()), fields{"id": 1, "customer": "broken"}, errDown, codes.FailedPrecondition},
		"a lifetime of 0":   {f.with(expiry.After(0)), fields{"id": 1, "customer": "c"}, expiry.ErrAlreadyExpired, codes.InvalidArgument},
		"a given time past": {t.Context(), fields{"id": 1, "customer": "c", "expires": time.Unix(0, 0)}, expiry.ErrAlreadyExpired, codes.InvalidArgument},
	} {
		t.Run(name, func(t *testing.T) {
			for _, opts := range [][]spanner.ApplyOption{nil, {spanner.ApplyAtLeastOnce()}} {
				_, err := f.Apply(c.ctx, []*spanner.Mutation{spanner.InsertMap("plain", fields{"id": 1}), upsertSession(c.row)}, opts...)
				refused(t, err, c.want, "sessions")
				failed(t, err, c.code)
			}
		})
	}
	failed(t, f.try(t.Context(), spanner.Insert("sessions", []string{"id", "customer"}, []any{1})), codes.InvalidArgument)
	f.stores("plain", "id")
	check(t, "transactions left open", f.proxy.Open(), 0)
}

func TestLifetimeForOneTable(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	must(t, f.try(expiry.WithLifetime(t.Context(), expiry.After(day), "SESSIONS"), insertSession(fields{"id": 1})))
	must(t, f.try(expiry.WithLifetime(t.Context(), expiry.After(day), "pages"), insertSession(fields{"id": 2})))
	f.stores("sessions", "expires", f.at(day), f.at(time.Hour))
}

func TestUniqueValuesThatTheWriteDoesNotGive(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newFixture(t, d, tables{"people": {Column: "expires"}},
			`CREATE TABLE people (id INT64 NOT NULL, email STRING(MAX), folded STRING(MAX) AS (lower(email)) STORED,
				realm STRING(MAX) DEFAULT ('main'), login STRING(MAX), expires TIMESTAMP) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`,
			`CREATE UNIQUE NULL_FILTERED INDEX people_by_email ON people (folded)`,
			`CREATE UNIQUE NULL_FILTERED INDEX people_by_login ON people (realm, login)`)
		insert := func(row fields) *spanner.Mutation { return spanner.InsertMap("people", row) }
		update := func(row fields) *spanner.Mutation { return spanner.UpdateMap("people", row) }
		f.writeFor(time.Hour, insert(fields{"id": 1, "email": "Ann@x"}), insert(fields{"id": 2, "login": "bo"}),
			insert(fields{"id": 3, "realm": "r", "login": "cy"}), insert(fields{"id": 4, "realm": "s", "login": "di"}), insert(fields{"id": 5, "email": "unmet"}))
		f.writeFor(day, insert(fields{"id": 13, "realm": "r"}), insert(fields{"id": 14}))
		f.clock.Advance(time.Hour)

		f.writeFor(day, insert(fields{"id": 11, "email": "ANN@x"}), insert(fields{"id": 12, "login": "bo"}), insert(fields{"id": 15, "email": "e", "login": "e"}))
		f.write(update(fields{"id": 13, "login": "cy"}))
		f.write(update(fields{"id": 14, "realm": "s"}), update(fields{"id": 14, "login": "di"}))
		f.stores("people", "id", "5", "11", "12", "13", "14", "15")
	})
}

func TestKeysOfEveryType(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, tables{"things": {Column: "expires"}},
		`CREATE TABLE things (s STRING(9), b BYTES(9), f FLOAT64, n NUMERIC, at_time TIMESTAMP, on_day DATE, ok BOOL, expires TIMESTAMP)
			PRIMARY KEY (s, b, f, n, at_time, on_day, ok), ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`,
		`CREATE TABLE parts (s STRING(9), b BYTES(9), f FLOAT64, n NUMERIC, at_time TIMESTAMP, on_day DATE, ok BOOL)
			PRIMARY KEY (s, b, f, n, at_time, on_day, ok), INTERLEAVE IN PARENT things ON DELETE CASCADE`)
	columns := []string{"s", "b", "f", "n", "at_time", "on_day", "ok"}
	keys := [][]any{
		{"'`\"", []byte{0, 255}, -1.5, "1.500", "2020-01-02T03:04:05.100Z", "2020-01-02", true},
		{"", []byte{}, 0.0, "-7", "0001-01-01T00:00:00Z", "0001-01-01", false},
		{nil, nil, nil, nil, nil, nil, nil},
	}
	write := func(kind func(string, []string, []any) *spanner.Mutation, tables ...string) (ms []*spanner.Mutation) {
		for _, table := range tables {
			for _, key := range keys {
				ms = append(ms, kind(table, columns, key))
			}
		}
		return ms
	}
	f.writeFor(time.Hour, write(spanner.Insert, "things", "parts")...)
	f.clock.Advance(time.Hour)
	f.sees("parts", "ok")
	f.writeFor(time.Hour, write(spanner.Insert, "things", "parts")...)
	f.sees("parts", "ok", "NULL", "false", "true")
	keys = keys[:2] // one key read is then enough, and rows are matched to keys here
	must(t, f.try(f.with(expiry.Keep()), write(spanner.InsertOrUpdate, "things")...))
	f.clock.Advance(time.Hour)
	f.writeFor(time.Hour, write(spanner.Insert, "things")...)
	f.sees("things", "ok", "false", "true")
}

func TestExpiredRowsDoNotPinWhatTheyReferTo(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newFixture(t, d, tables{"visits": {Column: "expires"}},
			`CREATE TABLE sites (site INT64 NOT NULL) PRIMARY KEY (site)`,
			`CREATE TABLE paths (site INT64 NOT NULL, path INT64 NOT NULL, slug STRING(MAX)) PRIMARY KEY (site, path), INTERLEAVE IN PARENT sites ON DELETE CASCADE`,
			`CREATE TABLE visits (id INT64 NOT NULL, slug STRING(MAX), expires TIMESTAMP, FOREIGN KEY (slug) REFERENCES paths (slug)) PRIMARY KEY (id),
				ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`)
		for site, lifetime := range []time.Duration{time.Hour, time.Hour, time.Hour, day} {
			slug := fmt.Sprint("s", site)
			f.writeFor(lifetime, spanner.InsertMap("sites", fields{"site": site}), spanner.InsertMap("paths", fields{"site": site, "path": 1, "slug": slug}),
				spanner.InsertMap("visits", fields{"id": site, "slug": slug}))
		}
		f.clock.Advance(time.Hour)
		f.write(spanner.Delete("sites", spanner.Key{0}))
		f.write(spanner.UpdateMap("paths", fields{"site": 1, "path": 1, "slug": "renamed"}))
		failed(t, f.try(t.Context(), spanner.Delete("sites", spanner.Key{3})), codes.FailedPrecondition)
		f.stores("visits", "id", "2", "3")
	})
}

func TestMutationsAfterPendingCommitTimestamp(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, tables{"audit": {Column: "expires", Policy: expiry.After(time.Hour)}},
		`CREATE TABLE audit (id INT64 NOT NULL, expires TIMESTAMP) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`)
	insert := func(id int) *spanner.Mutation { return spanner.InsertMap("audit", fields{"id": id}) }
	f.write(insert(1))
	f.clock.Advance(time.Hour)
	// The service refuses every read of the table; the emulator only those of the column.
	f.proxy.Run(spannertest.Script{Fail: func(p spannertest.Point) error {
		if read, ok := p.Request.(*spannerpb.ReadRequest); ok && read.GetTransaction().GetId() != nil {
			return spannertest.Retryable(codes.FailedPrecondition)
		}
		return nil
	}})
	attempts := func(ctx context.Context, m *spanner.Mutation) (n int, err error) {
		_, err = f.ReadWriteTransactionWithOptions(ctx, func(_ context.Context, tx *spanner.ReadWriteTransaction) error {
			n++
			return tx.BufferWrite([]*spanner.Mutation{m})
		}, spanner.TransactionOptions{BeginTransactionOption: spanner.ExplicitBeginTransaction})
		return n, err
	}
	for id, want := range map[int]int{2: 1, 1: 2} {
		n, err := attempts(t.Context(), insert(id))
		must(t, err)
		check(t, fmt.Sprint("attempts for row ", id), n, want)
	}
	_, err := attempts(f.with(expiry.Keep()), spanner.InsertOrUpdateMap("audit", fields{"id": 1}))
	refused(t, err, expiry.ErrUnsupported, "PENDING_COMMIT_TIMESTAMP")
	f.sees("audit", "id", "1", "2")
	check(t, "transactions left open", f.proxy.Open(), 0)
}

func TestCommitTimestampsInKeyAndSidecar(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, tables{"audit": spannerttl.Table{Column: "expires", Sidecar: "written", Policy: expiry.After(time.Hour)}},
		`CREATE TABLE audit (id TIMESTAMP OPTIONS (allow_commit_timestamp = true), written TIMESTAMP OPTIONS (allow_commit_timestamp = true), expires TIMESTAMP)
			PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`)
	var committed time.Time
	calls := f.proxy.During(func() {
		var err error
		committed, err = f.Apply(t.Context(), []*spanner.Mutation{spanner.InsertMap("audit", fields{"id": spanner.CommitTimestamp, "written": spanner.CommitTimestamp})})
		must(t, err)
	})
	check(t, "calls", spannertest.Methods(calls), []string{"BeginTransaction", "Commit"})
	info, err := f.Inspect(t.Context(), "audit", spanner.Key{committed})
	must(t, err)
	check(t, "info", info, expiry.Info{Written: committed, Expires: f.clock.Now().Add(time.Hour)})
}

func TestNamedSchema(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newFixture(t, d, tables{"sales.carts": {Column: "expires"}}, `CREATE SCHEMA sales`,
			`CREATE TABLE sales.carts (id INT64 NOT NULL, code STRING(MAX), expires TIMESTAMP) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`,
			map[spanneremu.Dialect]string{
				spanneremu.GoogleSQL:  `CREATE UNIQUE INDEX sales.by_code ON sales.carts (code)`,
				spanneremu.PostgreSQL: `CREATE UNIQUE INDEX by_code ON sales.carts (code)`,
			}[d])
		cart := func(id int, code string) *spanner.Mutation {
			return spanner.InsertMap("sales.carts", fields{"id": id, "code": code})
		}
		f.writeFor(time.Hour, cart(1, "a"), cart(2, "b"))
		f.clock.Advance(time.Hour)
		f.writeFor(time.Hour, cart(3, "a"))
		f.sees("sales.carts", "id", "3")
		f.stores("sales.carts", "id", "2", "3")
		check(t, "by index", f.rows(f.Single().ReadUsingIndex(t.Context(), "sales.carts", "sales.by_code", spanner.AllKeys(), []string{"id"})), []string{"3"})
	})
}
