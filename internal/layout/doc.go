// Package layout has only tests. They hold the house rules: which package may
// import which, so that a user of one database links nothing of the other, and
// that the docs' links resolve and their Go compiles.
package layout
