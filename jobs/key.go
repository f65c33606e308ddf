package jobs

import (
	"fmt"
	"strconv"
	"strings"
)

// A Key is bytes from the database: a row key, a qualifier, a customer or a
// value. It prints and marshals with Go's escapes, so it is safe on a terminal
// and survives JSON. Convert it to a string for the bytes themselves.
type Key string

// String returns k as the inside of a Go string literal, with bare quotes.
func (k Key) String() string {
	quoted := strconv.Quote(string(k))
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// MarshalText returns the form that [Key.String] does.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads the form that [Key.String] returns.
func (k *Key) UnmarshalText(text []byte) error {
	s, err := strconv.Unquote(`"` + strings.ReplaceAll(string(text), `"`, `\"`) + `"`)
	if err != nil {
		return fmt.Errorf(`%w: bad escape in key %q; write a backslash as \\ and a byte as \xff`, ErrInvalid, text)
	}
	*k = Key(s)
	return nil
}
