package postgres

import (
	"strings"
	"unicode/utf8"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// Scan is not PostgreSQL's scanner, which stops at the first error.
func (dialect) Scan(sql string) syntax.Tokens {
	tokens := syntax.Scan(sql, special)
	for i, t := range tokens {
		if t.IsName() && len(t.Value) > maxName {
			tokens[i].Value = t.Value[:maxName]
		}
	}
	return tokens
}

// maxName is how many bytes of a name count. The rest are ignored.
const maxName = 63

func special(s string) (syntax.Token, int) {
	switch c := s[0]; {
	case strings.HasPrefix(s, "--"):
		return syntax.Token{Kind: syntax.None}, syntax.LineLength(s)
	case strings.HasPrefix(s, "/*"):
		return syntax.Token{Kind: syntax.None}, commentLength(s)
	case c == '$':
		return dollar(s)
	case c == '"', c == '\'':
		return quoted(s, 0)
	case c|0x20 == 'e' && strings.HasPrefix(s[1:], "'"):
		return quoted(s, 1)
	case c|0x20 == 'u' && (strings.HasPrefix(s[1:], `&"`) || strings.HasPrefix(s[1:], "&'")):
		return quoted(s, 2)
	case isLetter(c) && syntax.DigitsLength(s) == 0:
		n := syntax.PrefixLength(s, func(c byte) bool { return isLetter(c) || c == '$' })
		return syntax.Token{Kind: syntax.Word, Value: s[:n]}, n
	}
	return syntax.Token{}, 0
}

func isLetter(c byte) bool { return syntax.IsWordByte(c) || c >= utf8.RuneSelf }

// commentLength measures a block comment. They nest.
func commentLength(s string) int {
	depth := 0
	for i := 0; i+1 < len(s); i++ {
		switch s[i : i+2] {
		case "/*":
			depth++
			i++
		case "*/":
			i++
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(s)
}

// dollar scans a parameter, or a string such as $tag$text$tag$.
func dollar(s string) (syntax.Token, int) {
	if n := syntax.DigitsLength(s[1:]); n > 0 {
		return syntax.Token{Kind: syntax.Param, Value: "p" + strings.TrimLeft(s[1:1+n], "0")}, 1 + n
	}
	n := 1 + syntax.PrefixLength(s[1:], isLetter)
	if !strings.HasPrefix(s[n:], "$") {
		return syntax.Token{}, 0
	}
	tag := s[:n+1]
	text, _, closed := strings.Cut(s[len(tag):], tag)
	return syntax.Token{Kind: syntax.String, Value: text, Opaque: !closed}, min(len(text)+2*len(tag), len(s))
}

// quoted scans a string or identifier whose quote follows a prefix: none, E or U&.
func quoted(s string, prefix int) (syntax.Token, int) {
	quote := s[prefix : prefix+1]
	t := syntax.Token{Kind: syntax.String, Opaque: prefix > 0}
	if quote == `"` {
		t.Kind = syntax.Quoted
	}
	for i := prefix + 1; i < len(s); i++ {
		switch {
		case s[i] == '\\' && prefix == 1:
			i++
		case s[i] != quote[0]:
		case strings.HasPrefix(s[i+1:], quote):
			i++
		default:
			if n := continuation(s[i+1:]); n > 0 && t.Kind == syntax.String {
				i += n
				t.Opaque = true
				continue
			}
			t.Value = strings.ReplaceAll(s[prefix+1:i], quote+quote, quote)
			return t, i + 1
		}
	}
	t.Opaque = true
	return t, len(s)
}

// continuation returns how far into s a string goes on, as it does at a quote
// on a later line with only spaces and line comments before it, or else 0.
func continuation(s string) int {
	newline := false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\n', c == '\r':
			newline = true
		case strings.HasPrefix(s[i:], "--"):
			i += syntax.LineLength(s[i:]) - 1
		case c == '\'' && newline:
			return i + 1
		case c > ' ':
			return 0
		}
	}
	return 0
}
