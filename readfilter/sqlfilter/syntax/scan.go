package syntax

import "strings"

// Scan splits sql into tokens. It finds spaces, numbers, words and symbols, which
// the dialects share. Before each it asks special, which is given the rest of the
// text, for the length of a comment, literal or other token of the dialect's own.
// A length of 0 means that there is none, and the kind [None] marks a comment.
func Scan(sql string, special func(rest string) (Token, int)) Tokens {
	tokens := make(Tokens, 0, min(len(sql)/4, 1024))
	for i := 0; i < len(sql); {
		if c := sql[i]; c == ' ' || '\t' <= c && c <= '\r' {
			i++
			continue
		}
		rest := sql[i:]
		t, n := special(rest)
		if n == 0 {
			switch c := rest[0]; {
			case isDigit(c):
				t.Kind, n = Number, numberLength(rest)
			case IsWordByte(c):
				t.Kind, n = Word, WordLength(rest)
			default:
				t.Kind, n = Symbol, 1
			}
			t.Value = rest[:n]
		}
		if t.Kind != None {
			t.Span = Span{i, i + n}
			tokens = append(tokens, t)
		}
		i += n
	}
	return tokens
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// IsWordByte reports whether c can be part of an unquoted identifier in both dialects.
func IsWordByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '_'
}

// WordLength returns how many of the first bytes of s are those of a word.
func WordLength(s string) int { return PrefixLength(s, IsWordByte) }

// DigitsLength returns how many of the first bytes of s are digits.
func DigitsLength(s string) int { return PrefixLength(s, isDigit) }

// numberLength takes in a decimal point, so that the word after "1." is no field.
func numberLength(s string) int {
	n := DigitsLength(s)
	if strings.HasPrefix(s[n:], ".") {
		n += 1 + DigitsLength(s[n+1:])
	}
	return n
}

// PrefixLength returns how many of the first bytes of s are in a class.
func PrefixLength(s string, in func(byte) bool) int {
	n := 0
	for n < len(s) && in(s[n]) {
		n++
	}
	return n
}

// LineLength returns the length of the first line of s.
func LineLength(s string) int {
	return PrefixLength(s, func(c byte) bool { return c != '\n' && c != '\r' })
}
