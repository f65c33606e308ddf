package spannerschema

import (
	"fmt"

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
