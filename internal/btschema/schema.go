// Package btschema reads a Bigtable table's families, and holds them against
// the configuration.
package btschema

import (
	"context"
	"fmt"
	"strings"
	"time"

	"cloud.google.com/go/bigtable"
	admin "cloud.google.com/go/bigtable/admin/apiv2"
	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// A Table is one table as the admin API sees it.
type Table struct {
	Client       *admin.BigtableTableAdminClient
	Instance, ID string
}

// Open names a table. It makes no call.
func Open(a *bigtable.AdminClient, table string) (Table, error) {
	instance, err := btclient.InstancePath(a)
	return Table{a.TableAdminClientV2(), instance, table}, err
}

// Path returns the table's resource name.
func (t Table) Path() string { return t.Instance + "/tables/" + t.ID }

// Families reads the table's families.
func (t Table) Families(ctx context.Context) (map[string]*adminpb.ColumnFamily, error) {
	table, err := t.Client.GetTable(ctx, &adminpb.GetTableRequest{Name: t.Path(), View: adminpb.Table_SCHEMA_VIEW})
	return table.GetColumnFamilies(), err
}

// MaxAge returns the max age that a managed family must have.
func MaxAge(f *btformat.Family) time.Duration {
	if f.Shift == 0 {
		return time.Second
	}
	return time.Duration(f.Shift)
}

// Rule returns the GC rule that a managed family must have.
func Rule(f *btformat.Family) *adminpb.GcRule {
	return &adminpb.GcRule{Rule: &adminpb.GcRule_MaxAge{MaxAge: durationpb.New(MaxAge(f))}}
}

// Shape takes apart a rule that is one max age, or a union of one with limits
// on versions. versions is 0 if there is no limit. ok is false for other rules.
func Shape(rule *adminpb.GcRule) (maxAge time.Duration, versions int32, ok bool) {
	ages := 0
	for todo := []*adminpb.GcRule{rule}; len(todo) > 0; todo = todo[1:] {
		switch r := todo[0].GetRule().(type) {
		case *adminpb.GcRule_MaxAge:
			maxAge = r.MaxAge.AsDuration()
			ages++
		case *adminpb.GcRule_MaxNumVersions:
			if versions == 0 || r.MaxNumVersions < versions {
				versions = r.MaxNumVersions
			}
		case *adminpb.GcRule_Union_:
			todo = append(todo, r.Union.GetRules()...)
		default:
			return 0, 0, false
		}
	}
	return maxAge, versions, ages == 1
}

// Check holds a managed family against the real one, which is nil if the table
// lacks it. The error matches expiry.ErrSchemaMismatch.
func Check(f *btformat.Family, real *adminpb.ColumnFamily) error {
	problem := mismatch(f, real)
	if problem == "" {
		return nil
	}
	return refusal.Errorf("%w: family %q %s", expiry.ErrSchemaMismatch, f.Name, problem)
}

func mismatch(f *btformat.Family, real *adminpb.ColumnFamily) string {
	const apply = "`cloudttl apply`, which first shows what the change would do to stored data"
	maxAge, versions, simple := Shape(real.GetGcRule())
	has := fmt.Sprintf("has the GC rule %s, but its configuration needs exactly %s", Describe(real.GetGcRule()), Describe(Rule(f)))
	aggregate := real.GetValueType().GetAggregateType() != nil
	switch {
	case real == nil:
		return "does not exist; create it with cloudttl apply or bigtablettl.Provision"
	case aggregate && (f.Versions != btformat.KeepPerExpiry || f.Sidecar):
		return "is an aggregate family; configure it with KeepPerExpiry and no sidecar"
	case f.Aggregate && !aggregate:
		return "is not an aggregate family; leave Aggregate unset, or use a new family"
	case f.Shift == 0 && (!simple || maxAge != MaxAge(f)):
		return has + "; that rule would collect cells with real timestamps at once, so for such cells use the Offset strategy, and for expiry timestamps a new family"
	case !simple:
		return has + "; change the rule with " + apply
	case maxAge != MaxAge(f):
		return has + "; another max age moves the expiry of every stored cell, so set MaxAge to the family's, or change the rule with " + apply
	case versions > 0 && f.Versions != btformat.KeepLatest:
		return has + "; a limit on versions would collect live ones, so use KeepLatest, or remove the limit with cloudttl apply or bigtablettl.Provision"
	}
	return ""
}

// Describe spells a GC rule in words.
func Describe(rule *adminpb.GcRule) string {
	list := func(name string, rules []*adminpb.GcRule) string {
		parts := make([]string, len(rules))
		for i, r := range rules {
			parts[i] = Describe(r)
		}
		return name + "(" + strings.Join(parts, ", ") + ")"
	}
	switch r := rule.GetRule().(type) {
	case *adminpb.GcRule_MaxAge:
		return "max age " + expiry.After(r.MaxAge.AsDuration()).String()
	case *adminpb.GcRule_MaxNumVersions:
		return fmt.Sprintf("max versions %d", r.MaxNumVersions)
	case *adminpb.GcRule_Union_:
		return list("union", r.Union.GetRules())
	case *adminpb.GcRule_Intersection_:
		return list("intersection", r.Intersection.GetRules())
	default:
		return "never (no max age)"
	}
}
