package spannerttl_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	apiv1 "cloud.google.com/go/spanner/apiv1"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
)

// alternating stores sessions 1 to 4, each with a page. The odd ones are expired.
func alternating(t *testing.T, d spanneremu.Dialect) *fixture {
	t.Helper()
	f := newFixture(t, d, hourly, sessionsDDL...)
	for id := 1; id <= 4; id++ {
		f.writeFor(time.Duration(2-id%2)*time.Hour, insertSession(fields{"id": id, "token": fmt.Sprint("t", 9-id)}), insertPage(id, 1))
	}
	f.clock.Advance(time.Hour)
	f.stores("pages", "id", "1", "2", "3", "4")
	return f
}

var idColumn = []string{"id"}

func TestKeyReadsSkipExpiredRows(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := alternating(t, d)
		for name, c := range map[string]struct {
			table   string
			options spanner.ReadOptions
			want    []string
		}{
			"table":           {"sessions", spanner.ReadOptions{}, []string{"2", "4"}},
			"limit":           {"sessions", spanner.ReadOptions{Limit: 2}, []string{"2", "4"}},
			"index":           {"sessions", spanner.ReadOptions{Index: "sessions_by_token"}, []string{"4", "2"}},
			"index and limit": {"sessions", spanner.ReadOptions{Index: "sessions_by_token", Limit: 1}, []string{"4"}},
			"child":           {"pages", spanner.ReadOptions{}, []string{"2", "4"}},
		} {
			check(t, name, f.rows(f.Single().ReadWithOptions(t.Context(), c.table, spanner.AllKeys(), idColumn, &c.options)), c.want)
			all := f.rows(f.Single().ReadWithOptions(expiry.IncludeExpired(t.Context()), c.table, spanner.AllKeys(), idColumn, &c.options))
			check(t, name+" with IncludeExpired", all, f.rows(f.db.Client.Single().ReadWithOptions(t.Context(), c.table, spanner.AllKeys(), idColumn, &c.options)))
		}
		_, err := f.Single().ReadRow(t.Context(), "sessions", spanner.Key{1}, idColumn)
		refused(t, err, spanner.ErrRowNotFound)
		_, err = f.Single().ReadRowUsingIndex(t.Context(), "sessions", "sessions_by_token", spanner.Key{"t8"}, idColumn)
		refused(t, err, spanner.ErrRowNotFound)

		_, err = f.ReadWriteTransaction(t.Context(), func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
			locked, err := rowTexts(tx.ReadWithOptions(ctx, "pages", spanner.AllKeys(), idColumn, &spanner.ReadOptions{LockHint: spannerpb.ReadRequest_LOCK_HINT_EXCLUSIVE}))
			check(t, "with a lock hint", locked, []string{"2", "4"})
			return err
		})
		must(t, err)
	})
}

func TestReadOfManyKeysAndPrefixes(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := alternating(t, d)
		var sets []spanner.KeySet
		for id := range 2000 { // past the 950 parameters that a query may have
			sets = append(sets, spanner.Key{id, 1}, spanner.Key{id + 3}.AsPrefix())
		}
		check(t, "pages", f.rows(f.Single().Read(t.Context(), "pages", spanner.KeySets(sets...), idColumn)), []string{"2", "4"})
	})
}

// TestRangesOfOneFormShareNoValues reads every range of a small table, so that each
// cached query runs with values other than those that it was made for.
func TestRangesOfOneFormShareNoValues(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	bounds := []spanner.Key{{}, {1}, {"01"}, {2}, {1, 1}, {1, 2}, {"01", 2}, {2, 1}, {2, 2}}
	f.write(insertSession(fields{"id": 1}), insertSession(fields{"id": 2}), insertPage(1, 1), insertPage(1, 2), insertPage(2, 1), insertPage(2, 2))
	order := func(row string, bound spanner.Key) int {
		text := strings.TrimLeft(strings.Trim(fmt.Sprint([]any(bound)), "[]"), "0")
		return strings.Compare(row[:len(text)], text)
	}
	for i, start := range bounds {
		for j, end := range bounds {
			for _, kind := range []spanner.KeyRangeKind{spanner.ClosedClosed, spanner.OpenClosed, spanner.ClosedOpen} {
				limit := (i + j) % 3
				want := slices.DeleteFunc([]string{"1 1", "1 2", "2 1", "2 2"}, func(row string) bool {
					from, to := order(row, start), order(row, end)
					return from < 0 || to > 0 || from == 0 && kind == spanner.OpenClosed || to == 0 && kind == spanner.ClosedOpen
				})
				if limit > 0 {
					want = want[:min(limit, len(want))]
				}
				keys := spanner.KeyRange{Start: start, End: end, Kind: kind}
				check(t, fmt.Sprint(keys, " with limit ", limit),
					f.rows(f.Single().ReadWithOptions(t.Context(), "pages", keys, []string{"id", "page"}, &spanner.ReadOptions{Limit: limit})), want)
			}
		}
	}
}

