package spannerttl_test

import (
	"fmt"

	"github.com/cloudttl/cloudttl/spannerttl"
)

func ExampleIsTTLDeletion() {
	for _, record := range []struct {
		what, modType, tag string
		system             bool
	}{
		{"the collector", "DELETE", "RowDeletionPolicy", true},
		{"purge", "DELETE", spannerttl.PurgeTag, false},
		{"the application", "DELETE", "", false},
		{"the collector's tag, borrowed", "DELETE", "RowDeletionPolicy", false},
		{"another system transaction", "DELETE", "", true},
		{"not a delete", "UPDATE", spannerttl.PurgeTag, false},
	} {
		fmt.Printf("%s: %t\n", record.what, spannerttl.IsTTLDeletion(record.modType, record.tag, record.system))
	}
	// Output:
	// the collector: true
	// purge: true
	// the application: false
	// the collector's tag, borrowed: false
	// another system transaction: false
	// not a delete: false
}
