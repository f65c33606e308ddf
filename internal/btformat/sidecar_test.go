package btformat

import (
	"bytes"
	"testing"
)

func FuzzSidecar(f *testing.F) {
	f.Add(AppendSidecar(nil, 1_898_596_800_000_000, true))
	f.Add(make([]byte, SidecarSize))
	f.Add(bytes.Repeat([]byte{0xff}, SidecarSize))
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x00\x02"))
	f.Add([]byte("short"))
	f.Fuzz(func(t *testing.T, value []byte) {
		written, byCaller, ok := ParseSidecar(value)
		if !ok {
			return
		}
		if again := AppendSidecar(nil, written, byCaller); written < 0 || !bytes.Equal(again, value) {
			t.Errorf("%x reads as %d, %v, which is %x", value, written, byCaller, again)
		}
		if from, to := WriteTimeBounds(written, written+1); bytes.Compare(value, from) < 0 || bytes.Compare(value, to) >= 0 {
			t.Errorf("%x is outside [%x, %x)", value, from, to)
		}
	})
}
