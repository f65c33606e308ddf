package spannerjobs

import (
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerplan"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/jobs"
)

// Inspect explains one stored row, expired or not. The key has a text for each
// key column: a timestamp in RFC 3339 form, bytes as they are, and NULL as "NULL".
func (j *Jobs) Inspect(ctx context.Context, key []jobs.Key, o jobs.InspectOptions) (jobs.Inspection, error) {
	t, err := j.open(ctx)
	if err != nil {
		return jobs.Inspection{}, err
	}
	values, err := t.parseKey(key)
	if err != nil {
		return jobs.Inspection{}, err
	}
	tx, rows, w := t.db.client.Single(), make([]row, 0, 1), width(o.Values)
	entry := jobs.Entry{Column: jobs.Key(t.Policy.Column.Name)}
	err = t.read(ctx, tx, keyOf(values), w, 0).Do(func(stored *spanner.Row) error {
		rows = rows[:1]
		if t.decode(stored, &rows[0]); o.Values {
			entry.Columns = map[string]jobs.Key{}
			for i, c := range t.fetched(w) {
				entry.Columns[c.Name] = jobs.Key(text(stored.ColumnType(i), stored.ColumnValue(i)))
			}
		}
		return nil
	})
	if err != nil {
		return jobs.Inspection{}, err
	}
	if len(rows) == 0 {
		return jobs.Inspection{}, refusal.Errorf("%w: table %s stores no row with that key", expiry.ErrNotFound, t.Name)
	}
	readAt, err := tx.Timestamp()
	now := t.db.clockFrom(readAt)().UTC()
	if err == nil {
		err = t.ask(ctx, rows)
	}
	if err == nil {
		err = t.inherit(ctx, t.db.latest, rows, now)
	}
	if err != nil {
		return jobs.Inspection{}, err
	}
	r := &rows[0]
	t.explain(r, now, &entry)
	return jobs.Inspection{Table: j.name, Key: t.keyText(r), Customer: jobs.Key(r.customer), Now: now, Entries: []jobs.Entry{entry}}, nil
}

func (t *table) explain(r *row, now time.Time, e *jobs.Entry) {
	e.Stored, _ = r.time(t.stamp)
	e.Written, e.Expires = r.item.Written, r.expires
	if !r.item.Policy.IsZero() {
		e.Policy = r.item.Policy.String()
	}
	switch {
	case !r.expired(now):
	case r.ancestor != nil:
		e.Hidden = "it expired with a row of table " + r.ancestor.Name + ", from which deletes cascade"
	default:
		e.Hidden = "it has expired"
	}
}

func (t *table) keyText(r *row) jobs.Key {
	parts := make([]string, len(t.Key))
	for i, part := range t.Key {
		parts[i] = text(part.Wire, r.values[i])
	}
	return jobs.Key("(" + strings.Join(parts, ", ") + ")")
}

func (t *table) parseKey(key []jobs.Key) ([]*structpb.Value, error) {
	if len(key) != len(t.Key) {
		return nil, fmt.Errorf("%w: the key of table %s is %v, so give %d values, not %d",
			jobs.ErrInvalid, t.Name, spannerschema.ColumnNames(spannerschema.KeyColumns(t.Key)), len(t.Key), len(key))
	}
	values := make([]*structpb.Value, len(key))
	for i, part := range t.Key {
		var err error
		if values[i], err = parseValue(part.Column, string(key[i])); err != nil {
			return nil, fmt.Errorf("%w: key column %s is %s: %w", jobs.ErrInvalid, part.Name, part.Type, err)
		}
	}
	return values, nil
}

func parseValue(c *spannerschema.Column, s string) (*structpb.Value, error) {
	if s == nullText && !c.NotNull {
		return structpb.NewNullValue(), nil
	}
	switch c.Code {
	case spannerpb.TypeCode_BOOL:
		b, err := strconv.ParseBool(s)
		return structpb.NewBoolValue(b), err
	case spannerpb.TypeCode_INT64, spannerpb.TypeCode_ENUM:
		n, err := strconv.ParseInt(s, 10, 64)
		return structpb.NewStringValue(strconv.FormatInt(n, 10)), err
	case spannerpb.TypeCode_FLOAT64:
		f, err := strconv.ParseFloat(s, 64)
		if v := structpb.NewNumberValue(f); math.IsNaN(f) || math.IsInf(f, 0) {
			return structpb.NewValue(v.AsInterface()) // these travel as text
		}
		return structpb.NewNumberValue(f), err
	case spannerpb.TypeCode_TIMESTAMP:
		at, err := time.Parse(time.RFC3339Nano, s)
		return spannerplan.Timestamp(at), err
	case spannerpb.TypeCode_DATE:
		_, err := time.Parse(time.DateOnly, s)
		return structpb.NewStringValue(s), err
	case spannerpb.TypeCode_BYTES:
		return structpb.NewStringValue(base64.StdEncoding.EncodeToString([]byte(s))), nil
	}
	return structpb.NewValue(s) // which checks that it is UTF-8
}
