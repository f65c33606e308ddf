package sqlfilter

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// An edit replaces a span, which may be empty, with text.
type edit struct {
	syntax.Span
	text string
}

// edits are changes to one statement. They do not overlap.
type edits []edit

func (es *edits) replace(s syntax.Span, text string) { *es = append(*es, edit{s, text}) }

// insert adds text at an offset, after any that was added there before.
func (es *edits) insert(at int, text string) { es.replace(syntax.Span{Start: at, End: at}, text) }

// apply returns a span of sql with the edits, which all lie within it.
func (es edits) apply(sql string, within syntax.Span) string {
	if len(es) == 0 {
		return within.Of(sql)
	}
	slices.SortStableFunc(es, func(a, b edit) int { return cmp.Or(a.Start-b.Start, a.End-b.End) })
	size := within.End - within.Start
	for _, e := range es {
		size += len(e.text) + 2
	}
	var b strings.Builder
	b.Grow(size)
	write := func(s string) {
		if s != "" && b.Len() > 0 && joins(b.String()[b.Len()-1]) && joins(s[0]) {
			b.WriteByte(' ')
		}
		b.WriteString(s)
	}
	done := within.Start
	for _, e := range es {
		write(sql[done:e.Start])
		write(e.text)
		done = e.End
	}
	write(sql[done:within.End])
	return b.String()
}

// joins reports whether c could make one token with a neighbour of the same kind.
func joins(c byte) bool {
	return syntax.IsWordByte(c) || c >= utf8.RuneSelf || strings.IndexByte("\"'`$@", c) >= 0
}
