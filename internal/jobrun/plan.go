package jobrun

import (
	"fmt"

	"github.com/cloudttl/cloudttl/jobs"
)

// Expose gives a change what a scan found that it would expose, in all and by
// customer. pick takes that change's share of the scan's counts.
func Expose[T jobs.Counts[T]](change *jobs.Change, found jobs.Result[T], pick func(T) jobs.Exposure) {
	change.Exposes = pick(found.Total)
	for _, c := range found.Customers {
		if e := pick(c.Counts); e != (jobs.Exposure{}) {
			change.Customers = append(change.Customers, jobs.Customer[jobs.Exposure]{Name: c.Name, Counts: e})
		}
	}
}

// CarryOut shows a plan to the caller, and then calls execute, unless this is a
// dry run or the plan refuses a change.
func CarryOut(plan jobs.Plan, o jobs.ApplyOptions, execute func() error) (jobs.Plan, error) {
	if o.Planned != nil {
		o.Planned(plan)
	}
	for _, c := range plan.Changes {
		if c.Refusal != "" {
			return plan, fmt.Errorf("%w: table %s: %s: %s", jobs.ErrRefused, c.Table, c.Action, c.Refusal)
		}
	}
	if !o.Execute {
		return plan, nil
	}
	err := execute()
	plan.Executed = err == nil
	return plan, err
}
