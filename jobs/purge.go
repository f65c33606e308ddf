package jobs

// Purged counts the expired items that purge met.
type Purged struct {
	Deleted     int64 `json:"deleted"`
	Held        int64 `json:"held"`        // kept: it is held, or held rows cascade from it
	Nameless    int64 `json:"nameless"`    // kept: it names no customer, so it may be held
	Conflicts   int64 `json:"conflicts"`   // a concurrent change came first
	Undeletable int64 `json:"undeletable"` // the database refused, as for too large a cascade
}

// Plus returns the sum of p and other.
func (p Purged) Plus(other Purged) Purged {
	p.Deleted += other.Deleted
	p.Held += other.Held
	p.Nameless += other.Nameless
	p.Conflicts += other.Conflicts
	p.Undeletable += other.Undeletable
	return p
}
