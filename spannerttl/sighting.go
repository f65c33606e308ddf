package spannerttl

import (
	"sync"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/cloudttl/cloudttl/internal/spannerplan"
)

// sightings remembers under which keys the reads of open read-write transactions
// met no expired row. Those reads hold the locks that a probe would take, so a
// transaction that writes what it has read needs none. To forget is always safe.
type sightings struct {
	open *lru.Cache[transactionKey, *sighted]
}

// The bounds on what is remembered. An aborted transaction ends with no call.
const (
	maxSightedTransactions = 4096
	maxSightedKeys         = 256 // of one transaction
)

type transactionKey struct {
	session, id string
	at          int64
}

type sighted struct {
	mu    sync.Mutex
	reads []spannerplan.Clear
	keys  int
}

func (c *call) transactionKey(id []byte) transactionKey {
	return transactionKey{c.session, string(id), c.at.UnixNano()}
}

func (s sightings) add(key transactionKey, read spannerplan.Clear) {
	t := new(sighted)
	if earlier, ok, _ := s.open.PeekOrAdd(key, t); ok {
		t = earlier
	}
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.keys += len(read.Keys); t.keys <= maxSightedKeys {
		t.reads = append(t.reads, read)
	}
}

// take returns what a transaction has seen, and forgets it.
func (s sightings) take(key transactionKey) []spannerplan.Clear {
	t, _ := s.open.Peek(key)
	if s.open.Remove(key); t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.reads
}

// distrustReads voids what the call's transaction has seen and will see. It is for
// SQL, which can move a row's expiry into the past, even while a read is under way.
func (c *call) distrustReads() {
	if id := c.selector.GetId(); c.mode == readWrite && id != nil {
		c.m.sightings.open.Add(c.transactionKey(id), nil)
	}
}

// A watch follows one read of whole keys until it shows that they are clear.
type watch struct {
	spannerplan.Clear
	id []byte // the transaction's, in the server's terms
}

// startWatch watches the read that s is about to make, if it can show anything.
func (s *stream) startWatch(req *spannerpb.ReadRequest, plan readPlan) {
	keys := req.GetKeySet()
	if n := len(keys.GetKeys()); s.mode != readWrite || s.resumed || plan.hides == nil || req.GetIndex() != "" ||
		n == 0 || n > maxSightedKeys || keys.GetAll() || len(keys.GetRanges()) > 0 {
		return
	}
	s.watch = &watch{spannerplan.Clear{Table: plan.hides, Keys: keys.GetKeys()}, s.selector.GetId()}
}

// observe shows the watch a sifted message, or nil for the end of the stream. A
// query does not tell an absent row from an expired one, and a caller who wants
// one row does not wait for the end.
func (s *stream) observe(m *spannerpb.PartialResultSet) {
	w := s.watch
	if w == nil {
		return
	}
	if id := m.GetMetadata().GetTransaction().GetId(); w.id == nil {
		w.id = id
	}
	switch {
	case s.sieve != nil && s.sieve.Dropped > 0:
		s.watch = nil
	case len(w.Keys) == 1 && len(m.GetValues()) > 0, s.sieve != nil && (m == nil || m.GetLast()):
		s.watch = nil
		s.m.sightings.add(s.transactionKey(w.id), w.Clear)
	}
}
