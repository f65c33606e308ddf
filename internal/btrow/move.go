package btrow

import (
	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// A Move gives a version another expiry, and keeps its value and write time.
type Move struct {
	From     Version
	To       bigtable.Timestamp // may be expired already
	ByCaller bool               // what the sidecar is to say
}

// Movable returns the versions that a [Move] can take: all, but under
// KeepLatest only the newest. Any below it predate the wrapper, and go when it is
// written or moved.
func (c *Column) Movable() []Version {
	versions := c.Versions()
	if c.Family.Versions == btformat.KeepLatest {
		return versions[:min(1, len(versions))]
	}
	return versions
}

// Move plans moves, which are in the order of [Column.Movable]. The column must
// have been read whole, with its values. No version replaces another: where a
// timestamp is taken, the version goes to the nearest free one before it.
func (c *Column) Move(moves []Move) error {
	if len(moves) == 0 {
		return nil
	}
	if c.Family.Aggregate {
		return refusal.Errorf("%w: family %q: an aggregate cell's timestamp names its bucket, so its expiry cannot change; touch the other columns one by one",
			expiry.ErrUnsupported, c.Family.Name)
	}
	for _, m := range moves {
		c.relyOnVersion(m.From)
		if c.Family.Versions == btformat.KeepLatest {
			c.removeRange(0, 0)
		} else {
			c.erase(m.From.Stored)
		}
	}
	for _, m := range moves {
		v := c.recorded(m.From)
		v.ByCaller = m.ByCaller
		if err := c.place(v, max(m.To, btformat.EndOfMarkers+maxDisplacement)); err != nil {
			return err
		}
	}
	return nil
}
