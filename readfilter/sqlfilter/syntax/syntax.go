// Package syntax is what a dialect's parser reports to package sqlfilter: where
// a statement reads and writes tables, as positions in the caller's own text.
// Only a dialect needs to import it.
package syntax

// A Span is the bytes of a statement from Start up to End.
type Span struct{ Start, End int }

// Of returns the span's text.
func (s Span) Of(sql string) string { return sql[s.Start:s.End] }

// IsEmpty reports whether the span holds no text.
func (s Span) IsEmpty() bool { return s.Start == s.End }

// A Statement is a parsed query or DML statement.
type Statement struct {
	// Scopes holds every clause that names tables, however deeply it is nested.
	Scopes []*Scope
	CTEs   []*CTE
	// Graphs are the graphs that the statement queries.
	Graphs []string
	// Schemas holds, by the name of a table or view, the prefix of each column that
	// is named with its schema, such as "sales." in sales.orders.id.
	Schemas map[string][]Span
	// Write is nil for a query.
	Write *Write
}

// A Scope is a FROM clause, or the target of an UPDATE or DELETE.
type Scope struct {
	Sources []Source
	// Where is the condition on the sources' rows. Where there is none, it is the
	// empty span at which Keyword would start one. With no Keyword, none can be added.
	Where   Span
	Keyword string
}

// A Source is a [*Table] or a [*Join]. It is nil for any other source of rows,
// such as a subquery, which has a [Scope] of its own.
type Source interface{ source() }

func (*Table) source() {}
func (*Join) source()  {}

// A Table is a reference to a table, view, synonym or CTE.
type Table struct {
	Name string // unquoted, with its schema unless that is the default one
	CTE  *CTE   // what Name refers to, if that is a CTE

	Span  Span // all that names the table
	Path  Span // the name alone
	Hints Span // empty where there are none
	// Qualifier is the text that qualifies the table's columns, and Alias the
	// alias that keeps those references working once the name is replaced. Alias
	// is empty where the reference has its own, or takes none.
	Qualifier, Alias string
	// Isolated is set where a condition outside the reference would come too
	// late or could not name its columns: a fixed-size sample, renamed columns.
	Isolated bool
	// Irreplaceable is set where the grammar allows no subquery in place of the name.
	Irreplaceable bool
	// Correlated is set where Name may be the path of an array in another source.
	Correlated bool
}

// A JoinKind says which sides of a join keep their rows that have no match.
type JoinKind uint8

// The kinds of join. A cross join is an inner one.
const (
	Inner JoinKind = iota
	Left
	Right
	Full
)

// A Join joins two sources.
type Join struct {
	Kind        JoinKind
	Left, Right Source
	On          Span // empty for USING, and where there is no condition
	Isolated    bool // as in [Table]
}

// A CTE is a subquery that WITH names.
type CTE struct {
	Name  string
	Span  Span // of the name
	Query Span // without its parentheses; set only for those in [Write]
}

// CTEs are the CTEs in scope at one place in a statement. Nil holds none.
type CTEs struct {
	// Names holds those of one WITH clause, each under its name as the dialect compares it.
	Names map[string]*CTE
	Outer *CTEs
}

// Find returns the innermost CTE with a name, or nil.
func (c *CTEs) Find(name string) *CTE {
	for ; c != nil; c = c.Outer {
		if cte := c.Names[name]; cte != nil {
			return cte
		}
	}
	return nil
}
