package syntax

import "strings"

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
	Hint // a PostgreSQL comment that holds a hint
)

// A Token is one word, literal or symbol of a statement.
type Token struct {
	Span
	Kind Kind
	// Value is an identifier or a string without its quotes and escapes, a
	// parameter's key in the request's map, or else the token's text.
	Value string
	// Opaque marks a literal whose Value is not known.
	Opaque bool
}

// Is reports whether t is the given keyword or symbol, in any case.
func (t Token) Is(text string) bool {
	return t.Kind <= Word && len(t.Value) == len(text) && strings.EqualFold(t.Value, text)
}

// IsName reports whether t could be an identifier.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Quoted }

// Opens reports whether t is an opening bracket of any shape.
func (t Token) Opens() bool { return t.Kind == Symbol && strings.Contains("([{", t.Value) }

// Closes reports whether t is a closing bracket of any shape.
func (t Token) Closes() bool { return t.Kind == Symbol && strings.Contains(")]}", t.Value) }
