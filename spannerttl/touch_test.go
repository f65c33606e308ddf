package spannerttl_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"google.golang.org/grpc/codes"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannertest"
)

func TestInspectAndTouch(t *testing.T) {
	dialects(t, func(t *testing.T, d spanneremu.Dialect) {
		f := newFixture(t, d, hourly, sessionsDDL...)
		ctx, key, start := t.Context(), spanner.Key{1}, f.clock.Now()
		f.write(insertSession(fields{"id": 1, "note": "n"}), insertPage(1, 1), spanner.InsertMap("plain", fields{"id": 1}))
		inspect := func(table string, key spanner.Key) expiry.Info {
			info, err := f.Inspect(ctx, table, key)
			must(t, err)
			return info
		}
		check(t, "a child", inspect("pages", spanner.Key{1, 1}), expiry.Info{Expires: start.Add(time.Hour)})
		check(t, "a table with no policy", inspect("plain", key), expiry.Info{})

		now := f.clock.Advance(time.Minute)
		for _, c := range []struct {
			lifetime expiry.Lifetime
			opts     []expiry.TouchOption
			want     time.Time
		}{
			{expiry.After(day), []expiry.TouchOption{expiry.ShortenOnly()}, start.Add(time.Hour)},
			{expiry.After(day), nil, now.Add(day)},
			{expiry.After(time.Minute), []expiry.TouchOption{expiry.ExtendOnly()}, now.Add(day)},
			{expiry.Keep(), nil, now.Add(day)},
			{expiry.Never(), nil, time.Time{}},
			{expiry.Lifetime{}, nil, now.Add(time.Hour)},
		} {
			must(t, f.Touch(ctx, "sessions", key, c.lifetime, c.opts...))
			check(t, "after a Touch for "+c.lifetime.String(), inspect("sessions", key), expiry.Info{Written: start, Expires: c.want})
		}
		refused(t, f.Touch(ctx, "sessions", key, expiry.After(0)), expiry.ErrAlreadyExpired)
		refused(t, f.Touch(ctx, "pages", spanner.Key{1, 1}, expiry.Never()), expiry.ErrUnsupported, "Config.Tables")

		f.clock.Advance(time.Hour)
		for _, key := range []spanner.Key{{1}, {2}} {
			_, err := f.Inspect(ctx, "sessions", key)
			refused(t, err, expiry.ErrNotFound)
			failed(t, err, codes.NotFound)
			refused(t, f.Touch(ctx, "sessions", key, expiry.Never()), expiry.ErrNotFound)
		}
		ctx = expiry.IncludeExpired(ctx)
		check(t, "with IncludeExpired", inspect("sessions", key).Expires, f.clock.Now())
		refused(t, f.Touch(ctx, "sessions", key, expiry.Never()), expiry.ErrNotFound)
		f.stores("sessions", "note", "n")
		check(t, "transactions left open", f.proxy.Open(), 0)
	})
}

func TestIdleTimeoutWritesOnce(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	f.write(insertSession(fields{"id": 1}))
	f.clock.Advance(40 * time.Minute)
	calls := spannertest.Methods(f.proxy.During(func() {
		for range 100 {
			must(t, f.Touch(t.Context(), "sessions", spanner.Key{1}, expiry.After(time.Hour), expiry.IfRemainingBelow(30*time.Minute)))
			f.clock.Advance(time.Second)
		}
	}))
	check(t, "calls", calls, append([]string{"StreamingRead", "StreamingRead", "Commit"}, slices.Repeat([]string{"StreamingRead"}, 99)...))
}

// rival runs a write from another client just before the first commit, which it aborts.
func (f *fixture) rival(ms ...*spanner.Mutation) {
	var once sync.Once
	f.proxy.Run(spannertest.Script{Fail: func(p spannertest.Point) (err error) {
		if p.Method == "Commit" {
			once.Do(func() {
				if _, err = f.db.Client.Apply(f.t.Context(), ms); err == nil {
					err = spannertest.Retryable(codes.Aborted)
				}
			})
		}
		return err
	}})
}

func TestRaces(t *testing.T) {
	f := newFixture(t, spanneremu.GoogleSQL, hourly, sessionsDDL...)
	ctx := t.Context()
	f.write(insertSession(fields{"id": 1}), insertSession(fields{"id": 2}), insertSession(fields{"id": 3}))

	f.rival(updateSession(fields{"id": 1, "note": "written"}))
	must(t, f.Touch(ctx, "sessions", spanner.Key{1}, expiry.After(day)))
	f.rival(spanner.Delete("sessions", spanner.Key{2}))
	refused(t, f.Touch(ctx, "sessions", spanner.Key{2}, expiry.After(day)), expiry.ErrNotFound)

	// A row that is renewed between the probe and the commit is not reclaimed.
	f.clock.Advance(time.Hour)
	f.rival(updateSession(fields{"id": 3, "note": "renewed", "expires": nil}))
	failed(t, f.try(ctx, insertSession(fields{"id": 3})), codes.AlreadyExists)
	f.sees("sessions", "id note", "1 written", "3 renewed")
}
