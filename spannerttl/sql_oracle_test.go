package spannerttl_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"google.golang.org/grpc/codes"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
)

// Every write sets rev to a number of its own, which shows the rows that it touched.
var sqlOracleDDL = []string{
	`CREATE TABLE users (id INT64 NOT NULL, n INT64, rev INT64, org STRING(MAX), email STRING(MAX), expires TIMESTAMP, written TIMESTAMP) PRIMARY KEY (id),
		ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`,
	`CREATE UNIQUE NULL_FILTERED INDEX by_email ON users (email)`,
	`CREATE TABLE posts (id INT64 NOT NULL, post INT64 NOT NULL, n INT64, rev INT64) PRIMARY KEY (id, post), INTERLEAVE IN PARENT users ON DELETE CASCADE`,
	`CREATE TABLE notes (id INT64 NOT NULL, post INT64 NOT NULL, n INT64, rev INT64, expires TIMESTAMP) PRIMARY KEY (id, post),
		INTERLEAVE IN PARENT posts ON DELETE CASCADE, ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`,
	`CREATE TABLE events (id INT64 NOT NULL, n INT64, rev INT64, events INT64, expires TIMESTAMP) PRIMARY KEY (id),
		ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 1 DAY))`,
	`CREATE TABLE plans (id INT64 NOT NULL, n INT64, rev INT64) PRIMARY KEY (id)`,
	`CREATE TABLE coupons (id INT64 NOT NULL, n INT64, rev INT64, expires TIMESTAMP, FOREIGN KEY (n) REFERENCES plans (id)) PRIMARY KEY (id),
		ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`,
	`CREATE VIEW members SQL SECURITY INVOKER AS SELECT u.id, u.n FROM users AS u`,
	`CREATE VIEW feed SQL SECURITY INVOKER AS SELECT m.id, p.n FROM members AS m LEFT JOIN posts AS p ON p.id = m.id`,
}

var sqlOraclePolicy = expiry.PerCustomer{Default: expiry.After(5 * time.Hour), Customers: map[string]expiry.Lifetime{
	"brief": expiry.After(2 * time.Hour), "daily": expiry.After(day), "held": expiry.Hold(),
}}

// TestSQLOracle runs seeded queries and DML through the middleware, and through
// the bare client on a twin from which expired rows are really deleted. Every
// answer must match. CLOUDTTL_SEEDS sets how many histories there are.
func TestSQLOracle(t *testing.T) {
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("CLOUDTTL_SEEDS"), "1"), 10, 32)
	must(t, err)
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		for seed := range seeds {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				o := &sqlOracle{
					sqlDice: sqlDice{Rand: rand.New(rand.NewPCG(seed, uint64(d))), postgres: d == spanneremu.PostgreSQL},
					twin:    spanneremu.New(t, d, inDialect(d, sqlOracleDDL...)...),
					fixture: newFixture(t, d, tables{
						"users":  {Column: "expires", Sidecar: "written", CustomerColumn: "org", Policy: sqlOraclePolicy},
						"events": {Column: "expires"},
					}, sqlOracleDDL...),
					collects: seed%3 == 2,
				}
				o.now = o.clock.Now()
				for range 300 {
					o.step()
				}
				o.compareTables()
				t.Logf("%d statements, of which %d are invalid; %d queries would have leaked", o.statements, o.invalid, o.leaks)
				if o.invalid*10 > o.statements || o.leaks == 0 && !o.collects {
					t.Error("the history proves too little")
				}
				check(t, "transactions left open", o.proxy.Open(), 0)
			})
		}
	})
}

type sqlOracle struct {
	*fixture
	sqlDice

	twin     *spanneremu.Database
	collects bool
	history  []string

	statements, invalid, leaks int
}

func (o *sqlOracle) step() {
	switch n := o.IntN(100); {
	case n < 50:
		o.transact()
	case n < 53 && !o.postgres: // the emulator parses all partitioned DML as GoogleSQL
		o.partitioned()
	case n < 93:
		o.ask()
	default:
		o.compareTables()
		o.now = o.clock.Advance(time.Duration(1+o.IntN(2)) * time.Hour)
		_, err := o.twin.Collect(o.t.Context(), o.now)
		must(o.t, err)
		if o.collects && o.IntN(2) == 0 {
			_, err = o.db.Collect(o.t.Context(), o.now)
			must(o.t, err)
		}
	}
}

