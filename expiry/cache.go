package expiry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

var (
	_ Policy         = (*Cache)(nil)
	_ HealthReporter = (*Cache)(nil)
)

// CacheOptions tune a [Cache]. Each zero field takes its default.
type CacheOptions struct {
	// Refresh is the age at which an answer in use is looked up again, in the
	// background. The default is a minute.
	Refresh time.Duration
	// MaxStale is the age at which an answer is no longer used, and so the
	// longest that a new hold can go unnoticed. The default is ten times Refresh.
	MaxStale time.Duration
	// Timeout bounds one lookup. The default is ten seconds.
	Timeout time.Duration
	// Size is the most customers that are kept. The default is 100,000.
	Size int
	// Name tells this cache from others in metrics. The default is "cache".
	Name string
	// Now is the clock. The default is [time.Now].
	Now func() time.Time
}

// retryAfter is how long a failed lookup stands, so that a store that is down
// does not get one query for each write.
const retryAfter = time.Second

// A Cache is a [Policy] over a slow lookup of each customer's lifetime, such as
// a query of a contracts table. It has at most one lookup in flight for each
// customer. When it has no answer that is fresh enough it returns an error,
// which refuses the write.
type Cache struct {
	lookup  func(ctx context.Context, customer string) (Lifetime, error)
	options CacheOptions

	mu           sync.RWMutex
	entries      map[string]cacheEntry
	flights      map[string]*flight
	failures     int64
	failingSince time.Time
}

type cacheEntry struct {
	lifetime Lifetime  // zero until a lookup succeeds
	asked    time.Time // when that lookup began
	due      time.Time // when to look up again
	err      error     // of the last lookup
}

// A flight is one lookup. Its fields may be read once done is closed.
type flight struct {
	done      chan struct{}
	deadline  <-chan struct{}
	forgotten bool
	lifetime  Lifetime
	err       error
}

// NewCache returns a Cache over lookup, which must return the default lifetime
// for a customer who has none of their own: the zero Lifetime is an error. One
// lookup serves many callers, so its context is none of theirs.
func NewCache(lookup func(ctx context.Context, customer string) (Lifetime, error), o CacheOptions) (*Cache, error) {
	if o.Refresh == 0 {
		o.Refresh = min(time.Minute, cmp.Or(o.MaxStale, time.Minute))
	}
	o.MaxStale = cmp.Or(o.MaxStale, max(o.Refresh, 10*o.Refresh))
	o.Timeout = cmp.Or(o.Timeout, 10*time.Second)
	o.Size = cmp.Or(o.Size, 100_000)
	o.Name = cmp.Or(o.Name, "cache")
	if o.Now == nil {
		o.Now = time.Now
	}
	switch {
	case lookup == nil:
		return nil, errors.New("expiry: NewCache needs a lookup function")
	case o.Refresh < 0, o.Timeout < 0, o.Size < 0:
		return nil, errors.New("expiry: CacheOptions may not be negative")
	case o.MaxStale < o.Refresh:
		return nil, fmt.Errorf("expiry: MaxStale (%s) is less than Refresh (%s)", o.MaxStale, o.Refresh)
	}
	return &Cache{lookup: lookup, options: o, entries: map[string]cacheEntry{}, flights: map[string]*flight{}}, nil
}

// Lifetime returns the lifetime of t's customer. It waits for a lookup only
// when it has no answer younger than MaxStale.
func (c *Cache) Lifetime(ctx context.Context, t Target) (Lifetime, error) {
	for {
		now := c.options.Now()
		e, f := c.entry(t.Customer, now)
		switch {
		case !e.lifetime.IsZero() && now.Sub(e.asked) < c.options.MaxStale:
			return e.lifetime, nil
		case f == nil:
			return Lifetime{}, e.err
		}
		if err := f.wait(ctx); err != nil {
			return Lifetime{}, err
		}
		if !f.forgotten {
			return f.lifetime, f.err
		}
	}
}

// Forget drops what is known of a customer, so that the next write waits for a
// lookup that begins after this call. Call it when a contract changes.
func (c *Cache) Forget(customer string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, customer)
	if f := c.flights[customer]; f != nil {
		f.forgotten = true
	}
}

// Health reports the lookups that have failed in a row, and for how long.
func (c *Cache) Health() Health {
	c.mu.RLock()
	defer c.mu.RUnlock()
	h := Health{Source: c.options.Name, Failures: c.failures}
	if c.failures > 0 {
		h.Age = c.options.Now().Sub(c.failingSince)
	}
	return h
}

// entry returns what is known of a customer and, if a lookup is due, its flight.
func (c *Cache) entry(customer string, now time.Time) (cacheEntry, *flight) {
	c.mu.RLock()
	e := c.entries[customer]
	c.mu.RUnlock()
	if now.Before(e.due) {
		return e, nil
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	e, f := c.entries[customer], c.flights[customer]
	if f == nil && !now.Before(e.due) {
		customer := strings.Clone(customer) // it may be a slice of a long row key
		ctx, cancel := context.WithTimeout(context.Background(), c.options.Timeout)
		f = &flight{done: make(chan struct{}), deadline: ctx.Done(), err: errors.New("the lookup did not return")}
		c.flights[customer] = f
		go func() {
			defer cancel()
			defer c.land(customer, f, now)
			f.lifetime, f.err = c.ask(ctx, customer)
		}()
	}
	return e, f
}

// ask turns a panic into an error, since no caller could recover from it.
func (c *Cache) ask(ctx context.Context, customer string) (l Lifetime, err error) {
	defer func() {
		if p := recover(); p != nil {
			l, err = Lifetime{}, fmt.Errorf("the lookup panicked: %v", p)
		}
	}()
	switch l, err = c.lookup(ctx, customer); {
	case err != nil:
		return Lifetime{}, fmt.Errorf("looking up the customer's lifetime: %w", err)
	case l.IsZero():
		return l, errors.New("the lookup gave no lifetime; return the default for a customer who has none")
	}
	return l, nil
}

func (c *Cache) land(customer string, f *flight, asked time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(f.done)
	delete(c.flights, customer)
	if f.forgotten {
		return
	}
	e, known := c.entries[customer]
	if f.err == nil {
		e = cacheEntry{lifetime: f.lifetime, asked: asked, due: asked.Add(c.options.Refresh)}
		c.failures = 0
	} else {
		e.err, e.due = f.err, c.options.Now().Add(retryAfter)
		if c.failures++; c.failures == 1 {
			c.failingSince = asked
		}
	}
	if !known && len(c.entries) >= c.options.Size {
		c.evict()
	}
	c.entries[customer] = e
}

// evict drops the oldest of a few entries. Those in use are refreshed, so this
// is close to least recently used, with no write on a hit.
func (c *Cache) evict() {
	const sample = 8
	var oldest string
	seen := 0
	for customer, e := range c.entries {
		if seen == 0 || e.asked.Before(c.entries[oldest].asked) {
			oldest = customer
		}
		if seen++; seen == sample {
			break
		}
	}
	delete(c.entries, oldest)
}

// wait returns nil once the lookup has ended. It does not outwait the timeout
// for a lookup that ignores its context.
func (f *flight) wait(ctx context.Context) error {
	select {
	case <-f.done:
	case <-f.deadline:
	case <-ctx.Done():
	}
	select {
	case <-f.done:
		return nil
	default:
		return fmt.Errorf("waiting for the customer's lifetime: %w", cmp.Or(ctx.Err(), context.DeadlineExceeded))
	}
}
