package jobs

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// MaxShards is the most shards that ShardBounds cuts a table into.
const MaxShards = 100_000

// A Shard is one of Count shares of a table's rows. Which shard owns a row
// depends on the row's key alone, so shards cover each key once however the
// table splits or changes between their starts. The zero value owns everything.
type Shard struct {
	Index int `json:"index"` // from 0
	Count int `json:"count"`
	// Bounds, from ShardBounds, are the Count-1 ascending keys at which one shard
	// ends and the next begins. Give every shard the same ones, and each reads
	// only its own range. Without them rows are dealt by a hash of the key, and
	// every shard reads every key to find its own.
	Bounds []Key `json:"bounds,omitempty"`
}

// ParseShard parses "i/n", where i counts from 0.
func ParseShard(s string) (Shard, error) {
	i, n, _ := strings.Cut(s, "/")
	index, indexErr := strconv.Atoi(i)
	count, countErr := strconv.Atoi(n)
	if indexErr != nil || countErr != nil || count < 1 {
		return Shard{}, fmt.Errorf("%w: shard is %q; want i/n, such as 0/4", ErrInvalid, s)
	}
	shard := Shard{Index: index, Count: count}
	return shard, shard.validate()
}

// String returns "i/n".
func (s Shard) String() string { return fmt.Sprintf("%d/%d", s.Index, max(s.Count, 1)) }

func (s Shard) validate() error {
	switch {
	case s.Count < 0 || s.Index < 0 || s.Index >= max(s.Count, 1):
		return fmt.Errorf("%w: shard is %d/%d; shards of n count from 0 to n-1", ErrInvalid, s.Index, s.Count)
	case len(s.Bounds) > 0 && len(s.Bounds) != s.Count-1:
		return fmt.Errorf("%w: %d bounds for %d shards; want one fewer than there are shards", ErrInvalid, len(s.Bounds), s.Count)
	case !slices.IsSorted(s.Bounds) || slices.Contains(s.Bounds, ""):
		return fmt.Errorf("%w: the shards' bounds must be row keys in ascending order", ErrInvalid)
	}
	return nil
}

// Owns reports whether the row with the given key belongs to s.
func (s Shard) Owns(key string) bool {
	switch {
	case s.Count <= 1:
		return true
	case len(s.Bounds) > 0:
		start, end := s.Range()
		return Key(key) >= start && (end == "" || Key(key) < end)
	}
	// Shards may run different builds, so this hash must never change.
	sum := sha256.Sum256([]byte(key))
	return binary.BigEndian.Uint64(sum[:])%uint64(s.Count) == uint64(s.Index)
}

// Range returns the half-open range that holds all of s's keys. An empty end is
// the end of the table.
func (s Shard) Range() (start, end Key) {
	if len(s.Bounds) > 0 && s.Index > 0 {
		start = s.Bounds[s.Index-1]
	}
	if s.Index < len(s.Bounds) {
		end = s.Bounds[s.Index]
	}
	return start, end
}
