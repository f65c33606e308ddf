package spannerttl

// PurgeTag is the transaction tag of the deletes that the purge job makes.
const PurgeTag = "cloudttl-purge"

// collectorTag is the transaction tag of Spanner's own deletes by a policy.
const collectorTag = "RowDeletionPolicy"

// IsTTLDeletion reports whether a change stream's data change record is the
// deletion of an expired row, by Spanner's collector or by the purge job. The
// arguments are the record's mod_type, transaction_tag and is_system_transaction.
//
// The record comes when the row is removed, which may be days after it expired.
// A write that reclaims an expired row deletes it in the caller's transaction,
// under the caller's tag, so that record is not recognised.
func IsTTLDeletion(modType, transactionTag string, isSystemTransaction bool) bool {
	// Anyone may use the collector's tag, but not in a system transaction.
	return modType == "DELETE" && (transactionTag == PurgeTag || transactionTag == collectorTag && isSystemTransaction)
}