// An sqlAnswer is all that a caller learns from a statement.
type sqlAnswer struct {
	text string
	err  error
}

func (a sqlAnswer) String() string { return fmt.Sprint(a.text, " ", a.err) }

func (o *sqlOracle) same(s sqlCase, got, want sqlAnswer) {
	o.t.Helper()
	o.history = append(o.history[max(0, len(o.history)-10):], fmt.Sprintf("%v under %v: %v", s.Statement, s.lifetime, want))
	code := spanner.ErrCode(want.err)
	if o.statements++; code == codes.InvalidArgument || code == codes.Unimplemented {
		o.invalid++
		o.t.Logf("%s: %v", s.SQL, want.err)
	}
	if spanner.ErrCode(got.err) != code || got.text != want.text {
		o.t.Fatalf("at %v:\n got %v\nwant %v\nin the last of:\n%s", o.now, got, want, strings.Join(o.history, "\n"))
	}
}

// sqlAnswerOf spells a result's columns, rows and count.
func sqlAnswerOf(it *spanner.RowIterator) sqlAnswer {
	rows, err := rowTexts(it)
	if err != nil {
		return sqlAnswer{err: err}
	}
	slices.Sort(rows)
	var columns []string
	for _, field := range it.Metadata.GetRowType().GetFields() {
		columns = append(columns, field.GetName()+" "+field.GetType().GetCode().String())
	}
	return sqlAnswer{text: fmt.Sprintf("%q %q %d", columns, rows, it.RowCount)}
}

func (o *sqlOracle) compare(s sqlCase) sqlAnswer {
	want := sqlAnswerOf(o.twin.Client.Single().Query(o.t.Context(), s.Statement))
	o.same(s, sqlAnswerOf(o.Single().Query(o.t.Context(), s.Statement)), want)
	return want
}

func (o *sqlOracle) ask() {
	s := o.query()
	if want := o.compare(s); o.leaks < 10 && sqlAnswerOf(o.db.Client.Single().Query(o.t.Context(), s.Statement)).text != want.text {
		o.leaks++
	}
}

func (o *sqlOracle) compareTables() {
	for _, table := range sqlOracleTables {
		o.compare(sqlCase{Statement: spanner.NewStatement("SELECT * FROM " + table)})
	}
}

func (o *sqlOracle) context(s sqlCase) context.Context {
	return expiry.WithCustomer(o.with(s.lifetime), "visitor")
}

// transact runs a few statements in one transaction, singly or as a batch.
func (o *sqlOracle) transact() {
	batch, lifetime := o.IntN(4) == 0, o.lifetime()
	cases := make([]sqlCase, 1+o.IntN(5)/2)
	for i := range cases {
		if !batch {
			lifetime = o.lifetime()
		}
		if cases[i] = o.dml(lifetime, !batch); !batch && i > 0 && o.IntN(3) == 0 {
			cases[i] = o.query()
		}
	}
	want := o.run(o.twin.Client, cases, func(tx *spanner.ReadWriteTransaction, s sqlCase) sqlAnswer {
		before := o.stamps(tx, s)
		answer := o.execute(tx, s)
		if answer.err == nil {
			o.restamp(tx, s, before)
		}
		return answer
	})
	var got []sqlAnswer
	if batch {
		got = o.runBatch(cases)
	} else {
		got = o.run(o.Client.Client, cases, o.execute)
	}
	for i := range want {
		o.same(cases[i], got[i], want[i])
	}
}

func (o *sqlOracle) execute(tx *spanner.ReadWriteTransaction, s sqlCase) sqlAnswer {
	if s.returns {
		return sqlAnswerOf(tx.Query(o.context(s), s.Statement))
	}
	n, err := tx.Update(o.context(s), s.Statement)
	return sqlAnswer{fmt.Sprint(n), err}
}

// run returns the answers up to the first failure, which rolls the transaction back.
func (o *sqlOracle) run(c *spanner.Client, cases []sqlCase, execute func(*spanner.ReadWriteTransaction, sqlCase) sqlAnswer) (answers []sqlAnswer) {
	var failure error
	_, err := c.ReadWriteTransaction(o.t.Context(), func(_ context.Context, tx *spanner.ReadWriteTransaction) error {
		answers = nil
		for _, s := range cases {
			answers = append(answers, execute(tx, s))
			if failure = answers[len(answers)-1].err; failure != nil {
				break
			}
		}
		return failure
	})
	if failure == nil {
		must(o.t, err)
	}
	return answers
}

