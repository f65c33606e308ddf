package config

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/cloudttl/cloudttl/expiry"
)

var (
	_ Provider              = (*File)(nil)
	_ Provider              = (*Watcher)(nil)
	_ expiry.HealthReporter = (*livePolicy)(nil)
)

// A Provider is a [File], which never changes, or a [Watcher], which does.
type Provider interface {
	// Current returns the file in use.
	Current() *File

	policy(pick func(*File) Lifetimes) expiry.Policy
}

// NamedPolicy returns the policy of that name.
func NamedPolicy(p Provider, name string) (expiry.Policy, error) {
	if _, ok := p.Current().Policies[name]; !ok {
		return nil, &Error{File: p.Current().name, Msg: fmt.Sprintf("policy %q is not defined", name)}
	}
	return p.policy(func(*File) Lifetimes { return Lifetimes{Policy: name} }), nil
}

// FamilyPolicy returns the policy of one of the file's Bigtable families.
func FamilyPolicy(p Provider, table, family string) expiry.Policy {
	return p.policy(func(f *File) Lifetimes { return f.Bigtable[table].Families[family].Lifetimes })
}

// SpannerPolicy returns the policy of one of the file's Spanner tables.
func SpannerPolicy(p Provider, table string) expiry.Policy {
	return p.policy(func(f *File) Lifetimes { return f.Spanner[table].Lifetimes })
}

// Current returns f.
func (f *File) Current() *File { return f }

func (f *File) policy(pick func(*File) Lifetimes) expiry.Policy { return f.Resolve(pick(f)) }

func (w *Watcher) policy(pick func(*File) Lifetimes) expiry.Policy {
	return &livePolicy{watcher: w, pick: pick}
}

// A livePolicy answers from its watcher's current file. It resolves names once
// for each file, so that a write costs one map lookup.
type livePolicy struct {
	watcher  *Watcher
	pick     func(*File) Lifetimes
	resolved atomic.Pointer[resolved]
}

type resolved struct {
	from *File
	expiry.PerCustomer
}

func (p *livePolicy) Lifetime(ctx context.Context, t expiry.Target) (expiry.Lifetime, error) {
	return p.Snapshot().Lifetime(ctx, t)
}

// Snapshot returns the lifetimes in force. It also tells a wrapper that the
// answer depends on the customer alone, so that it asks once a row.
func (p *livePolicy) Snapshot() expiry.PerCustomer {
	file, r := p.watcher.Current(), p.resolved.Load()
	if r == nil || r.from != file {
		r = &resolved{file, file.Resolve(p.pick(file))}
		p.resolved.Store(r)
	}
	return r.PerCustomer
}

func (p *livePolicy) Health() expiry.Health { return p.watcher.Health() }
