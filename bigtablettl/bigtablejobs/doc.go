// Package bigtablejobs runs jobs over a Bigtable table's stored data, beside
// live traffic. Package jobs has their options, results and guarantees.
//
// [New] takes the same Config as bigtablettl.Open, with any Policy.
//
// # The schema
//
// [Jobs.Check] holds the Config against the table's GC rules. [Jobs.Apply]
// changes them, unless that would lose live data.
//
// # Looking at data
//
// [Jobs.Inspect] explains one row. [Jobs.Report] counts cells by customer.
//
// # Changing data
//
// [Jobs.Retime] applies today's policy to stored cells, and [Jobs.Purge] deletes
// expired ones. Both only plan until they are told to execute.
//
// Report, Retime and Purge cover the families that the Config names. They fail
// with expiry.ErrSchemaMismatch if those do not match it, and stop within ten
// seconds if that changes.
package bigtablejobs
