package spannerjobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/api/iterator"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/jobs"
)

// maxSamples bounds the parts of a job, and so its checkpoint.
const maxSamples = 1024

// A span is a range of keys. An end may be a prefix of a key; the empty prefix,
// included, is the end of the table.
type span struct {
	From      wireKey `json:"from,omitempty"`
	To        wireKey `json:"to,omitempty"`
	AfterFrom bool    `json:"after_from,omitempty"`
	BeforeTo  bool    `json:"before_to,omitempty"`
}

// A wireKey is a key that survives JSON, NULLs included.
type wireKey []*structpb.Value

func (k *wireKey) UnmarshalJSON(data []byte) error {
	var list structpb.ListValue
	err := list.UnmarshalJSON(data)
	*k = list.GetValues()
	return err
}

func (s span) keys() spanner.KeyRange {
	r := spanner.KeyRange{Start: keyOf(s.From), End: keyOf(s.To), Kind: spanner.ClosedClosed}
	switch {
	case s.AfterFrom && s.BeforeTo:
		r.Kind = spanner.OpenOpen
	case s.AfterFrom:
		r.Kind = spanner.OpenClosed
	case s.BeforeTo:
		r.Kind = spanner.ClosedOpen
	}
	return r
}

// split cuts the keys that a job must read into spans.
func (t *table) split(ctx context.Context, o jobs.Options) ([]span, error) {
	rest, err := t.scope(o)
	if err != nil || rest.BeforeTo && len(rest.To) == 0 { // it ends where the table begins
		return nil, err
	}
	samples, err := t.sample(ctx, rest)
	var spans []span
	for _, key := range samples {
		spans = append(spans, span{From: rest.From, To: key, BeforeTo: true})
		rest.From = key
	}
	return append(spans, rest), err
}

// scope returns the least span that holds a job's rows.
func (t *table) scope(o jobs.Options) (s span, err error) {
	if len(o.Shard.Bounds) > 0 {
		start, end := o.Shard.Range()
		var endErr error
		s.From, err = t.parseBound(start)
		s.To, endErr = t.parseBound(end)
		s.BeforeTo = end != ""
		return s, errors.Join(err, endErr)
	}
	if o.Customer != "" && t.customer == 0 {
		_, notInteger := strconv.ParseInt(o.Customer, 10, 64)
		if code := t.Customer.Code; code == spannerpb.TypeCode_STRING || code == spannerpb.TypeCode_INT64 && notInteger == nil {
			s.From = []*structpb.Value{structpb.NewStringValue(o.Customer)}
			s.To = s.From
		}
	}
	return s, nil
}

// sample returns, in order, the keys at which a span's partitions begin, except
// the first. The partitions themselves are of no use to a long job: they end with
// their snapshot, and two machines would get different ones.
func (t *table) sample(ctx context.Context, s span) (samples [][]*structpb.Value, err error) {
	var firsts []spanner.Key
	if err := t.db.transaction(func() error { firsts, err = t.firstKeys(ctx, s); return err }); err != nil || len(firsts) < 2 {
		return nil, err
	}
	// Spanner sorts them, since it knows how each type and NULL compare.
	err = t.read(ctx, t.db.latest(), spanner.KeySetFromKeys(firsts...), narrow, 0).Do(func(stored *spanner.Row) error {
		samples = append(samples, t.storedKey(stored))
		return nil
	})
	return samples[min(1, len(samples)):], err
}

func (t *table) storedKey(stored *spanner.Row) []*structpb.Value {
	var r row
	t.decode(stored, &r)
	return t.key(&r)
}

func (t *table) firstKeys(ctx context.Context, s span) ([]spanner.Key, error) {
	tx, err := t.db.client.BatchReadOnlyTransaction(ctx, spanner.StrongRead())
	if err != nil {
		return nil, err
	}
	defer tx.Cleanup(ctx)
	partitions, err := tx.PartitionReadWithOptions(ctx, t.Name, s.keys(), spannerschema.ColumnNames(t.columns),
		spanner.PartitionOptions{MaxPartitions: maxSamples}, spanner.ReadOptions{Priority: priority})
	if err != nil || len(partitions) < 2 {
		return nil, err
	}
	firsts := make([]spanner.Key, min(len(partitions), maxSamples)) // the maximum is only a hint
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(jobs.DefaultWorkers)
	for i := range firsts {
		g.Go(func() error {
			rows := tx.Execute(ctx, partitions[i*len(partitions)/len(firsts)])
			defer rows.Stop()
			first, err := rows.Next()
			if err == nil {
				firsts[i] = keyOf(t.storedKey(first))
			} else if !errors.Is(err, iterator.Done) {
				return err
			}
			return nil
		})
	}
	err = g.Wait()
	return slices.DeleteFunc(firsts, func(k spanner.Key) bool { return k == nil }), err
}

// ShardBounds returns the [jobs.Shard.Bounds] that cut the table into n shards of
// about one size. Compute them once and give every shard the same ones.
func (j *Jobs) ShardBounds(ctx context.Context, n int) ([]jobs.Key, error) {
	if err := jobrun.CheckShards(n); err != nil {
		return nil, err
	}
	t, err := j.open(ctx)
	if err != nil {
		return nil, err
	}
	samples, err := t.sample(ctx, span{})
	if err != nil {
		return nil, err
	}
	starts := append([][]*structpb.Value{{}}, samples...)
	bounds := make([]jobs.Key, n-1)
	for i := range bounds {
		key, err := json.Marshal(starts[(i+1)*len(starts)/n])
		if err != nil {
			return nil, err
		}
		// The number makes the bounds' order as text that of their keys.
		bounds[i] = jobs.Key(fmt.Sprintf("%05d:%s", i+1, key))
	}
	return bounds, nil
}

func (t *table) parseBound(bound jobs.Key) (key wireKey, err error) {
	if bound == "" {
		return nil, nil
	}
	_, list, _ := strings.Cut(string(bound), ":")
	if key.UnmarshalJSON([]byte(list)) != nil || len(key) != 0 && len(key) != len(t.Key) {
		return nil, fmt.Errorf("%w: %s is not a shard bound of table %s; compute the bounds again", jobs.ErrInvalid, bound, t.Name)
	}
	return key, nil
}
