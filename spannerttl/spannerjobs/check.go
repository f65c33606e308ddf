package spannerjobs

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/spanner"
	"google.golang.org/grpc/codes"

	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/jobs"
)

// collectorDelay is how far behind Spanner's collector typically is, at most.
const collectorDelay = 72 * time.Hour

// Check holds the configuration against the schema, and asks Spanner how its
// collector is faring. It reads no row.
func (j *Jobs) Check(ctx context.Context) ([]jobs.Finding, error) {
	bare, s, err := j.db.schemas(ctx)
	if err != nil {
		return nil, err
	}
	c := checker{name: j.name, dialect: s.Dialect}
	for _, m := range bare.CompareAll(j.db.setups)[j.name] {
		c.add(jobs.Drift, "", m.Problem, m.DDL)
	}
	t := s.Table(j.name)
	if t == nil {
		return c.findings, nil
	}
	if t.Err != nil && c.findings == nil {
		c.add(jobs.Drift, "", t.Err.Error(), "")
	}
	c.links(t)
	if t.Policy == nil {
		return c.findings, nil
	}
	c.indexes(t)
	if t.Policy.Pending {
		c.add(jobs.Warning, "", "deletion is not switched on, so expired rows are hidden but stay stored",
			"backfill with retime, stop allowing a missing policy, then apply")
	} else {
		err = c.collector(ctx, j.db, t)
	}
	return c.findings, err
}

type checker struct {
	name     string
	dialect  spannerschema.Dialect
	findings []jobs.Finding
}

func (c *checker) add(severity jobs.Severity, object, problem, fix string) {
	c.findings = append(c.findings, jobs.Finding{Table: c.name, Object: object, Severity: severity, Problem: problem, Fix: fix})
}

func (c *checker) links(t *spannerschema.Table) {
	for _, l := range t.Descent() {
		switch {
		case l.Blocks():
			c.add(jobs.Drift, l.Child.Name, l.String()+" does not cascade, so an expired row with children cannot be deleted", c.dialect.MakeCascade(l))
		case !l.Cascade:
			c.add(jobs.Warning, l.Child.Name, l.String()+" is not enforced, so its rows outlive an expired parent", c.dialect.MakeCascade(l))
		}
	}
}

func (c *checker) indexes(t *spannerschema.Table) {
	column := t.Policy.Column
	for _, ix := range t.Indexes {
		switch {
		case ix.Managed || ix.Special:
		case len(ix.Key) > 0 && ix.Key[0].Column == column:
			c.add(jobs.Warning, ix.Name, "the index starts with "+column.Name+", so new rows all go to one server",
				"start it with a column whose values are spread out")
		case !ix.Covers(column):
			c.add(jobs.Warning, ix.Name, "the index does not store "+column.Name+", so each read through it also reads the table",
				c.dialect.StoreColumn(ix.Name, column.Name))
		}
	}
}

func (c *checker) collector(ctx context.Context, db *Database, t *spannerschema.Table) error {
	err := db.client.Single().Query(ctx, spanner.Statement{
		SQL: "SELECT processed_watermark, undeletable_rows, min_undeletable_timestamp, CURRENT_TIMESTAMP FROM spanner_sys.row_deletion_policies WHERE table_name = " +
			c.dialect.Param(1),
		Params: map[string]any{"p1": t.Name},
	}).Do(func(r *spanner.Row) error {
		var watermark, oldest, now spanner.NullTime
		var undeletable spanner.NullInt64
		if err := r.Columns(&watermark, &undeletable, &oldest, &now); err != nil {
			return err
		}
		if undeletable.Int64 > 0 {
			c.add(jobs.Drift, "", fmt.Sprintf("Spanner cannot delete %d expired rows, the oldest stamped %s, most likely because too much cascades from them", undeletable.Int64, oldest),
				"give the child tables their own deletion policy, or purge them first")
		}
		switch {
		case !watermark.Valid:
			c.add(jobs.Note, "", "the collector has not yet been through the table", "")
		case now.Time.Sub(watermark.Time) > collectorDelay:
			c.add(jobs.Warning, "", fmt.Sprintf("the collector's watermark, %s, is over three days old", watermark), "check the instance's CPU load, or purge")
		default:
			c.add(jobs.Note, "", fmt.Sprintf("the collector's watermark is %s", watermark), "")
		}
		return nil
	})
	switch spanner.ErrCode(err) {
	case codes.PermissionDenied:
		c.add(jobs.Warning, "", "the collector's state is not known: this role may not read SPANNER_SYS", "grant it the role spanner_sys_reader")
	case codes.InvalidArgument, codes.NotFound:
		c.add(jobs.Note, "", "the collector's state is not known: this server, like the emulator, has no SPANNER_SYS.ROW_DELETION_POLICIES", "")
	default:
		return err
	}
	return nil
}
