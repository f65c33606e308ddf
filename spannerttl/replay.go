package spannerttl

import (
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// replays remembers what was sent for a request whose outcome is unknown. When
// the client sends that request again, Spanner must get the very same one: it may
// have been applied, so the transaction cannot be asked anything first. An entry
// lives as long as the client holds the request.
type replays[M, Sent any] struct {
	count atomic.Int64
	sent  sync.Map // weak.Pointer[M] to *Sent
}

// isRetried reports whether the client may send a request again after err.
func isRetried(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.ResourceExhausted || code == codes.Internal
}

func (r *replays[M, Sent]) remember(req *M, sent *Sent) {
	key := weak.Make(req)
	if _, known := r.sent.Swap(key, sent); !known {
		r.count.Add(1)
		runtime.AddCleanup(req, func(key weak.Pointer[M]) {
			r.sent.Delete(key)
			r.count.Add(-1)
		}, key)
	}
}

// recall returns what was sent for req, or nil.
func (r *replays[M, Sent]) recall(req *M) *Sent {
	if r.count.Load() == 0 {
		return nil
	}
	v, _ := r.sent.Load(weak.Make(req))
	sent, _ := v.(*Sent)
	return sent
}
