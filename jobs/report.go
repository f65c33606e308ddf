package jobs

import (
	"encoding/json"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
)

// NotErased is the caveat that goes with a report.
const NotErased = "Hidden is not erased: expired data stays on disk until it is collected and compacted, and in backups until they expire."

// A Tally is what report counts. Each item is either Live or Expired; the other
// counts overlap those.
type Tally struct {
	Live    int64 `json:"live"`
	Expired int64 `json:"expired"` // hidden, but still stored
	// OverPolicy is the live items that expire later than today's policy would
	// have them, whoever chose their lifetime.
	OverPolicy int64 `json:"over_policy"`
	// Held is the items of customers under hold. HeldExpiring is those of them
	// that have an expiry all the same: retime applies the hold.
	Held         int64     `json:"held"`
	HeldExpiring int64     `json:"held_expiring"`
	Unstamped    int64     `json:"unstamped"`
	Bytes        int64     `json:"bytes"`
	ExpiredBytes int64     `json:"expired_bytes"`
	OldestWrite  time.Time `json:"oldest_write,omitzero"` // of those that are known
	Expiring     Histogram `json:"expiring"`              // the live items
}

// Plus returns the sum of t and other.
func (t Tally) Plus(other Tally) Tally {
	t.Live += other.Live
	t.Expired += other.Expired
	t.OverPolicy += other.OverPolicy
	t.Held += other.Held
	t.HeldExpiring += other.HeldExpiring
	t.Unstamped += other.Unstamped
	t.Bytes += other.Bytes
	t.ExpiredBytes += other.ExpiredBytes
	if expiry.Compare(other.OldestWrite, t.OldestWrite) < 0 { // an unknown time sorts last
		t.OldestWrite = other.OldestWrite
	}
	for i, n := range other.Expiring {
		t.Expiring[i] += n
	}
	return t
}

const day = 24 * time.Hour

var bucketLimits = [...]time.Duration{time.Hour, day, 7 * day, 30 * day, 90 * day, 365 * day}

const (
	laterBucket = len(bucketLimits) + iota
	neverBucket
)

// A Histogram counts items by how soon they expire. It marshals as its buckets.
type Histogram [neverBucket + 1]int64

// A Bucket is one bar of a [Histogram].
type Bucket struct {
	// Within is the time left, at most: "1h", "1d", "7d", "30d", "90d" or "365d",
	// and then "later" and "never". A bucket leaves out those before it.
	Within string `json:"within"`
	Count  int64  `json:"count"`
}

// Add counts an item, live at now, that expires then, or never if that is zero.
func (h *Histogram) Add(expires, now time.Time) {
	i := neverBucket
	if !expires.IsZero() {
		left := expires.Sub(now)
		for i = 0; i < laterBucket && left > bucketLimits[i]; {
			i++
		}
	}
	h[i]++
}

// Buckets returns the counts with their labels, soonest first.
func (h Histogram) Buckets() []Bucket {
	var buckets []Bucket
	for i, limit := range bucketLimits {
		buckets = append(buckets, Bucket{expiry.After(limit).String(), h[i]})
	}
	return append(buckets, Bucket{"later", h[laterBucket]}, Bucket{"never", h[neverBucket]})
}

// MarshalJSON implements [json.Marshaler].
func (h Histogram) MarshalJSON() ([]byte, error) { return json.Marshal(h.Buckets()) }

// UnmarshalJSON implements [json.Unmarshaler].
func (h *Histogram) UnmarshalJSON(data []byte) error {
	var buckets [len(h)]Bucket
	err := json.Unmarshal(data, &buckets)
	for i, b := range buckets {
		h[i] = b.Count
	}
	return err
}
