package spannerschema

import (
	"fmt"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/judge"
	"github.com/cloudttl/cloudttl/jobs"
)

// A Loss is what a first deletion policy, of 0 days, would do to stored rows.
//
// The column may not hold expiries. It may hold write times, or expiries less the
// interval of a policy that a restore dropped. So a time in the past proves
// nothing: a row is known to have expired only where that time is exactly its
// write time plus its lifetime.
type Loss struct {
	jobs.Exposure
	Held int64 `json:"held"` // among Live and Sooner
}

// Plus returns the sum of l and other.
func (l Loss) Plus(other Loss) Loss {
	return Loss{l.Exposure.Plus(other.Exposure), l.Held + other.Held}
}

// Add counts a row whose column holds it.Expires, which is not zero. below is what
// protects the rows that cascade from it. vouched is set where the caller says
// that the column holds expiries.
func (l *Loss) Add(it *judge.Item, below judge.Today, now time.Time, vouched bool) {
	protection := Firmer(it.Today, below)
	var early, confirmed bool
	switch intended, known := intendedExpiry(it); {
	case protection.Policy.IsHold():
		l.Held++
		early = true
	case vouched:
		confirmed = true
	case protection.Nameless:
		early = true
	case known:
		early, confirmed = expiry.Compare(it.Expires, intended) < 0, it.Expires.Equal(intended)
	}
	switch expired := it.Expired(now); {
	case expired && confirmed:
		l.Expired++
		l.ExpiredBytes += it.Bytes
	case expired:
		l.Live++
		l.LiveBytes += it.Bytes
	case early:
		l.Sooner++
	}
}

// intendedExpiry returns when today's policy would have a row expire, zero for never.
func intendedExpiry(it *judge.Item) (expires time.Time, known bool) {
	if _, relative := it.Policy.Duration(); relative && it.Written.IsZero() {
		return time.Time{}, false
	}
	expires, known = it.Policy.Expiry(it.Written)
	return expires, known || it.Policy.IsNever()
}

// Firmer returns whichever protects a row more: a hold, then the lack of a name.
// It returns the zero value if neither does.
func Firmer(a, b judge.Today) judge.Today {
	switch {
	case a.Policy.IsHold():
		return a
	case b.Policy.IsHold(), b.Nameless:
		return b
	case a.Nameless:
		return a
	}
	return judge.Today{}
}

// Refusal returns why the policy may not be switched on, and the ways out, or "".
// vouch names the option with which the caller vouches for the column.
func (l Loss) Refusal(column, vouch string) string {
	switch {
	case l.Held > 0:
		return fmt.Sprintf("%d rows have an expiry though they, or rows that cascade from them, are held; allow a missing policy, and apply the holds with retime first", l.Held)
	case l.Live+l.Sooner > 0:
		return fmt.Sprintf("a deletion policy would delete %d rows that are not known to have expired, and %d more sooner than their policy may want. If %s holds each row's expiry, say so with %s. "+
			"If it holds write times, or the table had a policy of more than 0 days before a restore, add a policy with that interval yourself", l.Live, l.Sooner, column, vouch)
	}
	return ""
}
