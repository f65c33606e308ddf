package spannerttl_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannertest"
)

// failNth fails the nth point, counted from 0, and moves the clock on by jump
// there. It returns whether that point came.
func (f *fixture) failNth(script spannertest.Script, n int, code codes.Code, jump time.Duration, counts func(spannertest.Point) bool) *atomic.Bool {
	var seen atomic.Int64
	fired := new(atomic.Bool)
	script.Fail = func(p spannertest.Point) error {
		if counts(p) && seen.Add(1) == int64(n)+1 {
			fired.Store(true)
			f.clock.Advance(jump)
			return spannertest.Retryable(code)
		}
		return nil
	}
	f.proxy.Run(script)
	return fired
}

// TestStreamCutAtEveryPosition cuts each kind of read before every message, with
// messages that end inside rows and values. Meanwhile every row expires, which a
// resumed read must not notice. With the spanner_vtproto tag, rows are borrowed.
func TestStreamCutAtEveryPosition(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, tables{"docs": {Column: "expires"}},
		`CREATE TABLE docs (id INT64 NOT NULL, body STRING(MAX), labels ARRAY<STRING(MAX)>, expires TIMESTAMP) PRIMARY KEY (id),
			ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`)
	for id, l := range []expiry.Lifetime{expiry.After(time.Hour), expiry.After(day), expiry.After(time.Hour), expiry.Never(), expiry.After(time.Hour)} {
		must(t, f.try(f.with(l), spanner.InsertMap("docs", fields{"id": id, "body": fmt.Sprint("naïve ", id), "labels": []string{"a", "bc", "d"}})))
	}
	start := f.clock.Advance(time.Hour)
	ctx := t.Context()
	transactions := map[string]func(read func(keyReader)){
		"single-use": func(read func(keyReader)) { read(f.Single()) },
		"read-write": func(read func(keyReader)) {
			_, err := f.ReadWriteTransaction(ctx, func(_ context.Context, tx *spanner.ReadWriteTransaction) error { read(tx); return nil })
			must(t, err)
		},
	}
	for _, c := range []struct {
		transaction, columns string
		units, limit         int
		repeat               bool
	}{
		{"single-use", "body labels", 1, 0, false},
		{"single-use", "id labels expires body", 2, 0, false},
		{"single-use", "expires", 7, 0, false},
		{"single-use", "body expires", 33, 0, false},
		{"single-use", "body expires", 3, 2, false},
		{"single-use", "id body", 4, 0, true},
		{"read-write", "expires id expires", 5, 0, false},
	} {
		l := lookup{"docs", spanner.AllKeys(), strings.Fields(c.columns), spanner.ReadOptions{Limit: c.limit, ExperimentalBorrowRows: true}}
		want, err := lookup{table: "docs", keys: spanner.KeySetFromKeys(spanner.Key{1}, spanner.Key{3}), columns: l.columns}.answer(ctx, f.db.Client.Single())
		must(t, err)
		for n := 0; !t.Failed(); n++ {
			f.clock.Set(start)
			jump := time.Duration(min(n, 1)) * day // before the first token, a retry is a new read
			fired := f.failNth(spannertest.Script{Split: spannertest.Every(c.units), RepeatTokens: c.repeat}, n, codes.Unavailable, jump,
				func(p spannertest.Point) bool { return p.Stage == spannertest.Sending })
			transactions[c.transaction](func(r keyReader) {
				got, err := l.answer(ctx, r)
				must(t, err)
				check(t, fmt.Sprintf("%+v cut at %d", c, n), got, want)
			})
			if !fired.Load() {
				check(t, "a stream of many messages", n > 2, true)
				break
			}
		}
	}
}

