package sqlfilter

// MaxLength is the most bytes that a statement may have. Spanner allows a
// million characters, and a character has up to four bytes.
const MaxLength = 4 << 20

// reserved starts every name that rewriting adds to a statement.
const reserved = "cloudttl_"
