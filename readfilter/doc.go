// Package readfilter makes Bigtable reads show exactly what garbage collection
// would leave. Bigtable collects up to a week late and serves the garbage until
// then; a filter from this package hides it at once. It works with the bare
// client, and does no I/O.
//
// Describe each family with a [Rule]: build one from [MaxAge], [MaxVersions],
// [Union] and [Intersection], or convert the table's own with [FromGCRule].
// [Compile] them once, and call [Table.Filter] for each read.
//
// Where the caller's filter names only families that share one max age, the
// added filter is a bare timestamp range. Otherwise it has one branch for each
// distinct rule, and one that passes all other families. The branches are
// disjoint, so each cell comes once and counts once toward limits.
//
// The subpackage sqlfilter does the like for Spanner's SQL.
package readfilter
