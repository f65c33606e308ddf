package syntax

import (
	"slices"
	"strings"
)

// A Kind is a class of tokens.
type Kind uint8

// The kinds of token.
const (
	Symbol Kind = iota // one byte of punctuation
	Word               // a keyword or an unquoted identifier
	Quoted             // a quoted identifier
	Number
	String // a string or bytes literal
	Param
	None // past the end
)

// A Token is one word, literal or symbol of a statement.
type Token struct {
	Span
	Kind Kind
	// Value is an identifier or a string without its quotes and escapes, a
	// parameter's key in the request's map, or else the token's text.
	Value string
	// Opaque marks a literal or identifier whose Value is not known.
	Opaque bool
}

// Is reports whether t is the given keyword or symbol, in any case.
func (t Token) Is(text string) bool {
	return t.Kind <= Word && len(t.Value) == len(text) && strings.EqualFold(t.Value, text)
}

// IsName reports whether t could be an identifier.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Quoted }

// IsOneOf reports whether t is one of the symbols.
func (t Token) IsOneOf(symbols string) bool {
	return t.Kind == Symbol && strings.Contains(symbols, t.Value)
}

// Opens reports whether t is an opening bracket of any shape.
func (t Token) Opens() bool { return t.IsOneOf("([{") }

// Closes reports whether t is a closing bracket of any shape.
func (t Token) Closes() bool { return t.IsOneOf(")]}") }

// Tokens are a statement's tokens, in order.
type Tokens []Token

// At returns the ith token. Past either end it returns one that is nothing.
func (ts Tokens) At(i int) Token {
	if i < 0 || i >= len(ts) {
		return Token{Kind: None}
	}
	return ts[i]
}

// Index returns the index of the first token that starts at or after a byte offset.
func (ts Tokens) Index(offset int) int {
	i, _ := slices.BinarySearchFunc(ts, offset, func(t Token, offset int) int { return t.Start - offset })
	return i
}

// In returns the tokens of a span.
func (ts Tokens) In(s Span) Tokens { return ts[ts.Index(s.Start):ts.Index(s.End)] }

// Keyword reports whether the ith token is one of the keywords, and not a field
// or an alias that is spelled like one.
func (ts Tokens) Keyword(i int, keywords ...string) bool {
	t := ts.At(i)
	if t.Kind != Word || !slices.ContainsFunc(keywords, t.Is) {
		return false
	}
	return !ts.precedesLabel(i-1) || ts.At(i-1).Is("AS") && ts.precedesLabel(i-2)
}

func (ts Tokens) precedesLabel(i int) bool { return ts.At(i).Is(".") || ts.At(i).Is("AS") }

// Partners returns, for each bracket, the index of the one that matches it. For
// any other token, and for a bracket with no match, it holds the token's own.
func (ts Tokens) Partners() []int {
	partners := make([]int, len(ts))
	var open []int
	for i, t := range ts {
		partners[i] = i
		if t.Opens() {
			open = append(open, i)
		} else if last := len(open) - 1; t.Closes() && last >= 0 {
			partners[i], partners[open[last]] = open[last], i
			open = open[:last]
		}
	}
	return partners
}
