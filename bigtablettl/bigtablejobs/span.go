package bigtablejobs

import (
	"context"
	"slices"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/jobs"
)

// maxSpans is enough to keep workers busy to the end, and keeps a checkpoint small.
const maxSpans = 512

// A span is the row keys in [Start, End) that are still to do. An empty End is
// the end of the table.
type span struct {
	Start     jobs.Key `json:"start,omitempty"`
	End       jobs.Key `json:"end,omitempty"`
	StartDone bool     `json:"start_done,omitempty"`
}

func (s span) rows() bigtable.RowRange {
	if s.StartDone {
		return bigtable.NewOpenRange(string(s.Start), string(s.End))
	}
	return bigtable.NewRange(string(s.Start), string(s.End))
}

func (s span) after(key string) span { return span{Start: jobs.Key(key), End: s.End, StartDone: true} }

func (s span) holds(key jobs.Key) bool { return key >= s.Start && (s.End == "" || key < s.End) }

// scope returns the keys that the options leave to a job.
func scope(opts jobs.Options) span {
	start, end := opts.Shard.Range()
	s := span{Start: max(start, opts.KeyPrefix), End: end}
	if past := pastPrefix(opts.KeyPrefix); past != "" && (end == "" || past < end) {
		s.End = past
	}
	return s
}

// pastPrefix returns the first key after those with the prefix, or "" if there is none.
func pastPrefix(prefix jobs.Key) jobs.Key {
	key := []byte(prefix)
	for len(key) > 0 && key[len(key)-1] == 0xff {
		key = key[:len(key)-1]
	}
	if len(key) > 0 {
		key[len(key)-1]++
	}
	return jobs.Key(key)
}

// split cuts s into at most n spans, evenly by the samples that fall inside it.
func (s span) split(samples []string, n int) []span {
	if !s.holds(s.Start) {
		return nil
	}
	samples = slices.DeleteFunc(slices.Clone(samples), func(key string) bool { return jobs.Key(key) == s.Start || !s.holds(jobs.Key(key)) })
	slices.Sort(samples)
	samples = slices.Compact(samples)
	pieces := len(samples) + 1
	n = min(n, pieces)
	spans := make([]span, 0, n)
	for i := 1; i < n; i++ {
		cut := jobs.Key(samples[i*pieces/n-1])
		spans, s.Start = append(spans, span{Start: s.Start, End: cut}), cut
	}
	return append(spans, s)
}

// ShardBounds returns keys that cut the table into n shards of about one size,
// for [jobs.Shard.Bounds]. Call it once, and give its answer to every shard. A
// table with few tablets leaves some shards empty.
func (j *Jobs) ShardBounds(ctx context.Context, n int) ([]jobs.Key, error) {
	if err := jobrun.CheckShards(n); err != nil {
		return nil, err
	}
	samples, err := j.table.SampleRowKeys(ctx)
	if err != nil {
		return nil, err
	}
	spans := span{}.split(samples, n)
	bounds := slices.Repeat([]jobs.Key{"\x00"}, n-len(spans)) // no key is below it
	for _, s := range spans[1:] {
		bounds = append(bounds, s.Start)
	}
	return bounds, nil
}
