package spannerschema

import (
	"slices"

	"cloud.google.com/go/spanner/apiv1/spannerpb"

	"github.com/cloudttl/cloudttl/expiry"
)

// A Table is a base table.
type Table struct {
	// Name is as mutations spell it: "Orders", or "sales.Orders" in a named schema.
	Name       string
	Synonyms   []string
	Columns    []*Column // in the table's order
	Key        []KeyPart
	Policy     *Policy  // nil without a row deletion policy
	Indexes    []*Index // secondary ones, those that back foreign keys included
	References []*Link  // to its interleaving parent first, then its foreign keys
	// Unseen marks a stand-in for a parent that the role cannot see. Only the end
	// of a [Link] can be one.
	Unseen bool

	// ConfigName is the name under which [Schema.Configure] was given the table,
	// and empty where it was not. Customer and Sidecar may be nil.
	ConfigName        string
	Customer, Sidecar *Column
	NoReclaim         bool

	// The rest is derived.

	ReferencedBy []*Link
	// Expires is set where a deletion policy, the table's own or one that
	// cascades to it, removes rows, or where that cannot be ruled out.
	Expires bool
	// Owners are the References that cascade from a table that Expires. Where Err
	// is nil they form no cycle.
	Owners []*Link
	// Err is the refusal for a table whose rows cannot be judged, as in a cascade
	// cycle or below a parent that the role cannot see. It implies Expires.
	Err error

	columns names[*Column]
	refused bool // Err is its own: a policy that cannot be read, or a mismatch
}

// Column returns the named column, or nil.
func (t *Table) Column(name string) *Column { return t.columns.find(name) }

// IsKey reports whether c is part of the primary key.
func (t *Table) IsKey(c *Column) bool { return hasPart(t.Key, c) }

// Index returns the named index of t, or nil. The name may omit its schema.
func (t *Table) Index(name string) *Index {
	for _, ix := range t.Indexes {
		if _, bare := SplitName(ix.Name); sameName(name, ix.Name) || sameName(name, bare) {
			return ix
		}
	}
	return nil
}

// A Column is a column of a table.
type Column struct {
	Name string
	// Type is as the dialect's DDL spells it, such as "STRING(MAX)" or "bigint".
	Type string
	// Code is the type on the wire. It is unspecified for a type that has none.
	Code            spannerpb.TypeCode
	Wire            *spannerpb.Type // the type with which to bind a value; nil where not known
	NotNull         bool
	Default         string // the expression; empty without one
	Generated       string // the expression; empty without one
	Identity        bool   // filled from a sequence where a write omits it
	Hidden          bool   // left out of SELECT *
	CommitTimestamp bool   // accepts the commit timestamp, and refuses future times
	// Unseen marks a stand-in for a column that a key, index, link or policy names
	// and the role cannot see. It is not among its table's Columns.
	Unseen bool
}

// A KeyPart is one column of a primary or index key.
type KeyPart struct {
	*Column
	Desc         bool
	NullsLast    bool // in the key's own order
	NullFiltered bool // the index omits rows with a NULL here
}

// KeyColumns returns the columns of a key.
func KeyColumns(key []KeyPart) []*Column {
	columns := make([]*Column, len(key))
	for i, p := range key {
		columns[i] = p.Column
	}
	return columns
}

// ColumnNames returns the names of columns.
func ColumnNames(columns []*Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

func hasPart(key []KeyPart, c *Column) bool {
	return slices.ContainsFunc(key, func(p KeyPart) bool { return p.Column == c })
}

// A Policy is a row deletion policy.
type Policy struct {
	Column *Column
	Shift  expiry.Shift // the interval, in whole days
	// Pending marks a policy that [Schema.Configure] assumed for a table that has
	// none yet. Spanner deletes nothing by it.
	Pending bool
}

// An Index is a secondary index.
type Index struct {
	Name         string // qualified as [Table.Name] is
	Table        *Table // derived
	Key          []KeyPart
	Stored       []*Column
	Unique       bool
	NullFiltered bool   // omits rows with a NULL in Key
	Filter       string // the predicate of a partial index; empty where none is reported
	Managed      bool   // Spanner made it to back a foreign key
	Special      bool   // a search or vector index, which key reads cannot use
	Backfilling  bool   // not yet readable, though Unique is already enforced
}

// Covers reports whether a read through the index can return c.
func (ix *Index) Covers(c *Column) bool {
	return hasPart(ix.Key, c) || slices.Contains(ix.Stored, c) || ix.Table.IsKey(c)
}

// A Link ties the rows of a child table to those of a parent, by interleaving or
// by a foreign key. A child row with a NULL in the Columns of a foreign key has
// no parent; interleaving matches NULL with NULL.
type Link struct {
	Name          string // the foreign key's; empty for interleaving
	Child         *Table // derived
	Parent        *Table
	Columns       []*Column // of Child; may be empty where Parent is Unseen
	ParentColumns []*Column // pairwise with Columns
	Interleaved   bool
	// Enforced is set where a child row needs its parent. It is not for INTERLEAVE
	// IN without PARENT, nor for an informational foreign key.
	Enforced bool
	Cascade  bool // deleting the parent deletes the child
}
