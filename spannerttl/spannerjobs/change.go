package spannerjobs

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/jobrun"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/jobs"
)

const (
	// batchRows is the most rows in one transaction. It keeps locks brief.
	batchRows = 256
	// rejectionsNamed is how many rejected rows an error lists.
	rejectionsNamed = 10
)

// A verdict is what became of one row.
type verdict[T any] struct {
	customer string
	counts   T
}

// A change is the writing half of a job.
type change[T jobs.Counts[T]] struct {
	*table
	tag     string
	execute bool
	// settle gives each of the rows a verdict, and returns the mutations that carry
	// them out. In a dry run it reads outside any transaction.
	settle func(ctx context.Context, from source, rows []row, now clock) ([]verdict[T], []*spanner.Mutation, error)
	// rejected is the verdict on a row that Spanner will not change, even alone.
	rejected T

	mu         sync.Mutex
	rejections []string
}

// apply settles rows in batches, and counts the verdicts.
func (c *change[T]) apply(ctx context.Context, w *jobrun.Worker[span, T], rows []row, now clock) error {
	if len(rows) == 0 {
		return nil
	}
	if c.execute {
		if err := c.lookAgain(ctx); err != nil {
			return err
		}
	}
	batches := slices.Collect(slices.Chunk(rows, batchRows))
	verdicts := make([][]verdict[T], len(batches))
	err := w.Each(ctx, len(batches), func(ctx context.Context, i int) (err error) {
		if c.execute {
			verdicts[i], err = c.commit(ctx, batches[i], now)
		} else {
			verdicts[i], _, err = c.settle(ctx, c.db.latest, batches[i], now)
		}
		return err
	})
	for _, batch := range verdicts {
		for _, v := range batch {
			counts := w.Counts(v.customer)
			*counts = (*counts).Plus(v.counts)
		}
	}
	return err
}

// commit settles rows in one transaction or, if Spanner rejects that, in halves.
func (c *change[T]) commit(ctx context.Context, rows []row, now clock) (verdicts []verdict[T], err error) {
	attempt := func(ctx context.Context, tx *spanner.ReadWriteTransaction) (err error) {
		var mutations []*spanner.Mutation
		if verdicts, mutations, err = c.settle(ctx, func() reader { return tx }, rows, now); err != nil {
			return err
		}
		return tx.BufferWrite(mutations)
	}
	err = c.db.transaction(func() error {
		_, err := c.db.client.ReadWriteTransactionWithOptions(ctx, attempt, spanner.TransactionOptions{
			TransactionTag: c.tag, CommitPriority: priority,
			IsolationLevel: spannerpb.TransactionOptions_SERIALIZABLE, // the reads must hold until the commit
		})
		return err
	})
	switch {
	case err == nil:
		return verdicts, nil
	case !blamesRows(err):
		return nil, err
	case len(rows) == 1:
		c.reject(&rows[0], spanner.ErrDesc(err))
		return []verdict[T]{{rows[0].customer, c.rejected}}, nil
	}
	if verdicts, err = c.commit(ctx, rows[:len(rows)/2], now); err != nil {
		return nil, err
	}
	more, err := c.commit(ctx, rows[len(rows)/2:], now)
	return append(verdicts, more...), err
}

// rowFault matches how Spanner words a commit that is too large or breaks a constraint.
var rowFault = regexp.MustCompile(`(?i)too many mutations|exceed|too large|constraint|foreign key|child|unique`)

// blamesRows reports whether a transaction with fewer rows might succeed.
func blamesRows(err error) bool {
	if errors.Is(err, expiry.ErrNoLifetime) || refusal.Reason(err) != "" {
		return false // a policy's error may have any code and words
	}
	switch spanner.ErrCode(err) {
	case codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange, codes.AlreadyExists:
		return rowFault.MatchString(spanner.ErrDesc(err))
	}
	return false
}

// reject notes, for the job's error, why a row was left.
func (c *change[T]) reject(r *row, why string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	line := fmt.Sprintf("\n  row %s: %s", c.keyText(r), jobs.Key(why))
	if len(c.rejections) < rejectionsNamed && !slices.Contains(c.rejections, line) { // a transaction may run twice
		c.rejections = append(c.rejections, line)
	}
}

// undone returns the error for a run that finished its scan but left rows undone.
func (c *change[T]) undone(run jobs.Run, rows int64, why string) error {
	return jobrun.Left(run, rows, errors.New(why+strings.Join(c.rejections, "")))
}
