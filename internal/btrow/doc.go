// Package btrow turns writes into the operations that Bigtable stores.
//
// Most writes are blind: a [Batch] lays out an [Op] with no knowledge of the
// row. The others depend on what the row holds. For those an [Editor] reads the
// row, lets a pure plan change a [Row] in memory, and sends the plan's
// operations under a guard: a predicate that the facts on which the plan relied
// still hold. If one does not, it starts again.
package btrow
