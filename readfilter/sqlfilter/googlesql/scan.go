package googlesql

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cloudspannerecosystem/memefish"
	"github.com/cloudspannerecosystem/memefish/token"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// Scan is not memefish's lexer, which stops at the first byte that it does not know.
func (dialect) Scan(sql string) syntax.Tokens { return syntax.Scan(sql, special) }

func special(s string) (syntax.Token, int) {
	if r, n := utf8.DecodeRuneInString(s); unicode.IsSpace(r) { // such as U+00A0
		return syntax.Token{Kind: syntax.None}, n
	}
	switch s[0] {
	case '#', '-', '/':
		return comment(s)
	case '@':
		if n := syntax.WordLength(s[1:]); n > 0 {
			return syntax.Token{Kind: syntax.Param, Value: s[1 : 1+n]}, 1 + n
		}
	case '`':
		return quoted(s, 0, syntax.Quoted)
	case '\'', '"', 'r', 'R', 'b', 'B':
		head := s[:min(len(s), 3)]
		rest := strings.TrimLeft(head, "rRbB")
		if strings.IndexAny(rest, `'"`) == 0 {
			return quoted(s, len(head)-len(rest), syntax.String)
		}
	}
	return syntax.Token{}, 0
}

func comment(s string) (syntax.Token, int) {
	switch {
	case s[0] == '#', strings.HasPrefix(s, "--"):
		return syntax.Token{Kind: syntax.None}, syntax.LineLength(s)
	case !strings.HasPrefix(s, "/*"):
		return syntax.Token{}, 0
	}
	if end := strings.Index(s[2:], "*/"); end >= 0 {
		return syntax.Token{Kind: syntax.None}, end + 4
	}
	return syntax.Token{Kind: syntax.String, Opaque: true}, len(s) // the parser will refuse it
}

// quoted scans a literal or identifier whose quote follows a prefix of that length.
func quoted(s string, prefix int, kind syntax.Kind) (syntax.Token, int) {
	quote := s[prefix : prefix+1]
	if kind == syntax.String && len(s) >= prefix+3 && s[prefix+1] == quote[0] && s[prefix+2] == quote[0] {
		quote = s[prefix : prefix+3]
	}
	start := prefix + len(quote)
	for i := start; i < len(s); i++ {
		if s[i] == '\\' {
			i++
		} else if strings.HasPrefix(s[i:], quote) {
			end := i + len(quote)
			t := syntax.Token{Kind: kind, Value: s[start:i], Opaque: strings.ContainsAny(s[:prefix], "bB")}
			if strings.Contains(t.Value, `\`) {
				lexer := memefish.Lexer{File: &token.File{Buffer: s[:end]}}
				t.Opaque = lexer.NextToken() != nil || t.Opaque
				t.Value = lexer.Token.AsString
			}
			return t, end
		}
	}
	return syntax.Token{Kind: kind, Opaque: true}, len(s)
}
