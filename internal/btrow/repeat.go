package btrow

import (
	"context"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxAttempts bounds an edit that has no deadline, to about a minute.
const maxAttempts = 1000

var errContended = status.Errorf(codes.Aborted, "cloudttl: the row changed during each of %d attempts; try again later", maxAttempts)

// Repeat calls try until it reports that the edit is made, or fails. Edits in
// this process that contend for a row take turns, so that only processes race.
func (e *Editor) Repeat(ctx context.Context, edit *Edit, try func() (bool, error)) error {
	backoff := gax.Backoff{Initial: time.Millisecond, Max: 100 * time.Millisecond}
	contended, queued := e.turns.inUse(edit.Key), false
	last := errContended
	for range maxAttempts {
		if contended && !queued {
			leave, err := e.turns.wait(ctx, edit.Key)
			if err != nil {
				return status.FromContextError(err).Err()
			}
			defer leave()
			queued = true
		}
		made, err := try()
		switch {
		case err == nil && made:
			return nil
		case err == nil:
			e.Telemetry.Conflict(ctx, e.Name, edit.Purpose)
			contended = true
		case edit.Idempotent && ctx.Err() == nil && transient(err):
			last = err
		default:
			return err
		}
		if err := gax.Sleep(ctx, backoff.Pause()); err != nil {
			return status.FromContextError(err).Err()
		}
	}
	return last
}

// transient reports whether the client would retry a plain write after err.
func transient(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.Aborted || code == codes.DeadlineExceeded
}

// turns is a queue for each row that is contended now.
type turns struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	turn    *semaphore.Weighted
	members int
}

func (t *turns) inUse(key string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.queues[key] != nil
}

// wait returns when it is the caller's turn, which lasts until it calls leave.
func (t *turns) wait(ctx context.Context, key string) (leave func(), err error) {
	q := t.join(key, 1)
	if err := q.turn.Acquire(ctx, 1); err != nil {
		t.join(key, -1)
		return nil, err
	}
	return func() {
		q.turn.Release(1)
		t.join(key, -1)
	}, nil
}

// join changes the number of members of a row's queue, and drops an empty one.
func (t *turns) join(key string, members int) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues == nil {
		t.queues = map[string]*queue{}
	}
	if t.queues[key] == nil {
		t.queues[key] = &queue{turn: semaphore.NewWeighted(1)}
	}
	q := t.queues[key]
	if q.members += members; q.members == 0 {
		delete(t.queues, key)
	}
	return q
}
