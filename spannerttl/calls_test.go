package spannerttl_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

func TestExtraCalls(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	ctx := t.Context()
	methods := func(ms ...*spanner.Mutation) []string {
		return spannertest.Methods(f.proxy.During(func() {
			_, err := f.Apply(ctx, ms, spanner.ApplyAtLeastOnce())
			must(t, err)
		}))
	}
	var many []*spanner.Mutation
	for id := range 300 {
		many = append(many, insertSession(fields{"id": id, "token": fmt.Sprint(id)}), insertPage(id, 1))
	}
	check(t, "a table with no policy", methods(spanner.InsertMap("plain", fields{"id": 1})), []string{"Commit"})
	check(t, "many rows of two tables", methods(many...), []string{"ExecuteSql", "Commit"})
	check(t, "only the key in question", methods(updateSession(fields{"id": 1, "note": "n"})), []string{"Read", "Commit"})
	check(t, "a delete", methods(spanner.Delete("sessions", spanner.Key{1})), []string{"Commit"})
	for _, table := range []string{"plain", "sessions", "pages"} {
		check(t, "calls to read "+table, len(f.proxy.During(func() { f.rows(f.Single().Read(ctx, table, spanner.AllKeys(), []string{"id"})) })), 1)
	}

	f.clock.Advance(time.Hour)
	check(t, "all in the way", methods(many...), []string{"ExecuteSql", "ExecuteStreamingSql", "Commit"})
	check(t, "pages", len(f.rows(f.Single().Read(ctx, "pages", spanner.AllKeys(), []string{"id"}))), 300)

	f.cfg.Tables = tables{"sessions": {Column: "expires", Policy: expiry.After(time.Hour), NoReclaim: true}}
	f.Client = f.connect()
	check(t, "NoReclaim", methods(upsertSession(fields{"id": 1, "token": "x"})), []string{"Commit"})
	f.clock.Advance(time.Hour)
	failed(t, f.try(ctx, insertSession(fields{"id": 1})), codes.AlreadyExists)
	must(t, f.try(f.with(expiry.Keep()), upsertSession(fields{"id": 1})))
	f.sees("sessions", "id expires", "1 "+f.at(time.Hour))
}

func TestApplyMakesNoMoreCallsThanTheBareClient(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	for _, c := range []struct {
		write *spanner.Mutation
		first string
	}{
		{spanner.InsertMap("plain", fields{"id": 1}), "BeginTransaction"},
		{insertSession(fields{"id": 1, "token": "t"}), "ExecuteSql"},
		{updateSession(fields{"id": 1, "note": "n"}), "Read"},
		{insertPage(1, 1), "Read"},
		{spanner.Delete("sessions", spanner.Key{1}), "BeginTransaction"},
	} {
		calls := f.proxy.During(func() {
			_, err := f.Apply(t.Context(), []*spanner.Mutation{c.write}, spanner.TransactionTag("tag"), spanner.ExcludeTxnFromChangeStreams())
			must(t, err)
		})
		check(t, "calls", spannertest.Methods(calls), []string{c.first, "Commit"})
		options, tag := beginningOf(calls[0])
		check(t, "the transaction's options", []any{options.GetExcludeTxnFromChangeStreams(), tag}, []any{true, "tag"})
	}
}

// beginningOf returns the options and the tag of the transaction that a call begins.
func beginningOf(c spannertest.Call) (options *spannerpb.TransactionOptions, tag string) {
	switch r := c.Request.(type) {
	case *spannerpb.BeginTransactionRequest:
		return r.GetOptions(), r.GetRequestOptions().GetTransactionTag()
	case *spannerpb.ReadRequest:
		return r.GetTransaction().GetBegin(), r.GetRequestOptions().GetTransactionTag()
	case *spannerpb.ExecuteSqlRequest:
		return r.GetTransaction().GetBegin(), r.GetRequestOptions().GetTransactionTag()
	}
	return nil, ""
}

// TestRetryNamesTheAbortedTransaction aborts a commit, and then the call that would
// begin its retry. Spanner ranks a retry for locks by the transaction that it names.
func TestRetryNamesTheAbortedTransaction(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	var arrived atomic.Int64
	f.proxy.Run(spannertest.Script{Fail: func(p spannertest.Point) error {
		if p.Stage == spannertest.Arrived && slices.Contains([]int64{2, 3}, arrived.Add(1)) {
			return spannertest.Retryable(codes.Aborted)
		}
		return nil
	}})
	calls := f.proxy.During(func() { f.write(insertSession(fields{"id": 1})) })
	if check(t, "calls", spannertest.Methods(calls), []string{"Read", "Commit", "Read", "Read", "Commit"}); t.Failed() {
		return
	}
	for _, retry := range calls[2:4] {
		options, _ := beginningOf(retry)
		check(t, "the previous transaction", options.GetReadWrite().GetMultiplexedSessionPreviousTransactionId(),
			calls[1].Request.(*spannerpb.CommitRequest).GetTransactionId())
	}
}

