// Package jobs holds the options, results and decisions that the jobs over
// stored data share. The jobs themselves are in bigtablettl/bigtablejobs and
// spannerttl/spannerjobs, and the cloudttl command prints their results.
//
// # The jobs
//
//	check    holds a configuration against the schema   []Finding
//	apply    makes the schema changes that it needs     Plan
//	inspect  explains one row                           Inspection
//	report   counts what is stored, by customer         Result[Tally]
//	retime   applies today's policy to stored data      Result[Retimed]
//	purge    deletes expired data now                   Result[Purged]
//
// Counts are of items: cells on Bigtable, rows on Spanner.
//
// # Running one
//
// A job that writes only plans until [Options.Execute] is set, and the plan has
// the same form as the result. A concurrent write, delete or Touch always wins
// over a job, each row changes atomically, and a job that is killed and run
// again ends in the same state. [Options.Checkpoint] saves it from starting
// over, and [Options.Shard] spreads it over machines.
//
// A job that stops early returns what it has counted, with an error that matches
// [ErrPartial].
package jobs
