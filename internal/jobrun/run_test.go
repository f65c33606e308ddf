package jobrun

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudttl/cloudttl/jobs"
)

type span struct{ From, To int }

type worker = Worker[span, jobs.Purged]

// counting counts 400 rows in four parts, in batches of ten. visit sees each row.
func counting(visit func(row int) error) Job[span, jobs.Purged] {
	return Job[span, jobs.Purged]{
		Name: "purge", Table: "t",
		Split: func(context.Context) ([]span, error) {
			return []span{{0, 100}, {100, 200}, {200, 300}, {300, 400}}, nil
		},
		Work: func(ctx context.Context, s span, w *worker) error {
			for row := s.From; row < s.To; row++ {
				if err := errors.Join(w.Take(ctx, 1), visit(row)); err != nil {
					return err
				}
				w.Counts([]string{"even", "odd\xff"}[row%2]).Deleted++
				if row%10 == 9 {
					w.Advance(span{row + 1, s.To})
				}
			}
			return nil
		},
	}
}

func ignore(int) error { return nil }

var errBroken = errors.New("broken")

func failAt(bad int) func(int) error {
	return func(row int) error {
		if row == bad {
			return errBroken
		}
		return nil
	}
}

func wantComplete(t *testing.T, got jobs.Result[jobs.Purged], err error) {
	t.Helper()
	if err != nil || !got.Finished || got.Rows != 400 || got.Total.Deleted != 400 || got.Of("odd\xff").Deleted != 200 {
		t.Errorf("Run = %+v, %v; want each of 400 rows once", got, err)
	}
}

func TestResumeCountsEachRowOnce(t *testing.T) {
	var last jobs.Progress
	opts := jobs.Options{Workers: 1, Checkpoint: filepath.Join(t.TempDir(), "place"), Progress: func(p jobs.Progress) { last = p }}
	got, err := counting(failAt(155)).Run(t.Context(), opts)
	if !errors.Is(err, jobs.ErrPartial) || !errors.Is(err, errBroken) || got.Finished || got.Total.Deleted != 150 {
		t.Fatalf("Run = %+v, %v; want 150 rows and ErrPartial", got, err)
	}

	got, err = counting(failAt(149)).Run(t.Context(), opts)
	wantComplete(t, got, err)
	if last != (jobs.Progress{Rows: 400, Fraction: 1}) {
		t.Errorf("last progress = %+v", last)
	}
	if _, err := os.Stat(opts.Checkpoint); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the checkpoint outlived the job: %v", err)
	}
}

// A killed process leaves only what it saved on the way.
func TestResumeFromPeriodicSave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		live, left := filepath.Join(dir, "live"), filepath.Join(dir, "left")
		got, err := counting(func(row int) error {
			if row == 250 {
				return os.Link(live, left)
			}
			return nil
		}).Run(t.Context(), jobs.Options{Workers: 1, Rate: 100, Checkpoint: live})
		wantComplete(t, got, err)
		got, err = counting(failAt(150)).Run(t.Context(), jobs.Options{Checkpoint: left})
		wantComplete(t, got, err)
	})
}

func TestForeignFilesAreLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "place")
	if _, err := counting(failAt(55)).Run(t.Context(), jobs.Options{Checkpoint: path}); !errors.Is(err, errBroken) {
		t.Fatal(err)
	}
	refused := func(j Job[span, jobs.Purged], opts jobs.Options) {
		t.Helper()
		opts.Checkpoint = path
		before, _ := os.ReadFile(path)
		_, err := j.Run(t.Context(), opts)
		if after, _ := os.ReadFile(path); !errors.Is(err, jobs.ErrInvalid) || string(after) != string(before) {
			t.Errorf("%+v: Run = %v, want ErrInvalid and the file untouched", opts, err)
		}
	}
	for _, opts := range []jobs.Options{{Execute: true}, {Customer: "a"}, {PolicyHash: "h"}, {Shard: jobs.Shard{Count: 2}}} {
		refused(counting(ignore), opts)
	}
	other := counting(ignore)
	other.Settings = RetimeSettings(jobs.RetimeOptions{Shorten: true})
	refused(other, jobs.Options{})

	if err := os.WriteFile(path, []byte("policies: {}"), 0o600); err != nil {
		t.Fatal(err)
	}
	refused(counting(ignore), jobs.Options{})
}

func TestUnwritableCheckpointFailsBeforeWork(t *testing.T) {
	_, err := counting(failAt(0)).Run(t.Context(), jobs.Options{Checkpoint: filepath.Join(t.TempDir(), "no", "place")})
	if !errors.Is(err, os.ErrNotExist) || errors.Is(err, errBroken) || errors.Is(err, jobs.ErrPartial) {
		t.Errorf("Run = %v", err)
	}
}

func TestRateAndDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		got, err := counting(ignore).Run(t.Context(), jobs.Options{Rate: 40})
		wantComplete(t, got, err)
		if took := time.Since(began).Round(time.Second); took != 10*time.Second {
			t.Errorf("400 rows at 40 a second took %v", took)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := counting(ignore).Run(ctx, jobs.Options{Rate: 0.1}); !errors.Is(err, jobs.ErrPartial) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Run = %v, want ErrPartial and the deadline", err)
		}
	})
}

func TestWritesShareOneBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writes atomic.Int64
		job := counting(ignore)
		job.Work = func(ctx context.Context, _ span, w *worker) error {
			return w.Each(ctx, 20, func(context.Context, int) error {
				time.Sleep(time.Second)
				writes.Add(1)
				return nil
			})
		}
		began := time.Now()
		if _, err := job.Run(t.Context(), jobs.Options{Workers: 8}); err != nil || writes.Load() != 80 || time.Since(began) != 10*time.Second {
			t.Errorf("%d writes in %v, %v; want 80, eight a second", writes.Load(), time.Since(began), err)
		}
	})
}
