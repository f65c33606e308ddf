package spannerttl

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// loss says what switching deletion on for t would lose against the caller's
// wish. It returns "" if that is nothing.
func (p provisioner) loss(ctx context.Context, t *spannerschema.Table) (string, error) {
	column := t.Column(p.cfg.Tables[t.ConfigName].Column)
	if column == nil {
		return "", nil // it is about to be added, so it is NULL in every row
	}
	below, err := p.protectionBelow(ctx, t)
	if err != nil {
		return "", err
	}
	now, err := p.now(ctx)
	if err != nil {
		return "", err
	}
	vouched := slices.ContainsFunc(p.options.AssumeExpiries, func(name string) bool { return p.schema.Table(name) == t })
	d, written := p.schema.Dialect, column
	if t.Sidecar != nil {
		written = t.Sidecar
	}
	query := fmt.Sprintf("SELECT %s, %s FROM %s WHERE %s IS NOT NULL",
		p.customerOf(t), d.QuoteColumns([]*spannerschema.Column{column, written}), d.Quote(t.Name), d.Quote(column.Name))
	var loss spannerschema.Loss
	err = p.eachRow(ctx, t, query, func(r *spanner.Row, today judge.Today) error {
		var stored, sidecar spanner.NullTime
		if err := r.Columns(nil, &stored, &sidecar); err != nil {
			return err
		}
		it := judge.Item{Today: today, Info: expiry.Info{Expires: expiry.Shift(0).Expiry(stored.Time)}}
		if t.Sidecar != nil {
			it.Written = sidecar.Time
		}
		if !it.Expires.IsZero() {
			loss.Add(&it, below, now, vouched)
		}
		return nil
	})
	if loss.Held > 0 && below.Policy.IsHold() {
		return "deletes would cascade to a table that has held rows; use the apply job, which follows each row's cascade", err
	}
	return loss.Refusal(column.Name, "ProvisionOptions.AssumeExpiries"), err
}

// protectionBelow returns the firmest protection of any row in a table to which
// deletes cascade from t.
func (p provisioner) protectionBelow(ctx context.Context, t *spannerschema.Table) (firmest judge.Today, err error) {
	for _, child := range t.Cascade()[1:] {
		if p.cfg.Tables[child.ConfigName].Policy == nil {
			continue
		}
		query := fmt.Sprintf("SELECT DISTINCT %s FROM %s", p.customerOf(child), p.schema.Dialect.Quote(child.Name))
		err := p.eachRow(ctx, child, query, func(_ *spanner.Row, today judge.Today) error {
			firmest = spannerschema.Firmer(firmest, today)
			return nil
		})
		if err != nil {
			return firmest, err
		}
	}
	return firmest, nil
}

// customerOf returns the SQL for the customer of a row of t.
func (p provisioner) customerOf(t *spannerschema.Table) string {
	if t.Customer == nil {
		return "''"
	}
	return p.schema.Dialect.Quote(t.Customer.Name)
}

// eachRow runs a query whose first column is a customer of t, and asks the policy
// about each row.
func (p provisioner) eachRow(ctx context.Context, t *spannerschema.Table, query string, visit func(*spanner.Row, judge.Today) error) error {
	cfg := p.cfg.Tables[t.ConfigName]
	rule := expiry.Rule{Policy: cfg.Policy, NeedsCustomer: cfg.CustomerColumn != ""}
	low := spanner.QueryOptions{Priority: spannerpb.RequestOptions_PRIORITY_LOW}
	return p.client.Single().QueryWithOptions(ctx, spanner.NewStatement(query), low).Do(func(r *spanner.Row) error {
		today, err := judge.Ask(ctx, rule, expiry.Target{Table: t.ConfigName, Customer: r.ColumnValue(0).GetStringValue()})
		if err != nil {
			return err
		}
		return visit(r, today)
	})
}

func (p provisioner) now(ctx context.Context) (time.Time, error) {
	if p.cfg.Now != nil {
		return p.cfg.Now(), nil
	}
	return spannerschema.ServerTime(ctx, p.client)
}