func TestWritingWhatWasReadNeedsNoProbe(t *testing.T) {
	const read, query, probe, look = "StreamingRead", "ExecuteStreamingSql", "Read", "ExecuteStreamingSql"
	upsert := func(id int) *spanner.Mutation { return upsertSession(fields{"id": id}) }
	// Of sessions 1 to 4, the odd ones are expired.
	for name, c := range map[string]struct {
		table string
		keys  spanner.KeySet
		write *spanner.Mutation
		calls []string
	}{
		"a live row":          {"sessions", spanner.Key{2}, upsert(2), []string{read}},
		"an absent row":       {"sessions", spanner.Key{9}, upsert(9), []string{read}},
		"one of several":      {"sessions", spanner.KeySetFromKeys(spanner.Key{2}, spanner.Key{4}), upsert(4), []string{read}},
		"a child of it":       {"sessions", spanner.Key{2}, insertPage(2, 2), []string{read}},
		"a live child":        {"pages", spanner.Key{2, 1}, spanner.ReplaceMap("pages", fields{"id": 2, "page": 1}), []string{query}},
		"an expired row":      {"sessions", spanner.Key{1}, insertSession(fields{"id": 1}), []string{read, probe, look}},
		"live and expired":    {"sessions", spanner.KeySetFromKeys(spanner.Key{2}, spanner.Key{3}), insertSession(fields{"id": 3}), []string{read, probe, look}},
		"another row":         {"sessions", spanner.Key{2}, insertSession(fields{"id": 1}), []string{read, probe, look}},
		"an expired child":    {"pages", spanner.Key{1, 1}, insertSession(fields{"id": 1}), []string{query, probe, look}},
		"a unique value, too": {"sessions", spanner.Key{2}, updateSession(fields{"id": 2, "token": "t8"}), []string{read, "ExecuteSql", look}},
	} {
		t.Run(name, func(t *testing.T) {
			f := alternating(t, spanneremu.GoogleSQL)
			f.proxy.Run(spannertest.Script{Split: spannertest.Every(5)})
			calls := f.proxy.During(func() {
				_, err := f.ReadWriteTransaction(t.Context(), func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
					_, err := rowTexts(tx.Read(ctx, c.table, c.keys, idColumn))
					return errors.Join(err, tx.BufferWrite([]*spanner.Mutation{c.write}))
				})
				must(t, err)
			})
			check(t, "calls", spannertest.Methods(calls), append(c.calls, "Commit"))
		})
	}
}

func TestRowThatDMLExpiresAfterItWasRead(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, nil, clicksDDL)
	statement := spanner.NewStatement(`UPDATE clicks SET stamp = '2001-01-01T00:00:00Z' WHERE id = 1`)
	for _, batch := range []bool{false, true} {
		f.write(spanner.ReplaceMap("clicks", fields{"id": 1, "note": "old"}))
		_, err := f.ReadWriteTransaction(t.Context(), func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
			_, err := tx.ReadRow(ctx, "clicks", spanner.Key{1}, idColumn)
			must(t, err)
			if batch {
				_, err = tx.BatchUpdate(ctx, []spanner.Statement{statement})
			} else {
				_, err = tx.Update(ctx, statement)
			}
			return errors.Join(err, tx.BufferWrite([]*spanner.Mutation{spanner.InsertOrUpdateMap("clicks", fields{"id": 1, "stamp": nil})}))
		})
		must(t, err)
		f.sees("clicks", "id note", "1 NULL")
	}
}

func TestLargeBatchWriteReclaimsInPieces(t *testing.T) {
	const rows = 1200
	f := newFixture(t, spanneremu.GoogleSQL, tables{"clicks": {Column: "stamp"}}, clicksDDL)
	ms := make([]*spanner.Mutation, rows)
	for id := range ms {
		ms[id] = spanner.InsertMap("clicks", fields{"id": id})
	}
	f.write(ms...)
	f.clock.Advance(day)
	var deleted []int
	for _, c := range f.proxy.During(func() { must(t, batchWrite(t.Context(), f.Client.Client, ms)) }) {
		if commit, ok := c.Request.(*spannerpb.CommitRequest); ok {
			deleted = append(deleted, len(commit.GetMutations()[0].GetDelete().GetKeySet().GetKeys()))
		}
	}
	check(t, "rows deleted by each commit", deleted, []int{500, 500, 200})
	check(t, "live rows", len(f.rows(f.Single().Read(t.Context(), "clicks", spanner.AllKeys(), idColumn))), rows)
}
