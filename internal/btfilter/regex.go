package btfilter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"rsc.io/binaryregexp"
	"rsc.io/binaryregexp/syntax"
)

// Quote returns a regex that matches exactly the bytes of s.
func Quote(s string) string { return escapeHighBytes(binaryregexp.QuoteMeta(s)) }

// OneOf returns a regex that matches exactly the given strings.
func OneOf(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = Quote(name)
	}
	return strings.Join(quoted, "|")
}

// escapeHighBytes makes a Latin-1 pattern ASCII. Bigtable reads patterns byte
// by byte, while Go's parser would read them as UTF-8.
func escapeHighBytes(pattern string) string {
	if !strings.ContainsFunc(pattern, func(r rune) bool { return r >= 0x80 }) {
		return pattern
	}
	var b strings.Builder
	b.Grow(2 * len(pattern))
	escaped := false
	for _, c := range []byte(pattern) {
		if c < 0x80 {
			b.WriteByte(c)
		} else {
			if !escaped { // RE2's own QuoteMeta may put a backslash before such a byte
				b.WriteByte('\\')
			}
			b.WriteString("x" + strconv.FormatUint(uint64(c), 16))
		}
		escaped = c == '\\' && !escaped
	}
	return b.String()
}

func parse(pattern string) (*syntax.Regexp, error) {
	return syntax.Parse(escapeHighBytes(pattern), syntax.Perl)
}

// compile returns a matcher of whole strings, as Bigtable applies patterns.
func compile(pattern string) (*binaryregexp.Regexp, error) {
	re, err := parse(pattern) // first alone, so that no pattern can close the group below
	if err != nil {
		return nil, err
	}
	return binaryregexp.Compile(`\A(?:` + re.String() + `)\z`)
}

// Prefixed returns a regex that matches prefix+s for each s that pattern
// matches, and perhaps for others.
func Prefixed(prefix, pattern string) string {
	if strings.HasPrefix(pattern, "^") && !strings.ContainsAny(pattern[1:min(2, len(pattern))], "*+?{") {
		pattern = pattern[1:]
	}
	if strings.ContainsAny(pattern, `^\`) {
		// An unended \Q would swallow the closing bracket.
		if re, err := parse(pattern); err != nil || looksBehind(re) || strings.Contains(pattern, `\Q`) {
			names, ok := literals(pattern)
			if pattern = OneOf(names); !ok {
				pattern = "(?s).*"
			}
		}
	}
	return Quote(prefix) + "(" + pattern + ")"
}

// looksBehind reports whether re has an assertion that a prefix could make false.
func looksBehind(re *syntax.Regexp) bool {
	return slices.Contains([]syntax.Op{syntax.OpBeginLine, syntax.OpBeginText, syntax.OpWordBoundary, syntax.OpNoWordBoundary}, re.Op) ||
		slices.ContainsFunc(re.Sub, looksBehind)
}

// NotPrefixed returns a regex that matches what does not start with prefix.
func NotPrefixed(prefix string) string {
	var b strings.Builder
	b.WriteString("(?s)")
	for i, c := range []byte(prefix) {
		fmt.Fprintf(&b, `(|[^\x%02x].*`, c)
		if i < len(prefix)-1 {
			fmt.Fprintf(&b, `|\x%02x`, c)
		}
	}
	return b.String() + strings.Repeat(")", len(prefix))
}

const maxLiterals = 1024

// literals returns every string that pattern can match, and perhaps a few that
// it cannot. It returns false if there are many.
func literals(pattern string) ([]string, bool) {
	re, err := parse(pattern)
	if err != nil {
		return nil, false
	}
	return expand(re)
}

func expand(re *syntax.Regexp) ([]string, bool) {
	switch re.Op {
	case syntax.OpEmptyMatch, syntax.OpBeginLine, syntax.OpEndLine, syntax.OpBeginText, syntax.OpEndText:
		return []string{""}, true
	case syntax.OpLiteral:
		b := make([]byte, len(re.Rune))
		for i, r := range re.Rune {
			b[i] = byte(r)
		}
		return []string{string(b)}, re.Flags&syntax.FoldCase == 0
	case syntax.OpCharClass:
		var all []string
		for bounds := range slices.Chunk(re.Rune, 2) {
			for r := bounds[0]; r <= min(bounds[1], 0xff); r++ {
				all = append(all, string([]byte{byte(r)}))
			}
		}
		return all, true
	case syntax.OpCapture, syntax.OpConcat:
		return expandAll(re.Sub, []string{""}, product)
	case syntax.OpQuest:
		return expandAll(re.Sub, []string{""}, union)
	case syntax.OpAlternate:
		return expandAll(re.Sub, nil, union)
	default:
		return nil, false
	}
}

func expandAll(subs []*syntax.Regexp, all []string, combine func(a, b []string) []string) ([]string, bool) {
	for _, sub := range subs {
		some, ok := expand(sub)
		if !ok {
			return nil, false
		}
		if all = combine(all, some); len(all) > maxLiterals {
			return nil, false
		}
	}
	return all, true
}

func union(a, b []string) []string { return append(a, b...) }

func product(heads, tails []string) []string {
	var all []string
	for _, head := range heads {
		for _, tail := range tails {
			all = append(all, head+tail)
		}
		if len(all) > maxLiterals {
			break
		}
	}
	return all
}
