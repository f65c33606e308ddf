package bigtablejobs_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

func TestReport(t *testing.T) {
	f := newFixture(t, offset)
	f.setPolicy(lifetimes{"acme": days(1)})
	f.write("acme#expired", "12")
	f.write("held#1", "1")
	f.clock.Advance(2 * day)
	f.setPolicy(lifetimes{"acme": days(1), "held": expiry.Hold()})
	f.write("acme#live", "123")
	f.must(f.wrapped.Apply(f.ctx, "acme#live", set("\xff\xff\xff", bigtable.ServerTime, ""))) // sorts after the sidecars
	f.writeBare("acme#bare", "1234", 3*day)
	f.write("held#2", "1")

	got, err := f.Report(f.ctx, jobs.Options{PolicyHash: "abc"})
	f.must(err)
	wantEqual(t, "header", got.Run, jobs.Run{Job: "report", Table: f.TableName, Unit: "cell", PolicyHash: "abc", Started: f.clock.Now(), Finished: true, Rows: 5})
	wantEqual(t, "acme", got.Of("acme"), jobs.Tally{
		Live: 3, Expired: 1, OverPolicy: 1, Unstamped: 1, Bytes: 15, ExpiredBytes: 3, OldestWrite: start.Add(-day),
		Expiring: jobs.Histogram{1: 2, 3: 1},
	})
	wantEqual(t, "held", got.Of("held"), jobs.Tally{Live: 2, Held: 2, HeldExpiring: 1, Bytes: 4, OldestWrite: start, Expiring: jobs.Histogram{3: 1, 7: 1}})
}

func TestShardsCoverEachRowOnce(t *testing.T) {
	const rows, shards = 1200, 5
	f := newFixture(t, offset)
	f.fill(rows)
	bounds, err := f.ShardBounds(f.ctx, shards)
	f.must(err)
	for _, bounds := range [][]jobs.Key{nil, bounds, {"\x00", "c1#000001", "c1#000001", "c3"}} {
		// Each row is its own customer. Each shard gets other samples: the emulators draw them at random.
		f.cfg.Customer = func(key string) string { return key }
		f.configure(f.cfg)
		seen := map[jobs.Key]int64{}
		for i := range shards {
			got, err := f.Report(f.ctx, jobs.Options{Shard: jobs.Shard{Index: i, Count: shards, Bounds: bounds}})
			f.must(err)
			for _, c := range got.Customers {
				if seen[c.Name] += c.Counts.Live; seen[c.Name] != 1 {
					t.Fatalf("bounds %q: row %s counted %d times", bounds, c.Name, seen[c.Name])
				}
			}
		}
		wantEqual(t, fmt.Sprintf("rows seen with bounds %q", bounds), len(seen), rows)
	}
}

func TestShardBoundsOfAnEmptyTable(t *testing.T) {
	f := newFixture(t, offset)
	bounds, err := f.ShardBounds(f.ctx, 3)
	f.must(err)
	f.must(jobs.Options{Shard: jobs.Shard{Count: 3, Bounds: bounds}}.Validate())
}

func TestScopeLeavesOthersValuesOnTheServer(t *testing.T) {
	f := newFixture(t, offset)
	f.write("a\xff#1", "v")
	f.write("a\xff\xff#1", strings.Repeat("x", 10_000))
	f.write("b#1", strings.Repeat("x", 10_000))
	for _, opts := range []jobs.Options{{Customer: "a\xff"}, {KeyPrefix: "a\xff#"}, {Customer: "a\xff", KeyPrefix: "a\xff"}} {
		rec := f.Record()
		got, err := f.Report(f.ctx, opts)
		f.must(err)
		moved := 0
		for _, r := range rec.Requests() {
			moved += r.ReplyBytes
		}
		if got.Rows != 1 || got.Of("a\xff").Live != 1 || len(got.Customers) != 1 || moved > 1000 {
			t.Errorf("%+v: %+v, after moving %d bytes", opts, got, moved)
		}
	}

	f.cfg.Customer = nil
	f.configure(f.cfg)
	if _, err := f.Report(f.ctx, jobs.Options{Customer: "b"}); !errors.Is(err, jobs.ErrInvalid) {
		t.Errorf("with no customer source: %v", err)
	}
}

func TestResumedReportCountsEachCellOnce(t *testing.T) {
	const rows = 3000
	f := newFixture(t, offset)
	f.fill(rows)
	ctx, kill := context.WithCancel(f.ctx)
	defer kill()
	var read atomic.Int64
	f.cfg.Customer = func(string) string {
		if read.Add(1) == rows/2 {
			kill()
		}
		return "acme"
	}
	f.configure(f.cfg)
	opts := jobs.Options{Workers: 1, Checkpoint: filepath.Join(t.TempDir(), "place")}
	first, err := f.Report(ctx, opts)
	if !errors.Is(err, jobs.ErrPartial) || first.Finished || first.Rows == 0 {
		t.Fatalf("Report = %+v, %v", first, err)
	}
	read.Store(rows)
	got, err := f.Report(f.ctx, opts)
	f.must(err)
	wantEqual(t, "rows, cells, and rows read again", []int64{got.Rows, got.Total.Live, read.Load() - rows}, []int64{rows, rows, rows - first.Rows})
}

func TestInspect(t *testing.T) {
	f := newBareFixture(t, offset, bigtableemu.Options{Families: bigtableemu.Families{
		"f": bigtable.MaxAgePolicy(30 * day), "plain": bigtable.MaxVersionsPolicy(1),
	}})
	f.open()
	m := set("c\x1b", bigtablettl.Expires(days(1)), "secret")
	m.Set("plain", "c", 1<<62/1000*1000, []byte("far"))
	m.Set("plain", "c", bigtable.Time(start), []byte("old"))
	f.must(f.wrapped.Apply(f.ctx, "acme#1", m))
	f.clock.Advance(day)

	got, err := f.Inspect(f.ctx, "acme#1", jobs.InspectOptions{})
	f.must(err)
	if len(got.Entries) != 3 || got.Customer != "acme" {
		t.Fatalf("Inspect = %+v", got)
	}
	wantEqual(t, "entry", got.Entries[0], jobs.Entry{
		Family: "f", Column: "c\x1b", Stored: start.Add(-29 * day), Written: start, Expires: start.Add(day),
		ByCaller: true, Policy: "30d", Hidden: "expired at 2030-01-02T00:00:00Z",
	})
	wantEqual(t, "reasons", []string{got.Entries[1].Hidden, got.Entries[2].Hidden}, []string{"", "awaits collection under the GC rule max versions 1"})
	_, err = json.Marshal(got)
	f.must(err)

	got, err = f.Inspect(f.ctx, "acme#1", jobs.InspectOptions{Values: true})
	f.must(err)
	wantEqual(t, "value", *got.Entries[0].Value, "secret")
	if _, err := f.Inspect(f.ctx, "acme#2", jobs.InspectOptions{}); !errors.Is(err, expiry.ErrNotFound) {
		t.Errorf("Inspect of an absent row: %v", err)
	}
}
