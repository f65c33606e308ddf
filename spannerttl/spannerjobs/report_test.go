package spannerjobs_test

import (
	"testing"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

func TestReport(t *testing.T) {
	dialects(t, []string{clicks + ttl(7), notes}, func(t *testing.T, f *fixture) {
		f.configureNotes()
		f.setPolicy(lifetimes{"h": hold})
		f.put(click("a", 1, -1, 29-7), click("a", 2, -30, 0-7), click("a", 3, -1, 400), click("a", 4, nil, nil),
			click("h", 1, -50, nil), click("h", 2, -1, 1-7),
			note("a", 1, "a", 3), note("a", 2, "a", 3), note("h", 2, "h", nil))
		const bytes = 1 + 8 + 1 + 12 + 12
		result, err := f.jobs("clicks").Report(f.ctx, jobs.Options{PolicyHash: "abc"})
		must(t, err)
		check(t, "run", result.Run, jobs.Run{Job: "report", Table: "clicks", Unit: "row", PolicyHash: "abc", Started: start, Finished: true, Rows: 6})
		check(t, "a", result.Of("a"), jobs.Tally{
			Live: 3, Expired: 1, OverPolicy: 2, Unstamped: 1, Bytes: 4*bytes - 24, ExpiredBytes: bytes, OldestWrite: on(-30), Expiring: jobs.Histogram{3: 1, 6: 1, 7: 1},
		})
		check(t, "h", result.Of("h"), jobs.Tally{Live: 2, Held: 2, HeldExpiring: 1, Bytes: 2*bytes - 12, OldestWrite: on(-50), Expiring: jobs.Histogram{1: 1, 7: 1}})

		children := total(f.jobs("notes").Report(f.ctx, jobs.Options{}))
		check(t, "notes: live, expired, and held but expiring", []int64{children.Live, children.Expired, children.HeldExpiring}, []int64{2, 1, 1})
	})
}

func TestInspect(t *testing.T) {
	dialects(t, []string{clicks + ttl(7), notes}, func(t *testing.T, f *fixture) {
		f.configureNotes()
		f.put(click("a", 1, -1, 22), click("a", 2, -30, -7), click("a", 3, nil, nil), note("a", 2, "a", 3))
		entry := func(table string, o jobs.InspectOptions, key ...jobs.Key) jobs.Entry {
			t.Helper()
			got, err := f.jobs(table).Inspect(f.ctx, key, o)
			must(t, err)
			check(t, "customer", got.Customer, "a")
			return got.Entries[0]
		}
		var plain jobs.InspectOptions
		check(t, "live", entry("clicks", plain, "a", "1"), jobs.Entry{Column: "expires", Stored: on(22), Written: on(-1), Expires: on(29), Policy: "30d"})
		check(t, "expired", entry("clicks", plain, "a", "2").Hidden, "it has expired")
		check(t, "child", entry("notes", plain, "a", "2", "1"), jobs.Entry{
			Column: "expires", Stored: on(3), Expires: start, Policy: "30d", Hidden: "it expired with a row of table clicks, from which deletes cascade",
		})
		check(t, "unstamped", entry("clicks", jobs.InspectOptions{Values: true}, "a", "3"), jobs.Entry{Column: "expires", Policy: "30d", Columns: map[string]jobs.Key{
			"customer": "a", "id": "3", "page": "/", "created": "NULL", "expires": "NULL", "written": "NULL",
		}})

		j := f.jobs("clicks")
		_, err := j.Inspect(f.ctx, []jobs.Key{"a", "4"}, plain)
		fails(t, err, expiry.ErrNotFound)
		for _, key := range [][]jobs.Key{{"a"}, {"a", "one"}, {"\xff", "1"}} {
			_, err = j.Inspect(f.ctx, key, plain)
			fails(t, err, jobs.ErrInvalid)
		}
	})
}

func TestInspectTakesEveryKindOfKey(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL,
		"CREATE TABLE clicks (b BYTES(9), f FLOAT64, t TIMESTAMP, d DATE, ok BOOL, n NUMERIC, customer STRING(9), expires TIMESTAMP, written TIMESTAMP) PRIMARY KEY (b, f, t, d, ok, n, customer)"+ttl(0))
	f.put(spanner.InsertMap("clicks", fields{"b": []byte{0xff}, "f": 1.5, "t": start, "d": "2024-02-29", "ok": true, "n": "2.5", "customer": nil}))
	got, err := f.jobs("clicks").Inspect(f.ctx, []jobs.Key{"\xff", "1.5", "2024-03-01T01:00:00+01:00", "2024-02-29", "true", "2.50", "NULL"}, jobs.InspectOptions{})
	must(t, err)
	check(t, "key", got.Key.String(), `(\xff, 1.5, 2024-03-01T00:00:00Z, 2024-02-29, true, 2.5, NULL)`)
}