func TestStreamResumesAcrossSchemaChanges(t *testing.T) {
	f := alternating(t, spanneremu.GoogleSQL)
	f.cfg.Tables = nil
	f.Client = f.connect()
	var cut atomic.Bool
	f.proxy.Run(spannertest.Script{Split: spannertest.Every(9), Fail: func(p spannertest.Point) error {
		if p.Method != "StreamingRead" || p.Index != 4 || cut.Swap(true) {
			return nil
		}
		if err := f.db.UpdateDDL(t.Context(), `ALTER TABLE sessions DROP ROW DELETION POLICY`); err != nil {
			return err
		}
		for _, column := range numbered("c", 10) { // more changes than there are schemas kept
			if err := errors.Join(f.db.UpdateDDL(t.Context(), `ALTER TABLE plain ADD COLUMN `+column+` INT64`), f.Refresh(t.Context())); err != nil {
				return err
			}
		}
		return spannertest.Retryable(codes.Unavailable)
	}})
	f.sees("sessions", "id", "2", "4")
	f.sees("sessions", "id", "1", "2", "3", "4")
}

// TestWriteFailsAtEveryPoint loses each request and each reply of a write that
// reclaims, and aborts it everywhere. It must be applied once, with one expiry.
func TestWriteFailsAtEveryPoint(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, tables{"accounts": {Column: "expires", Policy: expiry.After(time.Hour), AllowMissingPolicy: true}},
		`CREATE TABLE accounts (id INT64 NOT NULL, expires TIMESTAMP) PRIMARY KEY (id)`,
		`CREATE TABLE orders (id INT64 NOT NULL, account INT64, CONSTRAINT orders_cascade FOREIGN KEY (account) REFERENCES accounts (id) ON DELETE CASCADE) PRIMARY KEY (id)`,
		clicksDDL)
	ctx := t.Context()
	writes := func() []*spanner.Mutation {
		return []*spanner.Mutation{
			spanner.InsertMap("accounts", fields{"id": 1}), spanner.InsertMap("orders", fields{"id": 1, "account": 1}),
			spanner.InsertMap("clicks", fields{"id": 1, "stamp": f.clock.Now()}),
		}
	}
	for name, write := range map[string]func() error{
		"Apply":            func() error { return f.try(ctx, writes()...) },
		"ApplyAtLeastOnce": func() error { _, err := f.Apply(ctx, writes(), spanner.ApplyAtLeastOnce()); return err },
		"after a read": func() error {
			_, err := f.ReadWriteTransaction(ctx, func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
				if _, err := rowTexts(tx.Read(ctx, "orders", spanner.AllKeys(), idColumn)); err != nil {
					return err
				}
				return tx.BufferWrite(writes())
			})
			return err
		},
	} {
		for _, code := range []codes.Code{codes.Unavailable, codes.Aborted} {
			for n := 0; !t.Failed(); n++ {
				f.clock.Advance(2 * day)
				fired := f.failNth(spannertest.Script{CommitTwice: true}, n, code, 0, func(p spannertest.Point) bool {
					q, _ := p.Request.(*spannerpb.ExecuteSqlRequest)
					return code == codes.Unavailable || p.Stage == spannertest.Arrived && q.GetTransaction().GetSingleUse() == nil
				})
				if err := write(); err != nil {
					t.Fatalf("%s, %v at point %d: %v", name, code, n, err)
				}
				f.stores("accounts", "expires", f.at(time.Hour))
				f.stores("orders", "id", "1")
				if !fired.Load() {
					break
				}
			}
		}
	}
}

func TestRetriesKeepTheirInstant(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	for id, c := range []struct {
		stage spannertest.Stage
		code  codes.Code
		opts  []spanner.ApplyOption
	}{
		{spannertest.Done, codes.Unavailable, nil},
		{spannertest.Done, codes.Unavailable, []spanner.ApplyOption{spanner.ApplyAtLeastOnce()}},
		{spannertest.Arrived, codes.Aborted, nil},
	} {
		want := f.clock.Now().Add(time.Hour)
		fired := f.failNth(spannertest.Script{}, 0, c.code, time.Minute, func(p spannertest.Point) bool { return p.Method == "Commit" && p.Stage == c.stage })
		_, err := f.Apply(t.Context(), []*spanner.Mutation{insertSession(fields{"id": id})}, c.opts...)
		must(t, err)
		info, err := f.Inspect(t.Context(), "sessions", spanner.Key{id})
		must(t, err)
		check(t, "the fault came", fired.Load(), true)
		check(t, fmt.Sprint("expiry after ", c.code), info.Expires, want)
	}
}

