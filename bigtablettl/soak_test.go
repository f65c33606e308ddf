package bigtablettl_test

import (
	"cmp"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
)

// TestSoak runs the oracle's histories with many users on one table, while
// replies are lost, streams are cut, the policy is reloaded, the schema changes
// and the collector runs. CLOUDTTL_SOAK sets how long it goes on.
func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("CLOUDTTL_SOAK"), "0s"))
	if err != nil {
		t.Fatal(err)
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	const users, steps = 16, 100
	operations, modes := 0, allModes()
	for seed, began := 0, time.Now(); !t.Failed() && (seed == 0 || time.Since(began) < length); seed++ {
		mode := modes[len(modes)-1-seed%len(modes)]
		t.Run(mode.name, func(t *testing.T) {
			t.Logf("seed %d", seed)
			h := newHistory(t, rand.New(rand.NewPCG(uint64(seed), 99)), mode.Family, users)
			cuts, drops := h.injectFaults()
			for step := range steps {
				if step%20 == 10 {
					h.changeSchema(step / 20)
				}
				h.step("random")
			}
			h.finish()
			if cuts.Load() == 0 || drops.Load() == 0 {
				t.Errorf("%d streams were cut and %d replies lost", cuts.Load(), drops.Load())
			}
			operations += users * steps
		})
	}
	t.Logf("%d operations", operations)
}

// injectFaults strikes the wrapped table's calls that can be retried. The reply
// to a conditional write is spared: losing it leaves the outcome unknown.
func (h *history) injectFaults() (cuts, drops *atomic.Int64) {
	cuts, drops = new(atomic.Int64), new(atomic.Int64)
	every := func(n int64, struck *atomic.Int64) func(bigtableemu.Request) bool {
		var seen atomic.Int64
		return func(r bigtableemu.Request) bool {
			if !strings.HasSuffix(tableOf(r.Message), "/test") || seen.Add(1)%n != 0 {
				return false
			}
			struck.Add(1)
			return true
		}
	}
	h.server.Inject(bigtableemu.Fault{Method: bigtableemu.ReadRows, Match: every(100, cuts), CutAfter: 1})
	h.server.Inject(bigtableemu.Fault{Method: bigtableemu.MutateRow, Match: every(80, drops), DropReply: true})
	h.server.Inject(bigtableemu.Fault{Method: bigtableemu.MutateRows, Match: every(40, drops), DropReply: true})
	return cuts, drops
}

func tableOf(request proto.Message) string {
	return request.(interface{ GetTableName() string }).GetTableName()
}

// changeSchema adds, alters and drops a family that the users do not write.
func (h *history) changeSchema(n int) {
	switch admin := h.server.Admin; n % 3 {
	case 0:
		h.must(admin.CreateColumnFamily(h.ctx, "test", "aa"))
	case 1:
		h.must(admin.SetGCPolicy(h.ctx, "test", "aa", bigtable.MaxAgePolicy(time.Minute)))
	default:
		h.must(admin.DeleteColumnFamily(h.ctx, "test", "aa"))
	}
}
