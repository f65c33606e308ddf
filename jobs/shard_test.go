package jobs_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"unicode"

	"github.com/cloudttl/cloudttl/jobs"
)

func TestShardsOwnEachKeyOnce(t *testing.T) {
	for _, bounds := range [][]jobs.Key{nil, {"user#1000#meta", "user#2000#meta", "user#3000#meta"}} {
		var sizes [4]int
		for k := range 4000 {
			key, owners := fmt.Sprintf("user#%04d#meta", k), 0
			for i := range sizes {
				if (jobs.Shard{Index: i, Count: 4, Bounds: bounds}).Owns(key) {
					owners++
					sizes[i]++
				}
			}
			if owners != 1 {
				t.Fatalf("bounds %v: %s has %d owners", bounds, key, owners)
			}
		}
		for _, size := range sizes {
			if size < 900 || size > 1100 {
				t.Errorf("bounds %v: uneven shards %v", bounds, sizes)
			}
		}
	}
	// SHA-256 of "abc" begins ba7816bf8f01cfea.
	if !(jobs.Shard{Index: 0xcfea, Count: 1 << 16}).Owns("abc") {
		t.Error("the hash has changed")
	}
}

func TestBadOptions(t *testing.T) {
	for _, text := range []string{"", "1", "1/1", "-1/2", "0/0", "a/2", "0/2/3"} {
		if _, err := jobs.ParseShard(text); !errors.Is(err, jobs.ErrInvalid) {
			t.Errorf("ParseShard(%q) = %v", text, err)
		}
	}
	if s, err := jobs.ParseShard("3/4"); err != nil || s.String() != "3/4" {
		t.Errorf("ParseShard = %v, %v", s, err)
	}
	for _, o := range []jobs.Options{
		{Workers: -1},
		{Rate: -1},
		{Rate: math.NaN()},
		{Shard: jobs.Shard{Index: 1}},
		{Shard: jobs.Shard{Count: 3, Bounds: []jobs.Key{"a"}}},
		{Shard: jobs.Shard{Count: 3, Bounds: []jobs.Key{"b", "a"}}},
		{Shard: jobs.Shard{Count: 2, Bounds: []jobs.Key{""}}},
	} {
		if err := o.Validate(); !errors.Is(err, jobs.ErrInvalid) {
			t.Errorf("%+v: Validate = %v", o, err)
		}
	}
}

func FuzzKey(f *testing.F) {
	for _, seed := range []string{"", "acme#1", "\xff\x00", `a\"b"\`, "\x1b[2J\n", "é\u202e"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		key := jobs.Key(raw)
		if strings.ContainsFunc(key.String(), func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("%q prints as %q", raw, key.String())
		}
		var back jobs.Key
		data, err := json.Marshal(key)
		if err := errors.Join(err, json.Unmarshal(data, &back)); err != nil || back != key {
			t.Errorf("%q comes back as %q, %v", raw, string(back), err)
		}
	})
}
