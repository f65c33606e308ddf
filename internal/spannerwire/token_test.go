package spannerwire

import (
	"bytes"
	"reflect"
	"testing"
	"time"
)

// FuzzParse checks that a token is either ours, exactly as we would spell it, or left whole.
func FuzzParse(f *testing.F) {
	now := time.Date(2030, time.March, 1, 12, 0, 0, 5, time.UTC)
	for _, token := range [][]byte{
		Transaction{ID: []byte("id"), Mode: Postponed, Now: now}.Token(),
		Resume{Server: []byte("server"), Now: now, Schema: 3, Cursor: Cursor{2, live, "2030-03-01T"}}.Token(),
	} {
		for n := range len(token) + 1 {
			f.Add(token[:n])
		}
	}
	f.Fuzz(func(t *testing.T, token []byte) {
		if tx, ok := ParseTransaction(token); ok && !bytes.Equal(tx.Token(), token) || !ok && !bytes.Equal(tx.ID, token) {
			t.Errorf("%q parses as %+v, %v", token, tx, ok)
		}
		r, ok := ParseResume(token)
		if !ok {
			return
		}
		if !bytes.Equal(r.Token(), token) {
			t.Errorf("%q parses as %+v", token, r)
		}
		// No cursor may crash the sieve that it is given to.
		for place := -1; place < 3; place++ {
			s := NewSieve(3, place, r.Now)
			s.Cursor = r.Cursor
			_ = s.Sift(message("2030-03-01T12:00:00Z", "a", "b", "", "c", "d"))
		}
	})
}

// FuzzRoundTrip checks that a token holds any ID, even one that looks like ours, and any instant.
func FuzzRoundTrip(f *testing.F) {
	f.Add([]byte("id"), int64(1900000000), uint32(999999999), uint8(1), uint32(7), "2030-")
	f.Add([]byte(transactionPrefix+resumePrefix), int64(-62135596800), uint32(0), uint8(3), uint32(0), "")
	f.Fuzz(func(t *testing.T, id []byte, seconds int64, nanos uint32, kind uint8, n uint32, stamp string) {
		id, now := append([]byte{}, id...), time.Unix(seconds, int64(nanos%1e9)).UTC()
		tx := Transaction{ID: id, Mode: Mode(kind) % (Postponed + 1), Now: now}
		if got, ok := ParseTransaction(tx.Token()); !ok || !reflect.DeepEqual(got, tx) {
			t.Errorf("got %+v, %v; want %+v", got, ok, tx)
		}
		r := Resume{Server: id, Now: now, Schema: ^n, Cursor: Cursor{n, rowState(kind) % (dead + 1), stamp[:min(len(stamp), maxStamp)]}}
		if got, ok := ParseResume(r.Token()); !ok || !reflect.DeepEqual(got, r) {
			t.Errorf("got %+v, %v; want %+v", got, ok, r)
		}
	})
}
