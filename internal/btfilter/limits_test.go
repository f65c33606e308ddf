package btfilter

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestFitsIsExactAtTheLimits(t *testing.T) {
	for name, padded := range map[string]func(string) Filter{
		"family":    FamilyRegex,
		"qualifier": QualifierRegex,
		"value":     ValueRegex,
		"column":    func(s string) Filter { return Column("f", []byte(s[len(s)/2:])) },
		"range":     func(s string) Filter { return Values([]byte(s), []byte("z")) },
	} {
		for n := MaxBytes - 400; n < MaxBytes; n++ {
			f := If(Times(-1, -1), Chain(Interleave(Latest(-1), StripValue), padded(strings.Repeat("x", n))))
			if size := proto.Size(f); Fits(f) != (size <= MaxBytes) {
				t.Fatalf("%s: Fits is %t at %d bytes", name, Fits(f), size)
			}
		}
	}
	f := StripValue
	for depth := 1; depth <= MaxDepth+1; depth++ {
		if Fits(f) != (depth <= MaxDepth) {
			t.Errorf("Fits is %t at depth %d", Fits(f), depth)
		}
		f = If(f, nil)
	}
}
