package sqlfilter

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// The cache holds the most recently used plans, up to both of these bounds.
const (
	cacheEntries = 10_000
	cacheBytes   = 32 << 20
)

// An outcome is a plan or a refusal, and about how many bytes it keeps in use.
type outcome struct {
	plan *Plan
	err  error
	size int
}

type cache struct {
	mu    sync.Mutex
	plans *simplelru.LRU[string, outcome]
	bytes int
}

func newCache() *cache {
	c := new(cache)
	// NewLRU fails only on a size below 1.
	c.plans, _ = simplelru.NewLRU(cacheEntries, func(_ string, o outcome) { c.bytes -= o.size })
	return c
}

func (c *cache) get(sql string) (outcome, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.plans.Get(sql)
}

func (c *cache) add(sql string, o outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if o.size > cacheBytes/2 || c.plans.Contains(sql) {
		return
	}
	c.plans.Add(sql, o)
	for c.bytes += o.size; c.bytes > cacheBytes; {
		c.plans.RemoveOldest()
	}
}
