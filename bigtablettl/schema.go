package bigtablettl

import (
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btschema"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/readfilter"
)

// A family is what is known of one column family.
type family struct {
	btformat.Family
	gc        readfilter.Rule
	lifetimes expiry.Rule
	// anyColumn is set where the policy is known to treat all columns alike.
	anyColumn bool
	// broken is why the family cannot be used, if it cannot.
	broken error
}

// A schema is what is known of a table at one time. It never changes.
type schema struct {
	families map[string]*family
	visible  *readfilter.Table
	index    *btfilter.Index

	managed, sidecar, byWriteTime, broken btfilter.Set
	// shifted families are managed and have no sidecar: their timestamps are all there is.
	shifted btfilter.Set
}

func configuredFamilies(cfg Config) map[string]family {
	families := make(map[string]family, len(cfg.Families))
	for name, f := range cfg.Families {
		format := f.format(name)
		configured := family{
			Family:    *format,
			gc:        readfilter.MaxAge(time.Duration(format.Shift)),
			lifetimes: expiry.Rule{Policy: f.Policy, Shift: format.Shift, NeedsCustomer: cfg.Customer != nil},
		}
		switch f.Policy.(type) {
		case nil, expiry.Lifetime, expiry.PerCustomer, *expiry.Cache, interface{ Snapshot() expiry.PerCustomer }:
			configured.anyColumn = true
		}
		families[name] = configured
	}
	return families
}

// trustedSchema takes the configuration's word for the table's rules.
func trustedSchema(configured map[string]family) (*schema, error) {
	const fullTable = 100 // no room for other families
	families := make(map[string]*family, len(configured))
	for name, f := range configured {
		families[name] = &f
	}
	s, err := newSchema(families)
	if err == nil && !s.visible.Exact() && len(families) < fullTable {
		return nil, refusal.Errorf("%w: the families' names are too long for a filter that tells them from all others; use Open, which reads the others' names", expiry.ErrUnsupported)
	}
	return s, err
}

// checkedSchema holds the configuration against the table's real families.
func checkedSchema(configured map[string]family, actual map[string]*adminpb.ColumnFamily) (*schema, error) {
	families := make(map[string]*family, len(actual))
	for name, a := range actual {
		gc, err := readfilter.FromGCRule(a.GetGcRule())
		families[name] = &family{Family: *btformat.Plain(name, gc), gc: gc, broken: err}
	}
	for name, f := range configured {
		f.broken = btschema.Check(&f.Family, actual[name])
		f.Aggregate = actual[name].GetValueType().GetAggregateType() != nil
		if _, versions, _ := btschema.Shape(actual[name].GetGcRule()); versions > 0 {
			f.gc = readfilter.Union(f.gc, readfilter.MaxVersions(versions))
		}
		families[name] = &f
	}
	return newSchema(families)
}

func newSchema(families map[string]*family) (*schema, error) {
	rules := make(map[string]readfilter.Rule, len(families))
	for name, f := range families {
		rules[name] = f.gc
	}
	visible, err := readfilter.Compile(rules)
	if err != nil {
		return nil, err
	}
	s := &schema{families: families, visible: visible, index: btfilter.NewIndex(slices.Collect(maps.Keys(families)))}
	for name, f := range families {
		for set, member := range map[*btfilter.Set]bool{
			&s.managed: f.IsManaged(), &s.sidecar: f.Sidecar, &s.byWriteTime: f.ByWriteTime(),
			&s.shifted: f.IsManaged() && !f.Sidecar, &s.broken: f.broken != nil,
		} {
			if member {
				*set = set.Or(s.index.Of(name))
			}
		}
	}
	return s, nil
}

// family returns a family by name. One that the schema lacks has no rule.
func (s *schema) family(name string) *family {
	if f, ok := s.families[name]; ok {
		return f
	}
	return &family{Family: *btformat.Plain(name, readfilter.Rule{})}
}

func (s *schema) format(name string) *btformat.Family { return &s.family(name).Family }

// check returns why one of the families cannot be used, if one cannot.
func (s *schema) check(families btfilter.Set) error {
	if !families.Meets(s.broken) {
		return nil
	}
	return s.families[s.first(families.And(s.broken))].broken
}

// first names one member of a set that has a known family in it.
func (s *schema) first(families btfilter.Set) string { return s.index.Names(families)[0] }

// onlyManaged passes the cells of configured families.
func (s *schema) onlyManaged() btfilter.Filter {
	return btfilter.FamilyRegex(btfilter.OneOf(s.index.Names(s.managed)))
}
