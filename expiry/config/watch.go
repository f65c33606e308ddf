package config

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
)

// readTimeout keeps one read that hangs from stopping all later reloads.
const readTimeout = 30 * time.Second

// WatchOptions tune a [Watcher]. The callbacks run one at a time, and must not
// call Reload or Close.
type WatchOptions struct {
	// Interval is the time between looks at the source. The default is 5 seconds.
	Interval time.Duration
	// OnReload is called with each new file, once it is in use.
	OnReload func(*File)
	// OnError is called when reloads begin to fail, and again when the cause
	// changes. The default logs through [slog.Default].
	OnError func(error)
}

// A Watcher holds the last good policy file of a source, and keeps it current.
// It is safe for concurrent use.
type Watcher struct {
	source  Source
	options WatchOptions
	stop    context.CancelFunc
	stopped chan struct{}

	current   atomic.Pointer[File]
	confirmed atomic.Pointer[time.Time] // when current last matched the source
	failures  atomic.Int64

	mu       sync.Mutex // held for a whole reload
	version  string     // the last one read, good or not
	verdict  error      // on that version
	reported string     // the last failure given to OnError
}

// Watch reads the policy file at path and follows it, also where it is mounted
// from a Kubernetes ConfigMap. ctx bounds the first read only; the watching goes
// on until [Watcher.Close].
func Watch(ctx context.Context, path string, o WatchOptions) (*Watcher, error) {
	return WatchSource(ctx, localFile(path), o)
}

// WatchSource is [Watch] for any source.
func WatchSource(ctx context.Context, source Source, o WatchOptions) (*Watcher, error) {
	if o.Interval < 0 {
		return nil, errors.New("config: WatchOptions.Interval is negative")
	}
	if o.OnError == nil {
		o.OnError = func(err error) {
			slog.Error("cloudttl: the policy file was not reloaded; the last good one stays in use", "error", err)
		}
	}
	w := &Watcher{source: source, options: o, stopped: make(chan struct{})}
	if _, err := w.read(ctx); err != nil {
		return nil, err
	}
	ctx, w.stop = context.WithCancel(context.WithoutCancel(ctx))
	go w.poll(ctx)
	return w, nil
}

// Current returns the last good file.
func (w *Watcher) Current() *File { return w.current.Load() }

// Health reports how long ago the file in use last matched the source.
func (w *Watcher) Health() expiry.Health {
	return expiry.Health{Source: w.source.Name(), Age: time.Since(*w.confirmed.Load()), Failures: w.failures.Load()}
}

// Reload looks at the source now. A nil error means that the file in use is the
// source's; otherwise the last good file stays in use.
func (w *Watcher) Reload(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	changed, err := w.read(ctx)
	switch {
	case err == nil:
		w.failures.Store(0)
		w.reported = ""
		if changed && w.options.OnReload != nil {
			w.options.OnReload(w.Current())
		}
	case ctx.Err() == nil:
		w.failures.Add(1)
		if err.Error() != w.reported {
			w.reported = err.Error()
			w.options.OnError(err)
		}
	}
	return err
}

// Close stops the watching. Policies go on answering from the last good file.
func (w *Watcher) Close() {
	w.stop()
	<-w.stopped
}

func (w *Watcher) poll(ctx context.Context) {
	defer close(w.stopped)
	for {
		select {
		case <-time.After(cmp.Or(w.options.Interval, 5*time.Second)):
			_ = w.Reload(ctx) // reported to OnError
		case <-ctx.Done():
			return
		}
	}
}

func (w *Watcher) read(ctx context.Context) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	content, version, err := w.source.Read(ctx, w.version)
	if err != nil {
		return false, err
	}
	if changed = version != w.version || version == ""; changed {
		w.version, w.verdict = version, w.adopt(content)
	}
	if w.verdict == nil {
		w.confirmed.Store(new(time.Now()))
	}
	return changed, w.verdict
}

func (w *Watcher) adopt(content []byte) error {
	next, err := Parse(w.source.Name(), content)
	if err != nil {
		return err
	}
	if current := w.Current(); current != nil {
		if err := current.CheckReload(next); err != nil {
			return err
		}
	}
	w.current.Store(next)
	return nil
}