// TestCancelledApplyFreesItsLocks has a server that answers neither the commit nor the rollback.
func TestCancelledApplyFreesItsLocks(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	rolledBack := make(chan struct{})
	f.proxy.Run(spannertest.Script{Fail: func(p spannertest.Point) error {
		switch p.Method {
		case "Commit":
			cancel()
		case "Rollback":
			close(rolledBack)
		default:
			return nil
		}
		<-t.Context().Done()
		return t.Context().Err()
	}})
	failed(t, f.try(ctx, insertSession(fields{"id": 1})), codes.Canceled)
	select {
	case <-rolledBack:
	case <-time.After(time.Minute):
		t.Error("the transaction was not rolled back")
	}
}

func TestBatchWrite(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, perCustomer, sessionsDDL...)
	groups := []*spanner.MutationGroup{
		{Mutations: []*spanner.Mutation{insertSession(fields{"id": 1, "customer": "long"})}},
		{Mutations: []*spanner.Mutation{spanner.InsertMap("plain", fields{"id": 1}), insertSession(fields{"id": 2})}},
		{Mutations: []*spanner.Mutation{upsertSession(fields{"id": 3, "note": "new"})}},
		{Mutations: []*spanner.Mutation{insertSession(fields{"id": 4, "customer": "long"})}},
		{Mutations: []*spanner.Mutation{insertSession(fields{"id": 5, "customer": "other", "token": "t"})}},
	}
	for cut := range 4 {
		f.proxy.Run(spannertest.Script{})
		f.write(spanner.Delete("sessions", spanner.AllKeys()), insertSession(fields{"id": 1, "customer": "other"}),
			insertSession(fields{"id": 3, "customer": "long"}), insertSession(fields{"id": 4, "customer": "held"}),
			insertSession(fields{"id": 6, "customer": "other", "token": "t"}))
		f.clock.Advance(time.Hour)
		f.failNth(spannertest.Script{CommitTwice: true}, cut, codes.Unavailable, 0, func(p spannertest.Point) bool {
			return p.Method == "BatchWrite" && p.Stage == spannertest.Sending
		})
		got := map[int32][]codes.Code{}
		must(t, f.BatchWrite(t.Context(), groups).Do(func(r *spannerpb.BatchWriteResponse) error {
			for _, i := range r.GetIndexes() {
				got[i] = append(got[i], codes.Code(r.GetStatus().GetCode())) //nolint:gosec // a status code
			}
			return nil
		}))
		check(t, "statuses", got, map[int32][]codes.Code{0: {codes.OK}, 1: {codes.FailedPrecondition}, 2: {codes.OK}, 3: {codes.AlreadyExists}, 4: {codes.OK}})
		f.stores("sessions", "id expires", "1 "+f.at(3*day), "3 "+f.at(3*day), "4 NULL", "5 "+f.at(time.Hour))
		f.stores("plain", "id")
	}
	check(t, "transactions left open", f.proxy.Open(), 0)
	f.proxy.Run(spannertest.Script{})
	calls := f.proxy.During(func() {
		fresh := []*spanner.MutationGroup{{Mutations: []*spanner.Mutation{insertSession(fields{"id": 7, "customer": "long"})}}}
		must(t, f.BatchWrite(t.Context(), fresh).Do(func(*spannerpb.BatchWriteResponse) error { return nil }))
	})
	check(t, "calls with nothing in the way", len(calls), 2)
}
