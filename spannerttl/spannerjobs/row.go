package spannerjobs

import (
	"context"
	"time"

	"cloud.google.com/go/spanner"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
)

// A row is a stored row.
type row struct {
	values   []*structpb.Value // of its table's columns
	customer string
	item     judge.Item // with its own expiry

	// Set by inherit, where an ancestor expires before the row itself.
	ancestor *table
	expires  time.Time // the earliest of its own expiry and its ancestors'
	// above is the hold, or the lack of a name, that protects an expired ancestor.
	above judge.Today
	// unheld is the table of an ancestor that has an expiry and no hold to lift it.
	unheld *table
}

// id is the row's identity within its table.
func (t *table) id(r *row) string { return identity(t.key(r)) }

func (t *table) key(r *row) []*structpb.Value { return r.values[:len(t.Key)] }

// decode fills r from a stored row that starts with t's columns. It reuses r's values.
func (t *table) decode(stored *spanner.Row, r *row) {
	*r = row{values: r.values[:0]}
	for i := range stored.Size() {
		v := stored.ColumnValue(i)
		if r.item.Bytes += size(stored.ColumnType(i), v); i < len(t.columns) {
			r.values = append(r.values, v)
		}
	}
	stamp, stamped := r.time(t.stamp)
	if stamped {
		r.item.Expires = t.rule.Shift.Expiry(stamp)
	}
	r.item.Written, _ = r.time(t.sidecar)
	r.item.Unstamped = !stamped && r.item.Written.IsZero()
	// Before the table was wrapped, such a column held the write time.
	r.item.Ambiguous = t.rule.Shift > 0 && r.item.Written.IsZero() && !r.item.Expires.IsZero()
	r.expires = r.item.Expires
	if t.customer >= 0 {
		r.customer = r.values[t.customer].GetStringValue()
	}
}

// time returns the timestamp at a place, and false for NULL or no place.
func (r *row) time(place int) (time.Time, bool) {
	if place < 0 || spannerplan.IsNull(r.values[place]) {
		return time.Time{}, false
	}
	return spannerplan.Time(r.values[place])
}

func (r *row) expired(now time.Time) bool { return expiry.Info{Expires: r.expires}.Expired(now) }

// ask puts each row to today's policy.
func (t *table) ask(ctx context.Context, rows []row) (err error) {
	for i := range rows {
		if r := &rows[i]; i > 0 && r.customer == rows[i-1].customer {
			r.item.Today = rows[i-1].item.Today
		} else if r.item.Today, err = judge.Ask(ctx, t.rule, expiry.Target{Table: t.ConfigName, Customer: r.customer}); err != nil {
			return err
		}
	}
	return nil
}
