package readfilter

import (
	"math"
	"slices"
	"time"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// A Rule says which cells of a family are garbage. The zero Rule keeps all.
type Rule struct {
	// steps rise in age and fall in versions. Any tree of rules comes to this:
	// the older a cell is, the nearer the top of its column it must be to stay.
	steps []step
}

// A step keeps, of the cells that are at least age old, those among the newest
// versions of their column.
type step struct {
	age      time.Duration
	versions int32
}

const (
	anyAge      time.Duration = math.MinInt64 // cells may be stamped in the future
	allVersions int32         = math.MaxInt32
)

// MaxAge drops a cell from the instant that it is d old. MaxAge(0) is the rule
// for timestamps that are expiry times.
func MaxAge(d time.Duration) Rule { return Rule{[]step{{d, 0}}} }

// MaxVersions drops all but the n cells of each column with the highest timestamps.
func MaxVersions(n int32) Rule { return Rule{[]step{{anyAge, max(n, 0)}}} }

// Union drops the cells that any of the rules drops.
func Union(rules ...Rule) Rule { return combine(rules, slices.Min[[]int32]) }

// Intersection drops the cells that all of the rules drop. With no rules it drops none.
func Intersection(rules ...Rule) Rule { return combine(rules, slices.Max[[]int32]) }

func combine(rules []Rule, pick func([]int32) int32) Rule {
	var ages []time.Duration
	for _, r := range rules {
		for _, s := range r.steps {
			ages = append(ages, s.age)
		}
	}
	slices.Sort(ages)
	var combined Rule
	kept := make([]int32, len(rules))
	for _, age := range ages {
		for i, r := range rules {
			kept[i] = r.versionsAt(age)
		}
		if n := pick(kept); n < combined.versionsAt(age) {
			combined.steps = append(combined.steps, step{age, n})
		}
	}
	return combined
}

func (r Rule) versionsAt(age time.Duration) int32 {
	n := allVersions
	for _, s := range r.steps {
		if s.age <= age {
			n = s.versions
		}
	}
	return n
}

// MaxAge returns the age at which the rule drops even a column's newest cell.
// It returns false if there is none, as under an intersection with MaxVersions.
func (r Rule) MaxAge() (time.Duration, bool) {
	if n := len(r.steps); n > 0 && r.steps[n-1].versions == 0 {
		return max(r.steps[n-1].age, 0), true
	}
	return 0, false
}

// FromGCRule converts a rule as the admin API returns it. Nil keeps all cells.
// A kind of rule that this package does not know is [expiry.ErrUnsupported].
func FromGCRule(gc *adminpb.GcRule) (Rule, error) {
	switch kind := gc.GetRule().(type) {
	case *adminpb.GcRule_MaxAge:
		return MaxAge(kind.MaxAge.AsDuration()), nil
	case *adminpb.GcRule_MaxNumVersions:
		return MaxVersions(kind.MaxNumVersions), nil
	case *adminpb.GcRule_Union_:
		return fromGCRules(kind.Union.GetRules(), Union)
	case *adminpb.GcRule_Intersection_:
		return fromGCRules(kind.Intersection.GetRules(), Intersection)
	}
	if gc.GetRule() != nil || len(gc.ProtoReflect().GetUnknown()) > 0 {
		return Rule{}, refusal.Errorf("%w: a GC rule is of a kind that is newer than this library; upgrade cloudttl", expiry.ErrUnsupported)
	}
	return Rule{}, nil
}

func fromGCRules(gcs []*adminpb.GcRule, join func(...Rule) Rule) (Rule, error) {
	rules := make([]Rule, len(gcs))
	for i, gc := range gcs {
		var err error
		if rules[i], err = FromGCRule(gc); err != nil {
			return Rule{}, err
		}
	}
	return join(rules...), nil
}
