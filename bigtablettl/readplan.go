package bigtablettl

import (
	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
)

// A readPlan is how the caller's filter is shared between server and client.
type readPlan struct {
	server btfilter.Filter
	// join is set where the server sends sidecars, to be joined with their cells.
	join bool
	// rest is what is left of the filter for the client, or nil.
	rest btfilter.Func
}

// final reports whether the server's rows are the answer as they are.
func (p *readPlan) final() bool { return !p.join && p.rest == nil }

// planRead plans a read. scan tells that it may cover many rows.
func (c *call) planRead(caller btfilter.Filter, scan bool) (readPlan, error) {
	reach, err := c.checkFilter(caller, c.scope.IncludeExpired)
	if err != nil {
		return readPlan{}, err
	}
	var first btfilter.Filter
	switch {
	case !c.scope.IncludeExpired:
		first = c.live(caller)
	case reach.Meets(c.managed):
		first = c.withoutMarkers()
	}
	p := readPlan{join: reach.Meets(c.sidecar) && !c.storedTime}
	if reach.Meets(c.sidecar) && c.storedTime {
		first = btfilter.Chain(first, btformat.NoSidecars)
	}
	var (
		rest btfilter.Filter
		fits bool
	)
	try := func(candidate btfilter.Filter) bool {
		p.server = btfilter.Chain(first, candidate)
		return caller == nil || btfilter.Fits(p.server)
	}
	if p.join {
		s, err := c.split(caller, reach)
		if err != nil {
			return p, err
		}
		fits, rest = s.withSidecars(scan, try), btfilter.Chain(s.rest...)
	} else {
		fits = try(caller)
	}
	if !fits { // the caller's filter leaves no room for ours
		p.server, rest = first, caller
	}
	if rest != nil {
		p.rest, err = btfilter.Compile(rest)
	}
	return p, err
}

// checkFilter returns the families that bear on a filter's output, and refuses
// a filter that would not mean what the caller thinks.
func (c *call) checkFilter(caller btfilter.Filter, includeExpired bool) (btfilter.Set, error) {
	reach := c.index.Reach(caller)
	if err := c.check(reach); err != nil && !includeExpired {
		return reach, err
	}
	if caller != nil && !c.storedTime && reach.Meets(c.shifted) {
		if timed := c.index.TimeReach(caller); timed.Meets(c.shifted) {
			return reach, c.family(c.first(timed.And(c.shifted))).refuse(errNoWriteTimes)
		}
	}
	return reach, nil
}

// live returns the filter that hides expired cells from the caller's.
func (c *call) live(caller btfilter.Filter) btfilter.Filter {
	return btclient.Proto(c.visible.Before(c.now, btclient.Filter(caller)))
}

// withoutMarkers passes all that is stored but for markers, which only a
// configured family can hold.
func (s *schema) withoutMarkers() btfilter.Filter {
	const budget = btfilter.MaxBytes / 2
	others, _ := btfilter.NoneOf(s.index.Names(s.managed), budget)
	return btfilter.Interleave(
		btfilter.Times(btformat.EndOfMarkers, 0),
		btfilter.Times(0, btformat.FirstMarker),
		btfilter.Chain(btfilter.Times(btformat.FirstMarker, btformat.EndOfMarkers), btfilter.FamilyRegex(others)),
	)
}
