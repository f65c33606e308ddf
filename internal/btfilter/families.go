package btfilter

import (
	"slices"

	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
	lru "github.com/hashicorp/golang-lru/v2"
)

// MaxFamilies is the most names that an [Index] holds. Bigtable allows a table 100.
const MaxFamilies = 255

// A Set is a set of the families of one [Index]. One more member, [Others],
// stands for all the families that the index lacks.
type Set [4]uint64

// All holds every family, and Others those that an index lacks.
var (
	All    = Set{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}
	Others = member(MaxFamilies)
)

func member(i int) (s Set) {
	s[i/64] = 1 << (i % 64)
	return s
}

// Or returns the union of s and t.
func (s Set) Or(t Set) Set { return Set{s[0] | t[0], s[1] | t[1], s[2] | t[2], s[3] | t[3]} }

// And returns the intersection of s and t.
func (s Set) And(t Set) Set { return Set{s[0] & t[0], s[1] & t[1], s[2] & t[2], s[3] & t[3]} }

// Meets reports whether s and t have a member in common.
func (s Set) Meets(t Set) bool { return s.And(t) != Set{} }

// An Index tells which of a table's families a filter concerns. It is safe for
// concurrent use.
type Index struct {
	names    []string
	sets     map[string]Set
	patterns *lru.Cache[string, Set]
}

// NewIndex returns an index of at most [MaxFamilies] names.
func NewIndex(names []string) *Index {
	x := &Index{names: slices.Sorted(slices.Values(names)), sets: make(map[string]Set, len(names))}
	for i, name := range x.names {
		x.sets[name] = member(i)
	}
	x.patterns, _ = lru.New[string, Set](256) // fails only for a size below 1
	return x
}

// Of returns the set that holds one family.
func (x *Index) Of(name string) Set {
	if s, ok := x.sets[name]; ok {
		return s
	}
	return Others
}

// Names returns the members of s that the index knows, in order.
func (x *Index) Names(s Set) []string {
	var names []string
	for i, name := range x.names {
		if s.Meets(member(i)) {
			names = append(names, name)
		}
	}
	return names
}

// Reach returns the families whose cells can make a difference to f's output.
// They can be more than appear in it: a cell may count toward a row limit, or
// satisfy a condition, and be dropped later.
func (x *Index) Reach(f Filter) Set { return x.walk(f, All, All, nil) }

// TimeReach returns the families whose timestamps f compares with a range, to
// some effect on its output.
func (x *Index) TimeReach(f Filter) Set {
	var timed Set
	x.walk(f, All, All, &timed)
	return timed
}

// walk returns those of the input families that bear on the wanted part of f's output.
func (x *Index) walk(f Filter, in, wanted Set, timed *Set) Set {
	switch kind := ownKind(f); {
	case kind == Unknown:
		return in // a sink is output whatever follows
	case f.GetChain() != nil:
		return x.walkChain(f.GetChain().Filters, in, wanted, timed)
	case kind == Interleaves, kind == Conditional:
		var reach Set
		for i, sub := range members(f) {
			if kind == Conditional && i == 0 {
				reach = x.walk(sub, in, All, timed)
			} else {
				reach = reach.Or(x.walk(sub, in, wanted, timed))
			}
		}
		return reach
	case kind.Has(Limits | Skips):
		return in
	case kind == ByTime && timed != nil:
		*timed = timed.Or(in.And(wanted))
	}
	return x.output(f, in).And(wanted)
}

func (x *Index) walkChain(stages []Filter, in, wanted Set, timed *Set) Set {
	if len(stages) == 0 {
		return in.And(wanted)
	}
	return x.walk(stages[0], in, x.walkChain(stages[1:], x.output(stages[0], in), wanted, timed), timed)
}

// output returns those of the input families that f can pass.
func (x *Index) output(f Filter, in Set) Set {
	var either []Filter
	switch f := f.GetFilter().(type) {
	case *btpb.RowFilter_BlockAllFilter:
	case *btpb.RowFilter_FamilyNameRegexFilter:
		return in.And(x.matching(f.FamilyNameRegexFilter))
	case *btpb.RowFilter_ColumnRangeFilter:
		return in.And(x.Of(f.ColumnRangeFilter.GetFamilyName()))
	case *btpb.RowFilter_Chain_:
		for _, sub := range f.Chain.GetFilters() {
			in = x.output(sub, in)
		}
		return in
	case *btpb.RowFilter_Interleave_:
		either = f.Interleave.GetFilters()
	case *btpb.RowFilter_Condition_:
		either = branches(f.Condition)
	default:
		return in
	}
	var out Set
	for _, sub := range either {
		out = out.Or(x.output(sub, in))
	}
	return out
}

// matching returns the families that a regex can match.
func (x *Index) matching(pattern string) Set {
	s, ok := x.patterns.Get(pattern)
	if !ok {
		s = x.match(pattern)
		x.patterns.Add(pattern, s)
	}
	return s
}

func (x *Index) match(pattern string) Set {
	var s Set
	if names, ok := literals(pattern); ok {
		for _, name := range names {
			s = s.Or(x.Of(name))
		}
		return s
	}
	re, err := compile(pattern)
	if err != nil {
		return All // the server will judge it
	}
	for name, set := range x.sets {
		if re.MatchString(name) {
			s = s.Or(set)
		}
	}
	return s.Or(Others)
}
