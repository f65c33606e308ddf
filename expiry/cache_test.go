package expiry_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
)

var errStoreDown = errors.New("the store is down")

// A cacheRig is a Cache over a store that takes a second to answer. Its tests
// run in synctest bubbles, where sleeping moves a fake clock.
type cacheRig struct {
	*expiry.Cache
	t       *testing.T
	hours   atomic.Int64 // the store's answer; 0 when it is down
	lookups atomic.Int64
}

func withCache(t *testing.T, o expiry.CacheOptions, test func(*testing.T, *cacheRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &cacheRig{t: t}
		r.hours.Store(1)
		var err error
		r.Cache, err = expiry.NewCache(func(ctx context.Context, customer string) (expiry.Lifetime, error) {
			r.lookups.Add(1)
			hours := r.hours.Load()
			time.Sleep(time.Second)
			switch {
			case hours == 0:
				return expiry.Never(), errStoreDown
			case customer == "unknown":
				return expiry.Lifetime{}, nil
			case customer == "panics":
				panic("a bug")
			case customer == "hangs":
				time.Sleep(time.Minute)
			}
			return expiry.After(time.Duration(hours) * time.Hour), ctx.Err()
		}, o)
		if err != nil {
			t.Fatal(err)
		}
		test(t, r)
		time.Sleep(time.Hour) // lets every lookup end
	})
}

func (r *cacheRig) want(customer, lifetime string, waits time.Duration) {
	r.t.Helper()
	start := time.Now()
	l, err := r.Lifetime(r.t.Context(), expiry.Target{Customer: customer})
	if l.String() != lifetime || l.IsZero() != (err != nil) || time.Since(start) != waits {
		r.t.Errorf("%s: got %v, %v after %v; want %s after %v", customer, l, err, time.Since(start), lifetime, waits)
	}
}

func (r *cacheRig) wantLookups(n int64) {
	r.t.Helper()
	synctest.Wait()
	if got := r.lookups.Load(); got != n {
		r.t.Errorf("%d lookups, want %d", got, n)
	}
}

func TestCacheSharesOneLookup(t *testing.T) {
	withCache(t, expiry.CacheOptions{}, func(t *testing.T, r *cacheRig) {
		impatient, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if _, err := r.Lifetime(impatient, expiry.Target{Customer: "acme"}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { r.want("acme", "1h", 900*time.Millisecond) })
		}
		callers.Wait()
		r.wantLookups(1)
		if n := testing.AllocsPerRun(100, func() { _, _ = r.Lifetime(t.Context(), expiry.Target{Customer: "acme"}) }); n != 0 {
			t.Errorf("a hit makes %v allocations", n)
		}
	})
}

func TestCacheRefreshesInTheBackground(t *testing.T) {
	withCache(t, expiry.CacheOptions{}, func(_ *testing.T, r *cacheRig) {
		r.want("acme", "1h", time.Second)
		r.hours.Store(2)
		time.Sleep(time.Minute)
		r.want("acme", "1h", 0)
		r.want("acme", "1h", 0)
		time.Sleep(2 * time.Second)
		r.want("acme", "2h", 0)
		r.wantLookups(2)
	})
}

func TestCacheBoundsStaleness(t *testing.T) {
	withCache(t, expiry.CacheOptions{MaxStale: 5 * time.Minute}, func(t *testing.T, r *cacheRig) {
		r.want("acme", "1h", time.Second)
		r.hours.Store(0)
		time.Sleep(4 * time.Minute)
		r.want("acme", "1h", 0)
		time.Sleep(59 * time.Second)
		r.want("acme", "not set", time.Second)
		if _, err := r.Lifetime(t.Context(), expiry.Target{Customer: "acme"}); !errors.Is(err, errStoreDown) {
			t.Errorf("got %v", err)
		}
		r.wantLookups(3) // a failure stands for a moment
		if h := r.Health(); h != (expiry.Health{Source: "cache", Age: time.Minute, Failures: 2}) {
			t.Errorf("health = %+v", h)
		}
		r.hours.Store(3)
		time.Sleep(time.Second)
		r.want("acme", "3h", time.Second)
		if h := r.Health(); h.Failures != 0 || h.Age != 0 {
			t.Errorf("health = %+v", h)
		}
	})
}

func TestCacheNeverGuesses(t *testing.T) {
	withCache(t, expiry.CacheOptions{}, func(_ *testing.T, r *cacheRig) {
		r.want("unknown", "not set", time.Second)
		r.want("panics", "not set", time.Second)
		r.want("hangs", "not set", 10*time.Second)
	})
}

func TestCacheForgetDiscardsALookupInFlight(t *testing.T) {
	withCache(t, expiry.CacheOptions{}, func(_ *testing.T, r *cacheRig) {
		go r.want("acme", "2h", 2*time.Second)
		synctest.Wait()
		r.hours.Store(2)
		r.Forget("acme")
		r.want("acme", "2h", 2*time.Second)
		r.hours.Store(3)
		r.Forget("acme")
		r.want("acme", "3h", time.Second)
	})
}

func TestCacheBoundsSize(t *testing.T) {
	withCache(t, expiry.CacheOptions{Size: 3}, func(_ *testing.T, r *cacheRig) {
		for i := range 4 {
			r.want(strconv.Itoa(i), "1h", time.Second)
		}
		r.want("1", "1h", 0)
		r.want("0", "1h", time.Second)
	})
}

func TestNewCacheRefusesBadOptions(t *testing.T) {
	lookup := func(context.Context, string) (expiry.Lifetime, error) { return expiry.Never(), nil }
	for _, o := range []expiry.CacheOptions{{Size: -1}, {MaxStale: -1}, {Refresh: time.Hour, MaxStale: time.Minute}} {
		if _, err := expiry.NewCache(lookup, o); err == nil {
			t.Errorf("%+v was accepted", o)
		}
	}
}

func BenchmarkCacheHit(b *testing.B) {
	cache, _ := expiry.NewCache(func(context.Context, string) (expiry.Lifetime, error) { return expiry.Never(), nil }, expiry.CacheOptions{})
	targets := make([]expiry.Target, 100_000)
	for i := range targets {
		targets[i].Customer = strconv.Itoa(i)
		_, _ = cache.Lifetime(b.Context(), targets[i])
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		_, _ = cache.Lifetime(b.Context(), targets[i%len(targets)])
	}
}

func ExampleCache() {
	contracts := map[string]int{"acme": 7} // stands for a table of yours
	policy, err := expiry.NewCache(func(_ context.Context, customer string) (expiry.Lifetime, error) {
		days, ok := contracts[customer]
		if !ok {
			days = 30
		}
		return expiry.After(time.Duration(days) * 24 * time.Hour), nil
	}, expiry.CacheOptions{Refresh: time.Minute, MaxStale: 10 * time.Minute})
	if err != nil {
		panic(err)
	}
	fmt.Println(policy.Lifetime(context.Background(), expiry.Target{Customer: "acme"}))
	// Output: 7d <nil>
}
