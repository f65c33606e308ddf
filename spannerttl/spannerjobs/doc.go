// Package spannerjobs runs the jobs over stored data on Spanner, in either
// dialect: check, apply, inspect, report, retime and purge. Package jobs has
// their options and results.
//
// # Running a job
//
// [Open] a database with the application's own configuration, and take a
// [Database.Table]. A job that writes is a dry run until Execute is set.
//
// # How a job reads and writes
//
// A job cuts the table at the first keys of Spanner's partitions, and reads each
// range in pages, each at a fresh timestamp. So it holds no snapshot, may run for
// days, and resumes from a key. All of it runs at low priority.
//
// It changes rows in small transactions that read them again first. An expiry that
// a write or Touch has set since the scan stands, unless a hold or a rollback
// outranks it, and a deleted row stays deleted. Before each round of changes it
// checks that the deletion policies are as they were.
//
// # Parents and children
//
// A row expires with any row that it would be cascade-deleted with, and report,
// inspect and purge judge it so. Retime moves a row's own expiry. No job deletes
// or shortens a row from which a held row cascades.
package spannerjobs
