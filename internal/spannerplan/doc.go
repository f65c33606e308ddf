// Package spannerplan plans the Spanner middleware's work. It is pure: a schema,
// a request and an instant go in, and statements or mutations come out.
//
// A [Planner] belongs to one schema. For a read, [Planner.Read] spells a key read
// as SQL. For a write, [Planner.Parse] turns mutations into a [Batch], whose
// [Batch.Probes] look for the stored rows that matter to it. Given their answers,
// [Batch.Expired] lists the rows in the way and [Batch.Stamp] writes the
// mutations to commit.
package spannerplan
