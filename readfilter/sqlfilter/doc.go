// Package sqlfilter rewrites Spanner SQL so that it meets no expired row. It does
// no I/O and reads no clock. Package spannerttl applies it to every statement of a
// client; use it directly to see a rewrite, or to guard SQL that goes another way.
//
// # Queries
//
// Describe the database in a [Schema], and make a [Filter] with a [Dialect].
// [Filter.Plan] adds a condition for each expiring table to the statement's own
// text: in WHERE, or in the ON of an outer join. It puts a subquery in place of a
// view, and of a table only where no condition can go. The time is a parameter, so
// a statement's text stays the same and its plan is cached.
//
// A statement that does not parse, or that queries a graph, passes as it is if it
// can reach no expiring table. Otherwise it is refused.
//
// # Writes
//
// UPDATE and DELETE are guarded as queries are. Where DML needs more, its plan has
// a [Write]. Run its [Reclaim] statements, which delete the expired rows in the
// way, and then the statement from [Write.Stamp], which gives each row its expiry.
//
// # Limits
//
// [MaxLength], [MaxNesting] and [MaxChain] bound a statement, above Spanner's own
// limits. Parameters and aliases that rewriting adds start with "cloudttl_".
package sqlfilter
