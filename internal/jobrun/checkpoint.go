package jobrun

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/google/renameio/v2/maybe"

	"github.com/cloudttl/cloudttl/jobs"
)

const checkpointFormat = "cloudttl checkpoint 1"

// A checkpoint is the file that lets a job resume. It holds row keys.
type checkpoint[P any, T jobs.Counts[T]] struct {
	identity
	Parts  []*P           `json:"parts"`
	Result jobs.Result[T] `json:"result"`
}

// identity is read first, because another job's parts may not even parse.
type identity struct {
	Format string `json:"format"`
	Job    string `json:"job"`
}

func (r *run[P, T]) identity() identity {
	o := r.opts
	return identity{checkpointFormat, fmt.Sprintf("%s %s execute=%t customer=%q prefix=%q shard=%s%q policy=%q %s",
		r.job.Name, r.job.Table, o.Execute, o.Customer, o.KeyPrefix, o.Shard, o.Shard.Bounds, o.PolicyHash, r.job.Settings)}
}

func (r *run[P, T]) load() (resumed bool, err error) {
	path := r.opts.Checkpoint
	if path == "" {
		return false, nil
	}
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && len(data) == 0: // as mktemp leaves it
		return false, nil
	case err != nil:
		return false, fmt.Errorf("reading the checkpoint: %w", err)
	}
	var c checkpoint[P, T]
	if json.Unmarshal(data, &c.identity) != nil || c.Format != checkpointFormat {
		return false, fmt.Errorf("%w: %s is not a checkpoint; name another file", jobs.ErrInvalid, path)
	}
	if want := r.identity(); c.identity != want {
		return false, fmt.Errorf("%w: checkpoint %s is another job's; delete it to start afresh, or name another file\n  its job:  %s\n  this job: %s",
			jobs.ErrInvalid, path, jobs.Key(c.Job), jobs.Key(want.Job))
	}
	if err := json.Unmarshal(data, &c); err != nil {
		return false, fmt.Errorf("%w: checkpoint %s is damaged; delete it to start afresh: %w", jobs.ErrInvalid, path, err)
	}
	r.parts, r.header.Started, r.header.Rows = c.Parts, c.Result.Started, c.Result.Rows
	r.seen.Store(c.Result.Rows)
	for _, part := range c.Parts {
		if part == nil {
			r.done++
		}
	}
	for _, customer := range c.Result.Customers {
		r.counts[string(customer.Name)] = customer.Counts
	}
	return true, nil
}

func (r *run[P, T]) save() error {
	if r.opts.Checkpoint == "" {
		return nil
	}
	r.mu.Lock()
	c := checkpoint[P, T]{identity: r.identity(), Parts: slices.Clone(r.parts), Result: r.result()}
	r.mu.Unlock()
	data, err := json.Marshal(c)
	if err == nil {
		err = maybe.WriteFile(r.opts.Checkpoint, data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("writing the checkpoint: %w", err)
	}
	return nil
}

// removeCheckpoint makes the next run a new one, and not a no-op.
func (r *run[P, T]) removeCheckpoint() error {
	if r.opts.Checkpoint == "" {
		return nil
	}
	if err := os.Remove(r.opts.Checkpoint); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
