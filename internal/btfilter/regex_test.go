package btfilter

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// words returns every string over an alphabet, up to a length.
func words(alphabet string, length int) []string {
	all := []string{""}
	for i := 0; len(all[i]) < length; i++ {
		for _, c := range []byte(alphabet) {
			all = append(all, all[i]+string([]byte{c}))
		}
	}
	return all
}

func matcher(t *testing.T, pattern string) func(string) bool {
	t.Helper()
	re, err := compile(pattern)
	if err != nil {
		t.Fatalf("%q: %v", pattern, err)
	}
	return re.MatchString
}

func TestNoneOf(t *testing.T) {
	r, all := rand.New(rand.NewPCG(1, 2)), words("a-._", 5)[1:]
	for range 200 {
		var names []string
		for range 1 + r.IntN(6) {
			names = append(names, all[r.IntN(1<<(2+r.IntN(9)))])
		}
		names = slices.Compact(slices.Sorted(slices.Values(names)))
		budget := 20 + r.IntN(200)
		pattern, exact := NoneOf(names, budget)
		if len(pattern) > budget || strings.Contains(pattern, ":") {
			t.Fatalf("%q in %d bytes: %s", names, budget, pattern)
		}
		matches := matcher(t, pattern)
		for _, name := range all {
			if listed := slices.Contains(names, name); matches(name) == listed && (listed || exact) {
				t.Fatalf("%q gives %s, which is wrong about %q", names, pattern, name)
			}
		}
	}
}

func TestNotPrefixed(t *testing.T) {
	matches := matcher(t, NotPrefixed("\xff\xffa"))
	for _, s := range words("a\xff\n", 5) {
		if matches(s) == strings.HasPrefix(s, "\xff\xffa") {
			t.Errorf("wrong about %q", s)
		}
	}
}

// Whatever a pattern matches must be among its literals, and match after the prefix.
func TestPrefixedAndLiteralsCover(t *testing.T) {
	for _, pattern := range []string{
		"", "a", "^a$", "^a|^b", "^*a", "(^a)+", `\Aa\z`, `\ba`, `\Bb?`, "(?i)A", "(?m)^a", "a|", "[ab]{2}", "[^a]b?",
		"\xff", "\\\xff", `\xffa`, `^\xff|^b`, `\Qa`, `\C*`, "(?s).*", "a.",
	} {
		matches, prefixed := matcher(t, pattern), matcher(t, Prefixed("\xffp", pattern))
		names, finite := literals(pattern)
		found := false
		for _, s := range words("ab\xff\n", 3) {
			if found = found || matches(s); matches(s) && (!prefixed("\xffp"+s) || finite && !slices.Contains(names, s)) {
				t.Errorf("%q matches %q, but %q or %q does not", pattern, s, Prefixed("\xffp", pattern), names)
			}
		}
		if !found {
			t.Errorf("%q matches nothing", pattern)
		}
	}
}
