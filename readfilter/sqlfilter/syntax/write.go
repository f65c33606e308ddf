package syntax

// A Verb is what a DML statement does.
type Verb uint8

// The verbs.
const (
	Insert         Verb = iota + 1
	InsertOrIgnore      // also ON CONFLICT DO NOTHING
	InsertOrUpdate
	InsertOnConflict // ON CONFLICT DO UPDATE
	Update
	Delete
)

// A Write is the outline of a DML statement.
type Write struct {
	Verb  Verb
	Table *Table

	// Columns are an insert's, unquoted. ColumnsEnd is the end of the last one or,
	// where the statement lists none, the place for a list.
	Columns    []string
	ColumnsEnd int
	// Rows are an insert's VALUES. Where it has a Query in their place, Rows holds
	// the query's select list, if that is one plain list with no star.
	Rows  [][]Span
	Query Span
	// CTEs are those with which Query starts, and QueryBody is the rest of it.
	CTEs      []*CTE
	QueryBody Span

	// ConflictColumns or ConflictIndex is the target of ON CONFLICT, if any.
	ConflictColumns []string
	ConflictIndex   string
	// Set holds the assignments of UPDATE, or of ON CONFLICT DO UPDATE.
	Set []Assignment
	// Where is the condition of UPDATE or DELETE. It may be empty.
	Where Span
}

// An Assignment is one item of SET.
type Assignment struct {
	// Path is the column, perhaps after the table's alias and before a field. It
	// is empty for DML on an array.
	Path  []string
	Value Span
}
