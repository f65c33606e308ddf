package spannerttl

import (
	"context"
	"fmt"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// loss says what switching deletion on for t would lose against the caller's
// wish. It returns "" if that is nothing.
func (p provisioner) loss(ctx context.Context, t *spannerschema.Table, mayDelete int64) (string, error) {
	column := t.Column(p.cfg.Tables[t.ConfigName].Column)
	if column == nil {
		return "", nil // it is about to be added, so it is NULL in every row
	}
	d := p.schema.Dialect
	stamp, now, params := d.Quote(column.Name), "CURRENT_TIMESTAMP", map[string]any{}
	if p.cfg.Now != nil {
		now, params["p1"] = d.Param(1), p.cfg.Now()
	}
	expiring := stamp + " < '2901-01-01T00:00:00Z'" // any later means never
	var mortal, past int64
	err := p.client.Single().Query(ctx, spanner.Statement{
		SQL:    fmt.Sprintf("SELECT COUNT(*), COUNT(CASE WHEN %s <= %s THEN 1 END) FROM %s WHERE %s", stamp, now, d.Quote(t.Name), expiring),
		Params: params,
	}).Do(func(r *spanner.Row) error { return r.Columns(&mortal, &past) })
	if err != nil || mortal == 0 {
		return "", err
	}
	if past > mayDelete {
		return fmt.Sprintf("a deletion policy would delete %d rows whose %s is in the past, and %d were expected. If they have expired, allow them in ProvisionOptions.MayDelete. "+
			"If the column holds write times, or the table had a policy of more than 0 days before a restore, add a policy with that interval yourself", past, column.Name, mayDelete), nil
	}
	if held, err := p.anyHeld(ctx, t, expiring); held || err != nil {
		return "a customer under hold has rows with an expiry, which a deletion policy would delete; apply the hold with the retime job first", err
	}
	for _, l := range t.Descent() {
		if held, err := p.heldBelow(ctx, l); held || err != nil {
			return "deletes would cascade to table " + l.Child.Name + ", where a customer under hold has rows; use the apply job, which judges each row", err
		}
	}
	return "", nil
}

func (p provisioner) heldBelow(ctx context.Context, l *spannerschema.Link) (bool, error) {
	if !l.Cascade {
		return false, nil
	}
	return p.anyHeld(ctx, l.Child, "TRUE")
}

// anyHeld reports whether a row of t that meets a condition is under hold.
func (p provisioner) anyHeld(ctx context.Context, t *spannerschema.Table, condition string) (held bool, err error) {
	policy := p.cfg.Tables[t.ConfigName].Policy
	if policy == nil {
		return false, nil
	}
	d, customer := p.schema.Dialect, "''"
	if t.Customer != nil {
		customer = d.Quote(t.Customer.Name)
	}
	query := fmt.Sprintf("SELECT DISTINCT %s FROM %s WHERE %s", customer, d.Quote(t.Name), condition)
	err = p.client.Single().Query(ctx, spanner.NewStatement(query)).Do(func(r *spanner.Row) error {
		l, err := policy.Lifetime(ctx, expiry.Target{Table: t.ConfigName, Customer: r.ColumnValue(0).GetStringValue()})
		if err != nil {
			return refusal.Errorf("%w: table %s: the policy failed: %w", expiry.ErrNoLifetime, t.Name, err)
		}
		held = held || l.IsHold()
		return nil
	})
	return held, err
}
