package readfilter

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"cloud.google.com/go/bigtable"
	"google.golang.org/protobuf/proto"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// A Table is the compiled rules of one table. It is safe for concurrent use.
type Table struct {
	index  *btfilter.Index
	groups []group // one for each distinct rule; the first is for the zero Rule
	// others passes the first group's families and all that the rules omit.
	others btfilter.Filter
	exact  bool
}

type group struct {
	rule     Rule
	names    []string
	set      btfilter.Set
	families btfilter.Filter
}

var familyName = regexp.MustCompile(`^[-_.a-zA-Z0-9]{1,64}$`)

// Compile prepares the rules of a table's families, of which there may be 255.
// The cells of a family that the map omits all pass; see [Table.Exact].
func Compile(rules map[string]Rule) (*Table, error) {
	if err := btclient.Check(); err != nil {
		return nil, err
	}
	if len(rules) > btfilter.MaxFamilies {
		return nil, refusal.Errorf("%w: %d families are more than the limit of %d", expiry.ErrUnsupported, len(rules), btfilter.MaxFamilies)
	}
	names := slices.Sorted(maps.Keys(rules))
	t := &Table{index: btfilter.NewIndex(names), groups: []group{{set: btfilter.Others}}, exact: true}
	var ruled []string
	for _, name := range names {
		if !familyName.MatchString(name) {
			return nil, refusal.Errorf("%w: family %q: a name is 1 to 64 letters, digits, hyphens, underscores and dots", expiry.ErrUnsupported, name)
		}
		i := slices.IndexFunc(t.groups, func(g group) bool { return slices.Equal(g.rule.steps, rules[name].steps) })
		if i < 0 {
			i, t.groups = len(t.groups), append(t.groups, group{rule: rules[name]})
		}
		if i > 0 {
			ruled = append(ruled, name)
		}
		g := &t.groups[i]
		g.names, g.set = append(g.names, name), g.set.Or(t.index.Of(name))
	}
	for i := range t.groups {
		t.groups[i].families = btfilter.FamilyRegex(btfilter.OneOf(t.groups[i].names))
	}
	if len(ruled) > 0 {
		t.compileOthers(ruled)
	}
	return t, nil
}

func (t *Table) compileOthers(ruled []string) {
	const forCaller = 4 << 10
	farFuture := time.Unix(1<<34, 0) // every band is in use
	budget := btfilter.MaxBytes - forCaller
	for _, g := range t.groups {
		budget -= proto.Size(btfilter.Chain(g.families, g.rule.filter(farFuture))) + 4
	}
	var pattern string
	if pattern, t.exact = btfilter.NoneOf(ruled, budget); !t.exact && len(t.groups[0].names) > 0 {
		pattern += "|" + btfilter.OneOf(t.groups[0].names)
	}
	t.others = btfilter.FamilyRegex(pattern)
}

// Exact reports whether every family that the rules omit passes. It is false
// only where the names with a rule come to over a thousand bytes or so, which
// leaves no room in a filter to spell out "any other name". An omitted family
// whose name starts like one of those, and is as long, is then hidden: list it
// with the zero Rule.
func (t *Table) Exact() bool { return t.exact }

// Filter returns a filter that applies f to just the cells that the collector
// would leave if it ran at now. f may be nil. A result past the service's limits
// on size and depth is [expiry.ErrUnsupported].
func (t *Table) Filter(now time.Time, f bigtable.Filter) (bigtable.Filter, error) {
	caller := btclient.Proto(f)
	both := btfilter.Chain(t.visible(now, caller), caller)
	switch {
	case both == nil:
		return bigtable.PassAllFilter(), nil
	case !btfilter.Fits(both):
		return nil, refusal.Errorf("%w: with the expiry filter, the filter passes Bigtable's limits of %d bytes and depth %d; shorten it, or start it with a filter on family",
			expiry.ErrUnsupported, btfilter.MaxBytes, btfilter.MaxDepth)
	}
	return btclient.Filter(both), nil
}

// Before returns the part that [Table.Filter] puts before f, or nil if f needs
// none. It is right only for the families that can make a difference to f.
func (t *Table) Before(now time.Time, f bigtable.Filter) bigtable.Filter {
	return btclient.Filter(t.visible(now, btclient.Proto(f)))
}

func (t *Table) visible(now time.Time, caller btfilter.Filter) btfilter.Filter {
	reach := t.index.Reach(caller)
	var buf [8]*group
	reached := buf[:0]
	for i := range t.groups {
		if t.groups[i].set.Meets(reach) {
			reached = append(reached, &t.groups[i])
		}
	}
	switch len(reached) {
	case 0:
		return nil
	case 1:
		return reached[0].rule.filter(now)
	}
	branches := make([]btfilter.Filter, len(reached))
	for i, g := range reached {
		if branches[i] = t.others; !g.set.And(reach).Meets(btfilter.Others) {
			branches[i] = btfilter.Chain(g.families, g.rule.filter(now))
		}
	}
	return btfilter.Interleave(branches...)
}