func TestBadReadsGetSpannersErrors(t *testing.T) {
	f := alternating(t, spanneremu.GoogleSQL)
	for name, l := range map[string]lookup{
		"no such table":         {table: "nothing", keys: spanner.AllKeys(), columns: idColumn},
		"no such column":        {table: "sessions", keys: spanner.AllKeys(), columns: []string{"nothing"}},
		"no such child column":  {table: "pages", keys: spanner.AllKeys(), columns: []string{"nothing"}},
		"no such index":         {"sessions", spanner.AllKeys(), idColumn, spanner.ReadOptions{Index: "nothing"}},
		"a column not in index": {"sessions", spanner.AllKeys(), []string{"note"}, spanner.ReadOptions{Index: "sessions_by_token"}},
		"a short key":           {table: "pages", keys: spanner.Key{1}, columns: idColumn},
		"a long key":            {table: "pages", keys: spanner.Key{1, 2, 3}, columns: idColumn},
		"a key of another type": {table: "pages", keys: spanner.Key{"one", 2}, columns: idColumn},
	} {
		_, got := l.answer(t.Context(), f.Single())
		_, want := l.answer(t.Context(), f.db.Client.Single())
		if want == nil || spanner.ErrCode(got) != spanner.ErrCode(want) {
			t.Errorf("%s: got error %v, want %v", name, got, want)
		}
	}
}

func TestOneInstantForATransaction(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	twice := func(ctx context.Context, r keyReader) {
		for _, table := range []string{"sessions", "pages", "sessions"} {
			check(t, table, len(f.rows(r.ReadWithOptions(ctx, table, spanner.AllKeys(), idColumn, nil))), 1)
			f.clock.Advance(time.Hour)
		}
	}
	for _, begin := range []spanner.BeginTransactionOption{spanner.InlinedBeginTransaction, spanner.ExplicitBeginTransaction} {
		f.write(insertSession(fields{"id": 1}), insertPage(1, 1))
		tx := f.ReadOnlyTransaction().WithBeginTransactionOption(begin)
		twice(t.Context(), tx)
		tx.Close()

		f.write(insertSession(fields{"id": 1}), insertPage(1, 1))
		_, err := f.ReadWriteTransactionWithOptions(t.Context(), func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
			twice(ctx, tx)
			return tx.BufferWrite([]*spanner.Mutation{updateSession(fields{"id": 1, "note": "still there"})})
		}, spanner.TransactionOptions{BeginTransactionOption: begin})
		must(t, err)
		f.sees("sessions", "id")
		f.stores("sessions", "note", "still there")
	}
}

func TestStaleReadsJudgeAtTheirTimestamp(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	committed, err := f.Apply(t.Context(), []*spanner.Mutation{insertSession(fields{"id": 1}), insertPage(1, 1)})
	must(t, err)
	f.clock.Advance(time.Hour)
	for _, table := range []string{"sessions", "pages"} {
		count := func(tx *spanner.ReadOnlyTransaction, bound spanner.TimestampBound) int {
			defer tx.Close()
			return len(f.rows(tx.WithTimestampBound(bound).Read(t.Context(), table, spanner.AllKeys(), idColumn)))
		}
		check(t, "at the commit", count(f.Single(), spanner.ReadTimestamp(committed)), 1)
		check(t, "at the commit, in a transaction", count(f.ReadOnlyTransaction(), spanner.ReadTimestamp(committed)), 1)
		check(t, "just before now", count(f.Single(), spanner.ExactStaleness(time.Microsecond)), 1)
		check(t, "bounded", count(f.Single(), spanner.MaxStaleness(time.Hour)), 0)
		check(t, "not before the commit", count(f.Single(), spanner.MinReadTimestamp(committed)), 0)
	}
}

