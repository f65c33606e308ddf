// Package layout has only tests. They hold the rules on which package may import
// which, so that a user of one database links nothing of the other.
package layout
