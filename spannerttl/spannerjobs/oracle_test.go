package spannerjobs_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/jobs"
)

// The wrapper, which shares no judging with the jobs, says what is live. Reports
// agree with it, and a purge changes nothing that it shows and takes no held row.
func TestOracleOfTheWrapper(t *testing.T) {
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("CLOUDTTL_SEEDS"), "3"))
	must(t, err)
	dialects(t, []string{clicks + ttl(3), notes + ttl(0)}, func(t *testing.T, f *fixture) {
		f.configureNotes()
		f.setPolicy(lifetimes{"held": hold})
		app := f.app()
		live := func(table string) (ids []int64) {
			must(t, spanner.SelectAll(app.Single().Read(f.ctx, table, spanner.AllKeys(), []string{"id"}), &ids))
			return ids
		}
		held := func() []string {
			return slices.DeleteFunc(append(f.stored("clicks", "customer id"), f.stored("notes", "owner id")...), func(row string) bool { return !strings.HasPrefix(row, "held") })
		}
		for seed := range uint64(seeds) {
			random := rand.New(rand.NewPCG(seed, 0))
			who := func() string { return []string{"a", "b", "held"}[random.IntN(3)] }
			when := func() any { return []any{nil, -4, -3, -2, -1, 0, 1}[random.IntN(7)] }
			rows := []*spanner.Mutation{spanner.Delete("clicks", spanner.AllKeys())}
			for id := range 200 {
				customer := who()
				if rows = append(rows, click(customer, id, -9, when())); random.IntN(2) == 0 {
					rows = append(rows, note(customer, id, who(), when()))
				}
			}
			f.put(rows...)
			tables := []string{"clicks", "notes"}
			random.Shuffle(2, func(i, j int) { tables[i], tables[j] = tables[j], tables[i] })
			wasLive, wasHeld := [][]int64{live("clicks"), live("notes")}, held()
			for _, table := range tables {
				what, j := fmt.Sprint("seed ", seed, ", ", table), f.jobs(table)
				before := total(j.Report(f.ctx, jobs.Options{}))
				check(t, what+": live", before.Live, int64(len(live(table))))
				plan, purged := total(j.Purge(f.ctx, jobs.Options{})), total(j.Purge(f.ctx, execute))
				check(t, what+": purged, against the plan", purged, plan)
				check(t, what+": deleted or held", purged.Deleted+purged.Held, before.Expired)
				check(t, what+": still stored", int64(len(f.stored(table, "id"))), before.Live+purged.Held)
				check(t, what+": live rows", [][]int64{live("clicks"), live("notes")}, wasLive)
				check(t, what+": held rows", held(), wasHeld)
			}
		}
	})
}
