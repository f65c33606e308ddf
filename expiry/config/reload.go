package config

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// CheckReload returns an [*Error] if next may not replace f in a running program.
//
// A reload changes lifetimes only: the tables, the families and their settings
// stay, and no policy is removed.
//
// YAML that is cut short is often still valid, so next must also not look like
// the first part of a longer file. It does if its last, unclosed blocks lack a
// key that f has there, if a table moves to the policy with which it ends, or if
// it stops within the line of a changed value. A file that is JSON, or ends with
// a line of "...", is whole and may do all three.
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

// checkWhole parses both files again, since their nodes would take some thirty
// times the memory of their text for as long as the program runs.
func (f *File) checkWhole(next *File) error {
	if f.text == nil || next.text == nil { // made in code
		return nil
	}
	is, err := parseYAML(next.name, next.text)
	if err != nil || isClosed(is, next.text) {
		return err
	}
	was, err := parseYAML(f.name, f.text)
	if err != nil {
		return err
	}
	if name, line := lastPolicy(is); line > 0 && f.gainsUsers(next, name) {
		return &Error{next.name, line, fmt.Sprintf(`a table moves to policy %q, which is the last block, so it may be cut short; end the file with a line of "..."`, name)}
	}
	// A cut can only shorten the last entry of the root, its last entry, and so on.
	for is.Kind == yaml.MappingNode && is.Style&yaml.FlowStyle == 0 || isNull(is) {
		key, gone := compareKeys(was, is)
		if gone != "" {
			return &Error{next.name, is.Line, fmt.Sprintf(`%q is gone from the last block, so the file may be cut short; if it is meant to go, end the file with a line of "..."`, gone)}
		}
		if isNull(is) {
			return nil
		}
		was, is = key, is.Content[len(is.Content)-1]
	}
	typed := bytes.TrimRight(next.text, " \t")
	if is.Kind != yaml.MappingNode && (is.Kind != was.Kind || is.Value != was.Value) && bytes.HasSuffix(typed, []byte(is.Value)) {
		return &Error{next.name, is.Line, fmt.Sprintf("the file stops right after the new value %q, so it may be cut short; end the line", is.Value)}
	}
	return nil
}

// compareKeys returns was's value for the last key of is, or an empty node, and
// the first key of was that is lacks.
func compareKeys(was, is *yaml.Node) (value *yaml.Node, gone string) {
	keys, last := make(map[string]bool, len(is.Content)/2), ""
	for pair := range slices.Chunk(is.Content, 2) {
		last = keyText(pair[0])
		keys[last] = true
	}
	value = new(yaml.Node)
	for pair := range slices.Chunk(resolve(was).Content, 2) {
		switch key := keyText(pair[0]); {
		case !keys[key]:
			return nil, key
		case key == last:
			value = pair[1]
		}
	}
	return value, ""
}

// lastPolicy returns the policy with which the file ends, or line 0.
func lastPolicy(root *yaml.Node) (name string, line int) {
	last := root.Content[len(root.Content)-2:]
	policies := last[1].Content
	if keyText(last[0]) != "policies" || len(policies) == 0 {
		return "", 0
	}
	key := policies[len(policies)-2]
	return keyText(key), key.Line
}

// gainsUsers reports whether a table or family uses the policy in next, but not in f.
func (f *File) gainsUsers(next *File, policy string) bool {
	was := f.settings()
	for place, s := range next.settings() {
		if s.lifetimes.Policy == policy && was[place].lifetimes.Policy != policy {
			return true
		}
	}
	return false
}
