package btfilter

import (
	"fmt"
	"slices"
	"strings"
)

// NoneOf returns a family regex, of at most budget bytes, for the names that
// are not in the list. RE2 has no negation, so the regex spells out a trie of
// the names, at ten bytes a node. Where that is too long it compares only the
// start of a name and its length, so that some other names fail to match too,
// and exact is false. It never matches a listed name.
func NoneOf(names []string, budget int) (pattern string, exact bool) {
	names = slices.Sorted(slices.Values(names))
	longest := 0
	for _, name := range names {
		longest = max(longest, len(name))
	}
	for depth := longest; ; depth-- {
		var b strings.Builder
		writeDepartures(&b, names, 0, depth)
		if b.Len()+2 <= budget || depth == 0 {
			return b.String() + ".*", depth == longest
		}
	}
}

// writeDepartures writes the ways in which a name can leave the trie below a
// node. The names are sorted and share their first i bytes. It uses no "(?:",
// because a family regex may not contain a colon.
func writeDepartures(b *strings.Builder, names []string, i, depth int) {
	terminal := len(names[0]) == i
	switch {
	case terminal && len(names) == 1:
		b.WriteString(".")
		return
	case i == depth:
		writeOtherLengths(b, names, i)
		return
	case terminal:
		names = names[1:]
	}
	var groups [][]string
	for len(names) > 0 {
		n := 1
		for n < len(names) && names[n][i] == names[0][i] {
			n++
		}
		groups, names = append(groups, names[:n]), names[n:]
	}
	b.WriteString("([^") // "-" sorts first of all legal bytes, where it is no range
	for _, g := range groups {
		b.WriteByte(g[0][i])
	}
	b.WriteString("]")
	if !terminal {
		b.WriteString("|$")
	}
	for _, g := range groups {
		b.WriteString("|" + Quote(g[0][i:i+1]))
		writeDepartures(b, g, i+1, depth)
	}
	b.WriteString(")")
}

func writeOtherLengths(b *strings.Builder, names []string, i int) {
	shortest, longest := len(names[0]), 0
	for _, name := range names {
		shortest, longest = min(shortest, len(name)), max(longest, len(name))
	}
	fmt.Fprintf(b, "(.{%d}", longest-i+1)
	if shortest > i {
		fmt.Fprintf(b, "|.{0,%d}$", shortest-i-1)
	}
	b.WriteString(")")
}
