// Package spannerttl gives each Spanner row its own time to live, and makes expiry
// exact: from the instant that a row expires, every call answers as if it had been
// deleted, however late Spanner's row deletion policy collects it.
//
// # Connecting
//
// [NewClient] takes the place of spanner.NewClient. Its [Client] embeds a real
// client, so transactions, iterators and mutations stay as they are. [Config] says
// which tables are stamped and how long their rows live; the deletion policies of
// all other tables are enforced too. [Provision] adds the columns and policies.
// Package sqldriver does the same for database/sql.
//
// # Writing
//
// An insert, upsert or replace is stamped with an expiry. The lifetime comes from
// the value that the write gives for [Table.Column], the context
// ([expiry.WithLifetime]) or the table's policy, in that order. An update keeps the
// row's expiry unless it brings a new one. Mutations use the context of their commit.
//
// A write first deletes the expired rows in its way. So an insert over an expired
// key or unique value succeeds, an update of an expired row is NotFound, and an
// upsert brings back no old column or child. A write that cannot be stored safely
// is refused with one of the errors of package expiry, and writes nothing.
//
// # Reading
//
// Key reads and SQL skip expired rows, and the rows that would be cascade-deleted
// with them. They count toward no limit. A transaction judges at one instant, by
// Spanner's clock, and a stale read at its own timestamp. [expiry.IncludeExpired]
// shows what is still stored.
//
// # Looking at and changing an expiry
//
// [Client.Inspect] tells when a row expires. [Client.Touch] changes that, and
// [expiry.Keep] writes a row without changing it. Package spannerjobs works on
// whole tables. [IsTTLDeletion] picks out the removal of expired rows in a change
// stream.
package spannerttl
