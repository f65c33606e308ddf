package spannerjobs

import (
	"maps"
	"slices"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// canHold reports whether a configured table's policy could ever answer with a hold.
func (db *Database) canHold(name string) bool {
	policy := db.cfg.Tables[name].Policy
	fixed, isFixed := policy.(expiry.Lifetime)
	return policy != nil && (!isFixed || fixed.IsHold())
}

// mayHold reports whether deleting a row of t could delete a held one.
func (db *Database) mayHold(t *spannerschema.Table) bool {
	return slices.ContainsFunc(t.Cascade(), func(t *spannerschema.Table) bool { return db.canHold(t.ConfigName) })
}

// unseenHold returns a refusal if the database role cannot see a table that may
// have held rows. Deletes cascade to a table whether or not the role can see it.
func (db *Database) unseenHold(s *spannerschema.Schema) error {
	if db.cfg.Client.DatabaseRole == "" {
		return nil // the table is in another database, or not yet made
	}
	unseen := func(l *spannerschema.Link) bool { return l.Parent.Unseen }
	for _, name := range slices.Sorted(maps.Keys(db.cfg.Tables)) {
		if t := s.Table(name); db.canHold(name) && (t == nil || slices.ContainsFunc(t.Owners, unseen)) {
			return refusal.Errorf("%w: role %s cannot see table %s or its parents, so a delete could cascade to held rows; grant it SELECT on them, and the role spanner_info_reader",
				expiry.ErrSchemaMismatch, db.cfg.Client.DatabaseRole, name)
		}
	}
	return nil
}
