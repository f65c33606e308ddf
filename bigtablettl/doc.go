// Package bigtablettl gives each Bigtable cell its own time to live, and makes
// expiry exact: from the instant that a cell expires, every call answers as if
// it had been deleted, however late Bigtable collects it.
//
// # Wrapping a table
//
// [Open] returns a [Table], which is a bigtable.TableAPI: keep your mutations,
// filters and options. [Config] says for each family how timestamps stand for
// expiries ([Strategy]), what a column holds ([Versions]) and how long cells
// live. [Provision] creates the families. [Wrap] is Open without the admin API.
//
// # Writing
//
// The timestamp given to Set is the write time. The lifetime comes from the
// cell ([Expires]), the context ([expiry.WithLifetime]) or the family's policy,
// in that order. A write that cannot be stored safely is refused with one of the
// errors of package expiry, and writes nothing.
//
// # Reading
//
// The server filters out expired cells before it applies your filter, so they
// count toward no limit and satisfy no condition. With [Family.Sidecar], items
// and timestamp filters speak real write time. Without it, see [StoredTime].
// [expiry.IncludeExpired] shows what is still stored.
//
// # Looking at and changing an expiry
//
// [Table.Inspect] and [Table.InspectRows] tell when cells expire. [Table.Touch]
// and [Table.TouchRow] change that, and [expiry.Keep] writes a value without
// changing it.
//
// # Routing
//
// Plain writes and reads work under any routing. Conditional mutations,
// increments, Keep and Touch need single-row transactions; under multi-cluster
// routing, set [Config.SingleCluster].
package bigtablettl
