// Package bigtableemu gives a test its own Bigtable, with a clock and a garbage
// collector that the test controls. It needs no account, network or gcloud.
//
// # Getting a table
//
// [New] makes a server, a table and clients, and cleans up after the test:
//
//	clock := emulatortest.NewClock(time.Now())
//	bt := bigtableemu.New(t, bigtableemu.Options{
//		Clock:    clock,
//		Families: bigtableemu.Families{"event": bigtable.MaxAgePolicy(48 * time.Hour)},
//	})
//	err := bt.Table.Apply(ctx, "row", mutation)
//
// A plain program calls [Start]. Servers share nothing, so tests may run in
// parallel. A child process connects with BIGTABLE_EMULATOR_HOST set to
// [Server.Addr].
//
// # Collecting garbage
//
// Nothing is collected until [Server.Collect] applies the GC rules at the
// clock's time. The same clock stamps ServerTime and read-modify-write cells.
//
// # Finding what production would refuse
//
// Google's emulators accept much that the service does not. This server refuses
// requests past the service's documented limits, such as a filter's size and
// depth, a one-member chain or a timestamp of the wrong granularity. It checks a
// row's mutations before it applies any. [MultiClusterProfile] refuses
// conditional writes, as multi-cluster routing does.
//
// # Injecting faults
//
// [Server.Inject] fails or delays chosen calls, drops their replies, cuts their
// streams, or runs a function just before them, which makes a race repeatable.
// [Server.Record] shows what was sent.
//
// # Choosing the emulator
//
// The server is a proxy. Behind it is the in-process bttest, unless
// [Options.Emulator] or the environment says otherwise:
//
//	CLOUDTTL_BIGTABLE_EMULATOR=cbtemulator      start gcloud's emulator
//	CLOUDTTL_BIGTABLE_EMULATOR=localhost:8086   use one that is running
//	CLOUDTTL_TEST_BIGTABLE_INSTANCE=projects/P/instances/I   use the real service
//
// The proxy stores its tables there under random names and without GC rules,
// touches no other table, and deletes its own when it closes. It runs one call
// at a time. It serves reads, writes, key samples, DropRowRange and the calls
// that make, read, change and delete tables; the rest are Unimplemented.
package bigtableemu
