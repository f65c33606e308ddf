// Package btclient reads the values that the Bigtable client keeps opaque:
// mutations, filters, read options and resource names. It is the only package
// that imports unsafe. Nothing here may be used unless [Check] returns nil.
package btclient

import (
	"fmt"
	"reflect"
	"strings"
	"sync"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// Check reports whether the linked client lays its types out as this package
// expects. It looks only once.
func Check() error { return checkOnce() }

var checkOnce = sync.OnceValue(func() error {
	pairs := [][2]reflect.Type{
		{reflect.TypeFor[bigtable.Mutation](), reflect.TypeFor[Mutation]()},
		{reflect.TypeFor[bigtable.ReadModifyWrite](), reflect.TypeFor[readModifyWrite]()},
		{reflect.TypeFor[bigtable.Filter](), reflect.TypeFor[filter]()},
		{reflect.TypeFor[bigtable.RowSet](), reflect.TypeFor[rowSet]()},
		{reflect.TypeFor[bigtable.ReadOption](), reflect.TypeFor[readOption]()},
		{reflect.TypeFor[bigtable.ApplyOption](), reflect.TypeFor[applyOption]()},
	}
	for _, p := range pairs {
		if !mirrors(p[0], p[1]) {
			return unknownLayout(p[0])
		}
	}
	return nil
})

func unknownLayout(t fmt.Stringer) error {
	return refusal.Errorf("%w: this version of cloud.google.com/go/bigtable changed the private layout of %s; upgrade cloudttl, or use the version in its go.mod",
		expiry.ErrUnsupported, t)
}

// mirrors reports whether a value of type theirs can be used as one of ours:
// the same fields or methods, in one order, of types that match in turn. Names
// match but for case, so that a mirror can export its fields.
func mirrors(theirs, ours reflect.Type) bool {
	if theirs == ours {
		return true
	}
	if theirs.Kind() != ours.Kind() || theirs.Size() != ours.Size() {
		return false
	}
	switch theirs.Kind() {
	case reflect.Pointer:
		return mirrors(theirs.Elem(), ours.Elem())
	case reflect.Struct:
		return pairwise(theirs.NumField(), ours.NumField(), func(i int) bool {
			a, b := theirs.Field(i), ours.Field(i)
			return strings.EqualFold(a.Name, b.Name) && a.Offset == b.Offset && mirrors(a.Type, b.Type)
		})
	case reflect.Interface:
		return pairwise(theirs.NumMethod(), ours.NumMethod(), func(i int) bool {
			a, b := theirs.Method(i), ours.Method(i)
			return a.Name == b.Name && mirrors(a.Type, b.Type)
		})
	case reflect.Func:
		return pairwise(theirs.NumIn(), ours.NumIn(), func(i int) bool { return mirrors(theirs.In(i), ours.In(i)) }) &&
			pairwise(theirs.NumOut(), ours.NumOut(), func(i int) bool { return mirrors(theirs.Out(i), ours.Out(i)) })
	default:
		return false
	}
}

func pairwise(n, m int, match func(int) bool) bool {
	if n != m {
		return false
	}
	for i := range n {
		if !match(i) {
			return false
		}
	}
	return true
}
