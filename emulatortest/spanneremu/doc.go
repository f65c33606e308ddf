// Package spanneremu gives a test its own Spanner database, and the collector
// that Google's emulator lacks.
//
// # A database for a test
//
//	db := spanneremu.New(t, spanneremu.GoogleSQL, `CREATE TABLE ...`)
//	client, err := spannerttl.NewClient(ctx, db.Name, cfg)
//
// [New] is safe in parallel tests, and drops the database when the test ends. A
// program that is not a test calls [Create].
//
// # Collecting
//
// The emulator never deletes by a row deletion policy. [Database.Collect] does
// so on demand, at the time that you give it, such as a test clock's.
//
// # Where the database lives
//
// In the first of:
//
//  1. the emulator at SPANNER_EMULATOR_HOST;
//  2. the emulator that gcloud installs;
//  3. Google's emulator image, where Docker runs.
//
// An emulator that this package starts serves the whole process and ends with
// it, even if it is killed. The package then sets SPANNER_EMULATOR_HOST, so that
// every Spanner client made afterwards, here or in a child process, uses it and
// never looks for credentials. With no emulator, New skips the test and says how
// to install one; where CI is true, it fails.
//
// To run tests on the real service, at your cost, set
// CLOUDTTL_TEST_SPANNER_INSTANCE to projects/PROJECT/instances/INSTANCE.
package spanneremu
