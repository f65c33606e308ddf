package bigtablettl

import (
	"slices"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// A predicate is how the condition of a mutation is judged: by the server or,
// if local is set, in the client, on the columns that families and qualifiers make.
type predicate struct {
	server btfilter.Filter

	local      btfilter.Func
	families   []*btformat.Family
	qualifiers []string
}

func (c *call) planPredicate(caller btfilter.Filter) (predicate, error) {
	reach, err := c.checkFilter(caller, false)
	if err != nil {
		return predicate{}, err
	}
	onServer := caller
	if reach.Meets(c.sidecar) {
		s := split{pushed: btfilter.Stages(nil, caller)}
		if !c.storedTime {
			if s, err = c.split(caller, reach); err != nil {
				return predicate{}, err
			}
		}
		// Stages that cannot empty a row cannot change the outcome.
		if !s.restKinds.Only(btfilter.ByVersion | btfilter.Limits | btfilter.Strips | btfilter.Labels) {
			return c.localPredicate(caller, reach)
		}
		onServer = btfilter.Chain(btfilter.Chain(s.shared...), s.cells())
	}
	p := predicate{server: btfilter.Chain(c.live(caller), onServer)}
	if !btfilter.Fits(p.server) {
		return p, refusal.Errorf("%w: with the expiry filter, the predicate passes Bigtable's limits of %d bytes and depth %d; shorten it",
			expiry.ErrUnsupported, btfilter.MaxBytes, btfilter.MaxDepth)
	}
	return p, nil
}

func (c *call) localPredicate(caller btfilter.Filter, reach btfilter.Set) (p predicate, err error) {
	qualifiers, named := btfilter.Qualifiers(caller)
	slices.Sort(qualifiers)
	p.qualifiers = slices.Compact(qualifiers)
	for _, name := range c.index.Names(reach) {
		f := c.format(name)
		p.families, named = append(p.families, f), named && f.AlwaysUnmarks()
	}
	if !named || reach.Meets(btfilter.Others) {
		return p, refusal.Errorf("%w: family %q: the server cannot judge this predicate by write time; name its family and columns literally at its start (see regexp.QuoteMeta), or use bigtablettl.StoredTime",
			expiry.ErrUnsupported, c.first(reach.And(c.sidecar)))
	}
	p.local, err = btfilter.Compile(caller)
	return p, err
}
