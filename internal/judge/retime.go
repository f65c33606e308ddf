package judge

import (
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/jobs"
)

// An Outcome is what retime does with an item, or why it does nothing.
type Outcome uint8

// The outcomes. [jobs.Retimed] explains each.
const (
	Unchanged Outcome = iota
	Extended
	Shortened
	Vanished
	Revived
	NeedsShorten
	NeedsRevive
	CallerChose
	Held
	NoWriteTime
	CannotTell
	NoLifetime
	Conflict
)

// Moves reports whether the item gets a new expiry.
func (o Outcome) Moves() bool { return Extended <= o && o <= Revived }

// Decide returns what retime does with an item at now and, if that moves it, its
// new expiry: write time plus lifetime, or zero for never.
//
// A hold outranks a lifetime that the caller chose, as it does in a write, and
// needs no write time. Unshift outranks the caller too, but not a hold.
func Decide(it *Item, now time.Time, opts *jobs.RetimeOptions) (Outcome, time.Time) {
	lifetime := it.Policy
	switch {
	case it.Nameless, opts.Unshift && it.Shift <= 0:
		return NoLifetime, it.Expires
	case opts.Unshift && lifetime.IsHold():
		return Held, it.Expires
	case opts.Unshift:
		lifetime = expiry.After(time.Duration(it.Shift))
	case it.ByCaller && !lifetime.IsHold():
		return CallerChose, it.Expires
	case lifetime.IsKeep():
		return Unchanged, it.Expires
	case lifetime.IsZero():
		return NoLifetime, it.Expires
	}
	next, known := it.expiryUnder(lifetime)
	var outcome Outcome
	switch {
	case known:
		outcome = change(it.Info, expiry.Info{Expires: next}, now, opts)
	case it.Expired(now) && !opts.Revive:
		outcome = Unchanged
	case it.Ambiguous:
		outcome = CannotTell
	default:
		outcome = NoWriteTime
	}
	if !outcome.Moves() {
		next = it.Expires
	}
	return outcome, next
}

func change(from, to expiry.Info, now time.Time, opts *jobs.RetimeOptions) Outcome {
	switch order := expiry.Compare(to.Expires, from.Expires); {
	case order == 0, from.Expired(now) && to.Expired(now):
		return Unchanged
	case from.Expired(now) && !opts.Revive:
		return NeedsRevive
	case from.Expired(now):
		return Revived
	case order > 0:
		return Extended
	case !opts.Shorten:
		return NeedsShorten
	case to.Expired(now):
		return Vanished
	default:
		return Shortened
	}
}

// Count adds an item of the given size, with this outcome, to r.
func (o Outcome) Count(r *jobs.Retimed, bytes int64) {
	*[...]*int64{
		Unchanged: &r.Unchanged, Extended: &r.Extended, Shortened: &r.Shortened, Vanished: &r.Vanished,
		Revived: &r.Revived, NeedsShorten: &r.NeedsShorten, NeedsRevive: &r.NeedsRevive,
		CallerChose: &r.CallerChose, Held: &r.Held, NoWriteTime: &r.NoWriteTime, CannotTell: &r.CannotTell,
		NoLifetime: &r.NoLifetime, Conflict: &r.Conflicts,
	}[o]++
	if o == Vanished {
		r.VanishedBytes += bytes
	}
}
