package config

import (
	"fmt"
	"maps"
	"slices"
)

// CheckReload returns an [*Error] if next may not replace f in a running program.
//
// A reload changes lifetimes only: the tables, the families and their settings
// stay, and no policy is removed.
//
// YAML that is cut short is often still valid, so next must also not look like
// the first part of a longer file. It does if its last, unclosed blocks lack a
// key that f has there, if it stops within the line of a changed value, or if it
// ends in a policy whose default could now give someone less. A file that is
// JSON, or ends with a line of "...", is whole and may do all of these. Once f
// ends with that line, next must be whole.
func (f *File) CheckReload(next *File) error {
	if err := f.checkWhole(next); err != nil {
		return err
	}
	reject := func(format string, args ...any) error {
		return &Error{File: next.name, Msg: fmt.Sprintf(format, args...) + "; a reload changes lifetimes only, and this needs a restart"}
	}
	was, is := f.settings(), next.settings()
	for _, place := range slices.Sorted(maps.Keys(was)) {
		if now, ok := is[place]; !ok {
			return reject("%s is gone", place)
		} else if now.layout != was[place].layout {
			return reject("%s changes from %s to %s", place, was[place].layout, now.layout)
		}
	}
	for _, place := range slices.Sorted(maps.Keys(is)) {
		if _, ok := was[place]; !ok {
			return reject("%s is new", place)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.Policies)) {
		if _, ok := next.Policies[name]; !ok {
			return reject("policy %q is gone", name)
		}
	}
	return nil
}
