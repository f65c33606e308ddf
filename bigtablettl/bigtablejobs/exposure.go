package bigtablejobs

import (
	"context"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btschema"
	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/readfilter"
)

// exposures are by family.
type exposures map[string]jobs.Exposure

func (e exposures) Plus(other exposures) exposures {
	sum := exposures{}
	maps.Copy(sum, e)
	for family, exposure := range other {
		sum[family] = sum[family].Plus(exposure)
	}
	return sum
}

// A ruleChange is a family's present rule, as far as a max age and a limit on
// versions tell it. What an intersection drops besides counts as live, which can
// only make apply refuse more.
type ruleChange struct {
	before                        *btformat.Family
	versionsBefore, versionsAfter int32 // 0 for no limit
}

// measure scans the families whose rules are to change.
func (j *Jobs) measure(ctx context.Context, opts jobs.Options, actual map[string]*adminpb.ColumnFamily, updates map[string]*adminpb.GcRule) (jobs.Result[exposures], error) {
	names, changes, settings := slices.Sorted(maps.Keys(updates)), map[string]ruleChange{}, ""
	for _, name := range names {
		old := actual[name].GetGcRule()
		rule, err := readfilter.FromGCRule(old)
		if err != nil {
			return jobs.Result[exposures]{}, err
		}
		change := ruleChange{before: btformat.Plain(name, rule)}
		_, change.versionsBefore, _ = btschema.Shape(old)
		_, change.versionsAfter, _ = btschema.Shape(updates[name])
		changes[name], settings = change, settings+btschema.Describe(old)+" "
	}
	visit := func(ctx context.Context, rows []row, w *jobrun.Worker[span, exposures]) error {
		now := j.cfg.Now()
		for i := range rows {
			counts := w.Counts(rows[i].customer)
			if *counts == nil {
				*counts = exposures{}
			}
			for name := range rows[i].cells {
				err := j.eachItem(ctx, &rows[i], j.families[name], now, func(c cell, it judge.Item) {
					(*counts)[name] = (*counts)[name].Plus(changes[name].exposes(&c, &it, now))
				})
				if err != nil {
					return err
				}
			}
		}
		return nil
	}
	return scan[exposures]{name: "apply", settings: settings, filter: inFamilies(names), visit: visit}.run(ctx, j, opts)
}

// exposes judges one cell. after is what the cell is under the new rule.
func (rc ruleChange) exposes(c *cell, after *judge.Item, now time.Time) jobs.Exposure {
	surplus := func(limit int32) bool { return limit > 0 && c.newer >= int(limit) }
	before := expiry.Info{Expires: rc.before.Expiry(c.Stored)}
	goneBefore, goneAfter := before.Expired(now) || surplus(rc.versionsBefore), after.Expired(now) || surplus(rc.versionsAfter)
	order := expiry.Compare(after.Expires, before.Expires)
	switch {
	case goneBefore && goneAfter:
		return jobs.Exposure{}
	case goneBefore:
		return jobs.Exposure{Revived: 1}
	case goneAfter && rc.before.Ageless && c.Recorded && retimeWould(after, now) == judge.Unchanged:
		// The wrapper wrote it, the policy agrees that it is expired, and the family
		// has since lost its rule.
		return jobs.Exposure{Expired: 1, ExpiredBytes: after.Bytes}
	case goneAfter, order < 0 && rc.cutsShort(c, after, now):
		return jobs.Exposure{Live: 1, LiveBytes: after.Bytes}
	case order < 0:
		return jobs.Exposure{Sooner: 1}
	case order > 0:
		return jobs.Exposure{Later: 1}
	default:
		return jobs.Exposure{}
	}
}

// timeToRetime is the least life that a family's first max age must leave to a
// cell that the policy would keep longer. Retime can only run once the rule is set.
const timeToRetime = 7 * 24 * time.Hour

// cutsShort reports whether a cell that gets an earlier expiry is wanted for longer.
func (rc ruleChange) cutsShort(c *cell, after *judge.Item, now time.Time) bool {
	switch {
	case after.Policy.IsHold():
		return true
	case rc.before.Ageless:
		it := *after
		if !c.Recorded && it.Shift > 0 {
			it.Written = btformat.Time(c.Stored) // as in a table that is being adopted
		}
		return (it.Nameless || retimeWould(&it, now) == judge.Extended) && it.Expired(now.Add(timeToRetime))
	case c.Recorded:
		outcome := retimeWould(after, now)
		return outcome == judge.Extended || outcome == judge.CallerChose || outcome == judge.NoLifetime
	}
	// Its timestamp may be shifted, which would hide how long it is meant to live.
	// The new max age is right for it only where that is the policy's lifetime too.
	return after.Policy != expiry.After(time.Duration(after.Shift)) || btformat.Time(c.Stored).After(now)
}

func retimeWould(it *judge.Item, now time.Time) judge.Outcome {
	outcome, _ := judge.Decide(it, now, &jobs.RetimeOptions{})
	return outcome
}
