package jobs

import "time"

// An Inspection is all that is stored of one row, expired or not. For a row with
// nothing stored, inspect returns an error that matches expiry.ErrNotFound.
type Inspection struct {
	Table    string    `json:"table"`
	Key      Key       `json:"key"`
	Customer Key       `json:"customer,omitempty"`
	Now      time.Time `json:"now"`
	Entries  []Entry   `json:"entries"` // one a cell on Bigtable; one in all on Spanner
}

// An Entry is one item of an [Inspection].
type Entry struct {
	Family   string    `json:"family,omitempty"`
	Column   Key       `json:"column"`           // the qualifier, or Spanner's TTL column
	Stored   time.Time `json:"stored,omitzero"`  // zero for NULL
	Written  time.Time `json:"written,omitzero"` // zero where it is not recorded
	Expires  time.Time `json:"expires,omitzero"` // zero for never
	ByCaller bool      `json:"by_caller,omitempty"`
	Policy   string    `json:"policy,omitempty"` // the lifetime that today's policy gives
	Hidden   string    `json:"hidden,omitempty"` // why reads skip it; empty if they don't

	// With [InspectOptions.Values], one of these is set.
	Value   *Key           `json:"value,omitempty"`   // a cell's
	Columns map[string]Key `json:"columns,omitempty"` // a Spanner row's, as text
}
