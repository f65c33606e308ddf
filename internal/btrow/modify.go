package btrow

import (
	"encoding/binary"
	"slices"

	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Modify plans an increment or an append, and returns the version that results.
// The stamp is for a column with no live cell. Without Keep it is a hold, and
// applies to a live cell too.
func (c *Column) Modify(rule *btpb.ReadModifyWriteRule, stamp Stamp) (Version, error) {
	c.relyOnNewest(true)
	old, live := c.Newest()
	op := Op{Kind: Put, Family: c.Family, Qualifier: c.qualifier, Stamp: stamp}
	if delta, ok := rule.GetRule().(*btpb.ReadModifyWriteRule_IncrementAmount); ok {
		var n uint64
		if live {
			if len(old.Value) != 8 {
				return Version{}, status.Errorf(codes.FailedPrecondition, "cloudttl: family %q: an increment needs a cell of 8 bytes, and this one has %d", c.Family.Name, len(old.Value))
			}
			n = binary.BigEndian.Uint64(old.Value)
		}
		op.Value = binary.BigEndian.AppendUint64(nil, n+uint64(delta.IncrementAmount))
	} else {
		op.Value = slices.Concat(old.Value, rule.GetAppendValue())
	}
	// The result must be the newest version, even where a rival's clock is ahead of ours.
	switch {
	case !live:
	case !c.Family.IsManaged():
		op.Stored = max(op.Stored, old.Stored)
	case old.Recorded || c.Family.ByWriteTime():
		op.Written = max(op.Written, old.Written)
		fallthrough
	default:
		op.Keep = op.Keep || c.Family.Expiry(old.Stored).IsZero()
	}
	if err := c.put(op); err != nil {
		return Version{}, err
	}
	v, _ := c.Newest()
	if !c.Family.Sidecar {
		v.Written = v.Stored
	}
	return v, nil
}
