package bigtablejobs

import (
	"context"
	"fmt"
	"maps"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"google.golang.org/protobuf/proto"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btschema"
	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/jobs"
)

// Apply creates the table and families that the Config needs, and changes the GC
// rules that differ from it.
//
// It scans each family whose rule would change. If the new rule would let the
// collector take a cell that is live under the old one, or cut short a hold or a
// lifetime that is still wanted, it changes nothing and returns [jobs.ErrRefused].
func (j *Jobs) Apply(ctx context.Context, opts jobs.ApplyOptions) (jobs.Plan, error) {
	if err := opts.Validate(); err != nil {
		return jobs.Plan{}, err
	}
	actual, exists, err := j.readFamilies(ctx)
	if err != nil {
		return jobs.Plan{}, err
	}
	plan, updates := j.planSchema(actual, exists)
	if len(updates) > 0 {
		found, err := j.measure(ctx, opts.Options, actual, updates)
		if err != nil {
			return plan, err
		}
		for i := range plan.Changes {
			j.weigh(&plan.Changes[i], actual[plan.Changes[i].Object].GetGcRule(), found)
		}
	}
	return jobrun.CarryOut(plan, opts, func() error {
		if err := j.updateRules(ctx, actual, updates); err != nil || len(plan.Changes) == len(updates) {
			return err
		}
		return bigtablettl.Provision(ctx, j.admin, j.schema.ID, j.cfg)
	})
}

// planSchema also returns the new rules of existing families.
func (j *Jobs) planSchema(actual map[string]*adminpb.ColumnFamily, tableExists bool) (jobs.Plan, map[string]*adminpb.GcRule) {
	plan, updates := jobs.Plan{Unit: unit}, map[string]*adminpb.GcRule{}
	if !tableExists {
		plan.Changes = append(plan.Changes, jobs.Change{Table: j.schema.ID, Action: "create the table"})
	}
	for _, name := range j.names {
		f, old := j.families[name], actual[name]
		if btschema.Check(f, old) == nil {
			continue
		}
		rule := newRule(f, old.GetGcRule())
		change := jobs.Change{Table: j.schema.ID, Object: name}
		if old == nil {
			change.Action = fmt.Sprintf("create family %q with the GC rule %s", name, btschema.Describe(rule))
		} else if problem := mismatch(f, &adminpb.ColumnFamily{GcRule: rule, ValueType: old.GetValueType()}); problem != "" {
			change.Action, change.Refusal = fmt.Sprintf("change the type of family %q", name), "the family "+problem
		} else {
			change.Action = fmt.Sprintf("change the GC rule of family %q from %s to %s", name, btschema.Describe(old.GetGcRule()), btschema.Describe(rule))
			updates[name] = rule
		}
		plan.Changes = append(plan.Changes, change)
	}
	return plan, updates
}

// newRule keeps a limit on versions where the family allows one: without it,
// overwritten values would show again.
func newRule(f *btformat.Family, old *adminpb.GcRule) *adminpb.GcRule {
	_, versions, _ := btschema.Shape(old)
	if versions == 0 || f.Versions != btformat.KeepLatest {
		return btschema.Rule(f)
	}
	return &adminpb.GcRule{Rule: &adminpb.GcRule_Union_{Union: &adminpb.GcRule_Union{
		Rules: []*adminpb.GcRule{btschema.Rule(f), {Rule: &adminpb.GcRule_MaxNumVersions{MaxNumVersions: versions}}},
	}}}
}

// weigh adds to a change what the scan found, and refuses it if that is live data.
func (j *Jobs) weigh(change *jobs.Change, old *adminpb.GcRule, found jobs.Result[exposures]) {
	jobrun.Expose(change, found, func(e exposures) jobs.Exposure { return e[change.Object] })
	if change.Exposes.Live == 0 {
		return
	}
	wayOut := "keep the max age, give the shorter lifetime in the policy, and use retime to shorten"
	switch maxAge, _, _ := btschema.Shape(old); {
	case j.families[change.Object].Shift == 0:
		wayOut = "cells with real timestamps need the Offset strategy, and expiry timestamps a new family"
	case maxAge == 0:
		wayOut = "choose a max age of over a week more than the oldest cell's age; if a customer is under hold, " +
			"apply a copy of the policy that gives them never, and then run retime with the real one"
	}
	change.Refusal = fmt.Sprintf("it would lose %d live or held cells, at once or before their time; %s", change.Exposes.Live, wayOut)
}

// updateRules makes all of the updates or none.
func (j *Jobs) updateRules(ctx context.Context, planned map[string]*adminpb.ColumnFamily, updates map[string]*adminpb.GcRule) error {
	if len(updates) == 0 {
		return nil
	}
	actual, err := j.schema.Families(ctx)
	if err != nil {
		return err
	}
	if !maps.EqualFunc(actual, planned, func(a, b *adminpb.ColumnFamily) bool { return proto.Equal(a, b) }) {
		return fmt.Errorf("%w: the families of table %s changed while the plan was made; run apply again", jobs.ErrRefused, j.schema.ID)
	}
	req := &adminpb.ModifyColumnFamiliesRequest{Name: j.schema.Path()}
	for name, rule := range updates {
		req.Modifications = append(req.Modifications, &adminpb.ModifyColumnFamiliesRequest_Modification{
			Id: name, Mod: &adminpb.ModifyColumnFamiliesRequest_Modification_Update{Update: &adminpb.ColumnFamily{GcRule: rule}},
		})
	}
	_, err = j.schema.Client.ModifyColumnFamilies(ctx, req)
	return err
}
