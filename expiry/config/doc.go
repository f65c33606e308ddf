// Package config reads the policy file: one YAML or JSON file that gives the
// lifetimes and the layout of each table, for the wrappers and for the cloudttl
// command.
//
// # Loading
//
// [Load] reads a file once. Hand the [File] to ConfigFrom in bigtablettl or
// spannerttl. A mistake in the file is an [Error] with its line.
//
// # Following changes
//
// [Watch] keeps reading the file, and a Config made from the [Watcher] gives the
// new lifetimes to later writes. [WatchSource] does the same for any [Source];
// the subpackage gcs has one for Cloud Storage.
//
// A file that is broken, changes more than lifetimes, or may have been cut short
// leaves the last good one in use. [File.CheckReload] has the rules.
//
// # Configuring in code
//
// [NamedPolicy] gives one of the file's policies to a Config written by hand.
package config
