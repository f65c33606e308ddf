package expiry

import (
	"context"
	"slices"
	"strings"
)

// A Scope is what a context says about expiry. The wrappers read it once a call.
type Scope struct {
	Lifetime       Lifetime // from WithLifetime
	Customer       string   // from WithCustomer
	IncludeExpired bool     // from IncludeExpired
	NamesTables    bool     // some lifetime is for named tables only
}

// settings is the one context value of this package. It never changes once stored.
type settings struct {
	Scope
	byTable []tableLifetime // newest last; each outranks Scope.Lifetime
}

type tableLifetime struct {
	table    string
	lifetime Lifetime
}

type settingsKey struct{}

func settingsOf(ctx context.Context) settings {
	if s, ok := ctx.Value(settingsKey{}).(*settings); ok {
		return *s
	}
	return settings{}
}

// WithLifetime gives l to the writes made with the returned context: those to
// the named tables or, with none named, all. The innermost call that covers a
// table wins, and the zero Lifetime undoes an outer one.
func WithLifetime(ctx context.Context, l Lifetime, tables ...string) context.Context {
	s := settingsOf(ctx)
	if len(tables) == 0 {
		s.Lifetime, s.byTable = l, nil
	}
	s.NamesTables = len(tables) > 0
	s.byTable = slices.Clip(s.byTable) // sibling contexts must not share the tail
	for _, t := range tables {
		s.byTable = append(s.byTable, tableLifetime{t, l})
	}
	return context.WithValue(ctx, settingsKey{}, &s)
}

// WithCustomer names the customer of writes whose data names none.
func WithCustomer(ctx context.Context, customer string) context.Context {
	s := settingsOf(ctx)
	s.Customer = customer
	return context.WithValue(ctx, settingsKey{}, &s)
}

// IncludeExpired makes reads return expired data that is still stored, for
// recovery and audits. Writes and their conditions are not affected.
func IncludeExpired(ctx context.Context) context.Context {
	s := settingsOf(ctx)
	s.IncludeExpired = true
	return context.WithValue(ctx, settingsKey{}, &s)
}

// ScopeOf returns what ctx says about a table.
func ScopeOf(ctx context.Context, table string) Scope {
	return scopeOf(ctx, table, func(a, b string) bool { return a == b })
}

// ScopeOfFold is [ScopeOf] for databases whose table names ignore case.
func ScopeOfFold(ctx context.Context, table string) Scope {
	return scopeOf(ctx, table, strings.EqualFold)
}

func scopeOf(ctx context.Context, table string, same func(a, b string) bool) Scope {
	s := settingsOf(ctx)
	for _, t := range s.byTable {
		if same(t.table, table) {
			s.Lifetime = t.lifetime
		}
	}
	return s.Scope
}
