package bigtablejobs

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cloudttl/cloudttl/jobs"
)

func TestSpansCoverTheScopeOnce(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	key := func(shortest int) string {
		b := make([]byte, shortest+rng.IntN(3))
		for i := range b {
			b[i] = "\x00ab\xfe\xff"[rng.IntN(5)]
		}
		return string(b)
	}
	for range 2000 {
		a, b := jobs.Key(key(1)), jobs.Key(key(1))
		opts := jobs.Options{KeyPrefix: jobs.Key(key(0)), Shard: jobs.Shard{Index: rng.IntN(3), Count: 3, Bounds: []jobs.Key{min(a, b), max(a, b)}}}
		samples, limit := make([]string, rng.IntN(20)), 1+rng.IntN(8)
		for i := range samples {
			samples[i] = key(0)
		}
		spans := scope(opts).split(samples, limit)
		for range 30 {
			k, covered := key(1), 0
			for _, s := range spans {
				if s.rows().Contains(k) {
					covered++
				}
				if s.rows().Contains(k) && s.after(k).rows().Contains(k) || s.holds(jobs.Key(k+"\x00")) && !s.after(k).rows().Contains(k+"\x00") {
					t.Fatalf("%+v does not resume just after %q", s, k)
				}
			}
			if want := opts.Shard.Owns(k) && strings.HasPrefix(k, string(opts.KeyPrefix)); covered > 1 || covered == 1 != want || len(spans) > limit {
				t.Fatalf("%+v: %q is in %d of %+v", opts, k, covered, spans)
			}
		}
	}
}