func TestPartitionsRunInAnotherClient(t *testing.T) {
	f := alternating(t, spanneremu.GoogleSQL)
	ctx := t.Context()
	tx, err := f.BatchReadOnlyTransaction(ctx, spanner.StrongRead())
	must(t, err)
	defer tx.Close()
	partitions, err := tx.PartitionRead(ctx, "sessions", spanner.AllKeys(), []string{"id", "token"}, spanner.PartitionOptions{})
	must(t, err)
	_, err = tx.PartitionRead(ctx, "pages", spanner.AllKeys(), idColumn, spanner.PartitionOptions{})
	refused(t, err, expiry.ErrUnsupported, "pages", "sessions")
	byIndex, err := tx.PartitionReadUsingIndex(ctx, "sessions", "sessions_by_token", spanner.AllKeys(), []string{"token"}, spanner.PartitionOptions{})
	must(t, err)

	f.clock.Advance(day)
	text, err := tx.ID.MarshalBinary()
	must(t, err)
	var id spanner.BatchReadOnlyTransactionID
	must(t, id.UnmarshalBinary(text))
	elsewhere := f.connect().BatchReadOnlyTransactionFromID(id)
	var rows []string
	for _, p := range append(partitions, byIndex...) {
		text, err := p.MarshalBinary()
		must(t, err)
		copied := new(spanner.Partition)
		must(t, copied.UnmarshalBinary(text))
		rows = append(rows, f.rows(elsewhere.Execute(ctx, copied))...)
	}
	slices.Sort(rows)
	check(t, "rows", rows, []string{"2 t7", "4 t5", "t5", "t7"})
}

func TestLowLevelClient(t *testing.T) {
	f := alternating(t, spanneremu.GoogleSQL)
	ctx := t.Context()
	raw, err := apiv1.NewClient(ctx, slices.Concat(f.db.ClientOptions(), f.Options())...)
	must(t, err)
	defer raw.Close()
	session, err := raw.CreateSession(ctx, &spannerpb.CreateSessionRequest{Database: f.db.Name, Session: new(spannerpb.Session)})
	must(t, err)
	set, err := raw.Read(ctx, &spannerpb.ReadRequest{Session: session.GetName(), Table: "sessions", Columns: idColumn, KeySet: &spannerpb.KeySet{All: true}})
	must(t, err)
	check(t, "rows of a unary read", len(set.GetRows()), 2)

	_, err = raw.Commit(ctx, &spannerpb.CommitRequest{Session: session.GetName(), Mutations: []*spannerpb.Mutation{{}}})
	refused(t, err, expiry.ErrUnsupported, "kind of mutation")
	tx, err := raw.BeginTransaction(ctx, &spannerpb.BeginTransactionRequest{
		Session:     session.GetName(),
		Options:     &spannerpb.TransactionOptions{Mode: &spannerpb.TransactionOptions_ReadWrite_{ReadWrite: new(spannerpb.TransactionOptions_ReadWrite)}},
		MutationKey: &spannerpb.Mutation{Operation: &spannerpb.Mutation_Insert{Insert: &spannerpb.Mutation_Write{Table: "sessions"}}},
	})
	must(t, err)
	_, err = raw.ExecuteSql(ctx, &spannerpb.ExecuteSqlRequest{
		Session: session.GetName(), Sql: "SELECT 1", Transaction: &spannerpb.TransactionSelector{Selector: &spannerpb.TransactionSelector_Id{Id: tx.GetId()}},
	})
	refused(t, err, expiry.ErrUnsupported, "mutation key")
	must(t, raw.Rollback(ctx, &spannerpb.RollbackRequest{Session: session.GetName(), TransactionId: tx.GetId()}))

	conn := raw.Connection() //nolint:staticcheck // there is no other way to make a call that no client has
	err = conn.Invoke(ctx, "/google.spanner.v1.Spanner/ReadEverything", session, session)
	refused(t, err, expiry.ErrUnsupported, "ReadEverything")
	failed(t, err, codes.FailedPrecondition)
	for _, method := range []string{"/google.spanner.v2.Spanner/StreamingRead", "/google.spanner.adapter.v1.Adapter/AdaptMessage"} {
		_, err = conn.NewStream(ctx, &spannerpb.Spanner_ServiceDesc.Streams[0], method)
		refused(t, err, expiry.ErrUnsupported, method)
	}
}

// In GoogleSQL a NaN sorts before every number, but equals and precedes none.
func TestNaNKeyIsNeverMissed(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, nil,
		`CREATE TABLE points (x FLOAT64, expires TIMESTAMP) PRIMARY KEY (x), ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`)
	for _, x := range []float64{math.NaN(), 1, 2} {
		f.write(spanner.InsertMap("points", fields{"x": x}))
	}
	asQuery := func(keys spanner.KeySet) *spanner.RowIterator {
		return f.Single().ReadWithOptions(t.Context(), "points", keys, []string{"x"}, &spanner.ReadOptions{Limit: 5})
	}
	check(t, "below 2", f.rows(asQuery(spanner.KeyRange{Start: spanner.Key{}, End: spanner.Key{2.0}, Kind: spanner.ClosedOpen})), []string{"NaN", "1"})
	check(t, "the key 1", f.rows(asQuery(spanner.Key{1.0}.AsPrefix())), []string{"1"})
	_, err := rowTexts(asQuery(spanner.Key{math.NaN()}.AsPrefix()))
	refused(t, err, expiry.ErrUnsupported, "NaN")
}
