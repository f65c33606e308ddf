package sqlfilter

import "github.com/cloudttl/cloudttl/expiry"

// A Schema describes a database. List every table and view, also those that do
// not expire. Names are unquoted and spelled as the database spells them. One in
// a named schema reads "sales.Orders"; one in the default schema has no prefix.
type Schema struct {
	Tables []Table
	Views  []View
	Graphs []Graph
}

// A Table is a base table.
type Table struct {
	Name     string
	Synonyms []string
	Columns  []Column
	Key      []string // the primary key's columns, in order
	Uniques  []Unique
	Parents  []Parent

	// Expiry is the deletion policy's column. It is empty where there is no policy.
	Expiry string
	Shift  expiry.Shift

	// Stamped is set where writes choose the expiry. Customer and Sidecar then
	// name the columns, if any, that hold the row's customer and its write time.
	Stamped           bool
	Customer, Sidecar string
	// NoReclaim lets writes to the table meet expired rows.
	NoReclaim bool

	// Err, if it is set, refuses every statement that reaches the table's rows.
	Err error
}

// A Column is a column of a [Table].
type Column struct {
	Name      string
	Type      string // as INFORMATION_SCHEMA.COLUMNS.SPANNER_TYPE spells it
	NotNull   bool
	Hidden    bool   // left out of SELECT *
	Identity  bool   // filled from a sequence of its own
	Default   string // the default's expression, if any
	Generated string // the generation expression, if any
}

// A Unique is a unique index.
type Unique struct {
	Name         string
	Columns      []string
	NullFiltered bool // rows with a NULL in Columns are not indexed
}

// A Parent is a row that must exist for a table's row to exist: its parent by
// INTERLEAVE IN PARENT, or the target of an enforced foreign key.
type Parent struct {
	Table       string
	Columns     []string // of the child
	References  []string // of the parent, in the same order
	Cascade     bool     // ON DELETE CASCADE: the child expires with the parent
	Interleaved bool     // NULL then matches NULL, unlike in a foreign key
}

// A View is a view. One whose SQL is empty, because the role cannot see it, is
// never assumed to be free of expired rows: statements that name it are refused.
type View struct {
	Name string
	SQL  string // the defining query
}

// A Graph is a property graph. With no Tables it is taken to cover every table.
type Graph struct {
	Name   string
	Tables []string // the tables and views of its nodes and edges
}