func (o *sqlOracle) runBatch(cases []sqlCase) (answers []sqlAnswer) {
	statements := make([]spanner.Statement, len(cases))
	for i, s := range cases {
		statements[i] = s.Statement
	}
	var counts []int64
	_, err := o.ReadWriteTransaction(o.context(cases[0]), func(ctx context.Context, tx *spanner.ReadWriteTransaction) (err error) {
		counts, err = tx.BatchUpdate(ctx, statements)
		return err
	})
	for _, n := range counts {
		answers = append(answers, sqlAnswer{text: fmt.Sprint(n)})
	}
	return append(answers, sqlAnswer{"0", err})
}

func (o *sqlOracle) partitioned() {
	s := o.partitionedDML(o.lifetime())
	want := o.run(o.twin.Client, []sqlCase{s}, func(tx *spanner.ReadWriteTransaction, s sqlCase) sqlAnswer {
		before := o.stamps(tx, s)
		defer o.restamp(tx, s, before)
		return o.execute(tx, s)
	})
	n, err := o.PartitionedUpdate(o.context(s), s.Statement)
	o.same(s, sqlAnswer{fmt.Sprint(n), err}, want[0])
}

// An sqlStamp is what the rules for stamping need of a row.
type sqlStamp struct {
	ID, Rev          int64
	Org              spanner.NullString
	Expires, Written spanner.NullTime
}

// stamps reads the twin's rows, if the statement is one that stamps them.
func (o *sqlOracle) stamps(tx *spanner.ReadWriteTransaction, s sqlCase) map[int64]sqlStamp {
	columns := map[string]string{"users": "id, rev, org, expires, written", "events": "id, rev, expires"}[s.table]
	if columns == "" {
		return nil
	}
	var rows []sqlStamp
	must(o.t, spanner.SelectAll(tx.Query(o.t.Context(), spanner.NewStatement("SELECT "+columns+" FROM "+s.table)), &rows))
	byID := map[int64]sqlStamp{}
	for _, r := range rows {
		byID[r.ID] = r
	}
	return byID
}

// restamp gives each row that a statement touched in the twin the stamp that it is due.
func (o *sqlOracle) restamp(tx *spanner.ReadWriteTransaction, s sqlCase, before map[int64]sqlStamp) {
	for id, row := range o.stamps(tx, s) {
		if row.Rev != s.rev {
			continue
		}
		old, existed := before[id]
		if existed && !s.setsOrg {
			row.Org = old.Org
		}
		expires, written := o.due(s, row.Org.StringVal)
		if given := s.expires.Valid || s.never; existed && !given && (s.lifetime.IsKeep() || s.updates && s.lifetime.IsZero()) && (s.updates || row.Org.StringVal != "held") {
			expires, written = old.Expires, old.Written
		}
		o.begin()
		sql := "UPDATE " + s.table + " SET expires = " + o.bind(expires)
		if s.table == "users" {
			sql += ", written = " + o.bind(written)
		}
		_, err := tx.Update(o.t.Context(), o.statement(sql+" WHERE id = "+o.bind(id)))
		must(o.t, err)
	}
}

// due returns the stamp of a row that does not keep its own.
func (o *sqlOracle) due(s sqlCase, org string) (expires, written spanner.NullTime) {
	written = spanner.NullTime{Time: o.now, Valid: true}
	lifetime, shift := cmp.Or(sqlOraclePolicy.Customers[org], sqlOraclePolicy.Default), time.Duration(0)
	if s.table == "events" {
		lifetime, shift = expiry.After(day), day
	}
	switch {
	case lifetime.IsHold(), s.never:
		return expires, written
	case s.expires.Valid:
		return s.expires, written
	case !s.lifetime.IsZero() && !s.lifetime.IsKeep():
		lifetime = s.lifetime
	}
	at, ok := lifetime.Expiry(o.now)
	return spanner.NullTime{Time: at.Add(-shift), Valid: ok && !lifetime.IsNever()}, written
}
