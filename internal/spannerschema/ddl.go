package spannerschema

import (
	"fmt"
	"strings"

	"github.com/cloudttl/cloudttl/expiry"
)

// AddTimestampColumn returns the DDL that adds a nullable timestamp column.
func (d Dialect) AddTimestampColumn(table, column string) string {
	return fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s %s", d.Quote(table), d.Quote(column), d.pick("TIMESTAMP", "timestamptz"))
}

// AddPolicy returns the DDL that gives a table its first deletion policy.
func (d Dialect) AddPolicy(table, column string, shift expiry.Shift) string {
	return d.alterPolicy("ADD", table, column, shift)
}

// ReplacePolicy returns the DDL that changes a table's deletion policy.
func (d Dialect) ReplacePolicy(table, column string, shift expiry.Shift) string {
	return d.alterPolicy(d.pick("REPLACE", "ALTER"), table, column, shift)
}

func (d Dialect) alterPolicy(verb, table, column string, shift expiry.Shift) string {
	policy := d.pick("ROW DELETION POLICY (OLDER_THAN(%[1]s, INTERVAL %[2]d DAY))", "TTL INTERVAL '%[2]d days' ON %[1]s")
	return "ALTER TABLE " + d.Quote(table) + " " + verb + " " + fmt.Sprintf(policy, d.Quote(column), shift/Day)
}

// DropPolicy returns the DDL that removes a table's deletion policy.
func (d Dialect) DropPolicy(table string) string {
	return "ALTER TABLE " + d.Quote(table) + d.pick(" DROP ROW DELETION POLICY", " DROP TTL")
}

// StoreColumn returns the DDL that makes an index store a column.
func (d Dialect) StoreColumn(index, column string) string {
	return fmt.Sprintf("ALTER INDEX %s ADD %s COLUMN %s", d.Quote(index), d.pick("STORED", "INCLUDE"), d.Quote(column))
}

// MakeCascade returns the DDL that makes deletes cascade along a link.
func (d Dialect) MakeCascade(l *Link) string {
	alter := "ALTER TABLE " + d.Quote(l.Child.Name)
	switch {
	case l.Interleaved && l.Enforced:
		return alter + " SET ON DELETE CASCADE"
	case l.Interleaved: // Spanner takes it in two steps
		interleave := alter + " SET INTERLEAVE IN PARENT " + d.Quote(l.Parent.Name)
		return interleave + "; " + interleave + " ON DELETE CASCADE"
	}
	return fmt.Sprintf("%s ADD FOREIGN KEY (%s) REFERENCES %s (%s) ON DELETE CASCADE; %[1]s DROP CONSTRAINT %[5]s",
		alter, d.QuoteColumns(l.Columns), d.Quote(l.Parent.Name), d.QuoteColumns(l.ParentColumns), d.Quote(l.Name))
}

// QuoteColumns returns the names of columns as a list in SQL.
func (d Dialect) QuoteColumns(columns []*Column) string {
	names := ColumnNames(columns)
	for i, name := range names {
		names[i] = d.Quote(name)
	}
	return strings.Join(names, ", ")
}
