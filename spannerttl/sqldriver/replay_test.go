package sqldriver_test

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"testing"

	spannerdriver "github.com/googleapis/go-sql-spanner"
	"google.golang.org/grpc/codes"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannertest"
)

func (f *fixture) abortNextCommit() {
	var done atomic.Bool
	f.proxy.Run(spannertest.Script{Fail: func(p spannertest.Point) error {
		if p.Method == "Commit" && !done.Swap(true) {
			return spannertest.Retryable(codes.Aborted)
		}
		return nil
	}})
	f.t.Cleanup(func() { check(f.t, "a commit was aborted", done.Load(), true) })
}

func (f *fixture) begin(ctx context.Context) *sql.Tx {
	f.t.Helper()
	tx, err := f.BeginTx(ctx, nil)
	must(f.t, err)
	return tx
}

func TestReplayAfterAnAbort(t *testing.T) {
	dialects(t, func(t *testing.T, f *fixture) {
		tx := f.begin(f.lasting(9))
		f.affects(t.Context(), tx, 1, insert, 1, "quick")
		f.affects(f.lasting(2), tx, 1, insert, 2, "quick")
		f.affects(f.lasting(3, "Sessions"), tx, 1, insert, 3, "quick")
		f.affects(expiry.WithCustomer(t.Context(), "slow"), tx, 1, insert, 5, nil)
		for hours := range 2 { // its table is not stamped, so its contexts do not matter
			f.affects(f.lasting(1+hours), tx, 0, `DELETE FROM tenants WHERE TRUE`)
		}
		for _, step := range []string{"START BATCH DML", `INSERT INTO sessions (id, tenant) VALUES (4, 'quick')`, "RUN BATCH"} {
			_, err := tx.ExecContext(f.lasting(4), step)
			must(t, err)
		}
		f.abortNextCommit()
		must(t, tx.Commit())
		f.stores("1 1h", "2 2h", "3 3h", "4 4h", "5 5h")
	})
}

func TestReplayUpToASavepoint(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL)
	tx := f.begin(t.Context())
	f.affects(t.Context(), tx, 1, insert, 1, "quick")
	f.affects(f.lasting(2), tx, 1, insert, 2, "quick")
	for _, step := range []string{"SAVEPOINT s", "DELETE FROM sessions WHERE TRUE", "ROLLBACK TO s"} {
		_, err := tx.ExecContext(t.Context(), step)
		must(t, err)
	}
	f.affects(f.lasting(3), tx, 1, insert, 3, "quick")
	must(t, tx.Commit())
	f.stores("1 1h", "2 2h", "3 3h")
}

func TestAmbiguousReplayWritesNothing(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL)
	f.affects(t.Context(), f, 1, insert, 1, "quick")
	tx := f.begin(t.Context())
	for _, hours := range []int{2, 3} {
		f.affects(f.lasting(hours), tx, 1, `UPDATE sessions SET token = NULL WHERE id = 1`)
	}
	f.abortNextCommit()
	if err := tx.Commit(); !errors.Is(err, spannerdriver.ErrAbortedDueToConcurrentModification) {
		t.Errorf("got %v, want the driver's error for a replay that fails", err)
	}
	f.stores("1 1h")
}

func TestARetryByTheCallerIsNoReplay(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL)
	f.abortNextCommit()
	hours := 5
	must(t, spannerdriver.RunTransaction(t.Context(), f.DB, nil, func(_ context.Context, tx *sql.Tx) error {
		hours++
		f.affects(f.lasting(hours), tx, 1, insert, 1, "quick")
		return nil
	}))
	f.stores("1 7h")
}
