package jobs

import (
	"time"

	"github.com/cloudttl/cloudttl/expiry"
)

// An Outcome is what retime does with an item, or why it does nothing.
type Outcome uint8

// The outcomes. [Retimed] explains each.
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
func Decide(it *Item, now time.Time, opts *RetimeOptions) (Outcome, time.Time) {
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

func change(from, to expiry.Info, now time.Time, opts *RetimeOptions) Outcome {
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

// Retimed counts items by [Outcome]. Each item has one.
type Retimed struct {
	Unchanged int64 `json:"unchanged"` // as the policy wants it, or expired and to stay so

	Extended      int64 `json:"extended"`  // expires later, or never
	Shortened     int64 `json:"shortened"` // expires sooner, but is still live
	Vanished      int64 `json:"vanished"`  // was live, and expires at once
	VanishedBytes int64 `json:"vanished_bytes"`
	Revived       int64 `json:"revived"` // was expired, and is live again

	NeedsShorten int64 `json:"needs_shorten"` // would be shortened or vanish, if allowed
	NeedsRevive  int64 `json:"needs_revive"`  // would be revived, if allowed
	CallerChose  int64 `json:"caller_chose"`  // its lifetime is not the policy's to change
	Held         int64 `json:"held"`          // moving it would let held data be collected
	NoWriteTime  int64 `json:"no_write_time"`
	CannotTell   int64 `json:"cannot_tell"` // whether its timestamp is shifted
	NoLifetime   int64 `json:"no_lifetime"` // it names no customer, or the policy gives none
	Conflicts    int64 `json:"conflicts"`   // it could not be moved this time
}

// Add counts one item.
func (r *Retimed) Add(o Outcome, bytes int64) {
	*r.byOutcome()[o]++
	if o == Vanished {
		r.VanishedBytes += bytes
	}
}

func (r *Retimed) byOutcome() [Conflict + 1]*int64 {
	return [...]*int64{
		Unchanged: &r.Unchanged, Extended: &r.Extended, Shortened: &r.Shortened, Vanished: &r.Vanished,
		Revived: &r.Revived, NeedsShorten: &r.NeedsShorten, NeedsRevive: &r.NeedsRevive,
		CallerChose: &r.CallerChose, Held: &r.Held, NoWriteTime: &r.NoWriteTime, CannotTell: &r.CannotTell,
		NoLifetime: &r.NoLifetime, Conflict: &r.Conflicts,
	}
}

// Changed returns the number of items with a new expiry.
func (r Retimed) Changed() int64 { return r.Extended + r.Shortened + r.Vanished + r.Revived }

// Plus returns the sum of r and other.
func (r Retimed) Plus(other Retimed) Retimed {
	sums := r.byOutcome()
	for o, n := range other.byOutcome() {
		*sums[o] += *n
	}
	r.VanishedBytes += other.VanishedBytes
	return r
}
