package config

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cloudttl/cloudttl/expiry"
)

// endMarker is the line with which YAML ends a document.
const endMarker = "..."

// isClosed reports whether a file shows that it is whole: it is in braces, as
// JSON is, or it ends with the end marker.
func isClosed(root *yaml.Node, text []byte) bool {
	return root.Style&yaml.FlowStyle != 0 || lastLine(text) == endMarker
}

// lastLine returns the last line that is more than a comment, without its comment.
func lastLine(text []byte) string {
	for len(text) > 0 {
		start := bytes.LastIndexAny(text, "\r\n")
		line, _, _ := bytes.Cut(text[start+1:], []byte("#"))
		if line = bytes.TrimRight(line, " \t"); len(line) > 0 {
			return string(line)
		}
		text = text[:max(start, 0)]
	}
	return ""
}

// checkWhole parses both files again, since their nodes would take some thirty
// times the memory of their text for as long as the program runs.
func (f *File) checkWhole(next *File) error {
	if f.text == nil || next.text == nil || bytes.Equal(f.text, next.text) { // nil: made in code
		return nil
	}
	is, err := parseYAML(next.name, next.text)
	if err != nil || isClosed(is, next.text) {
		return err
	}
	if lastLine(f.text) == endMarker {
		return &Error{File: next.name, Msg: `the file in use ends with a line of "..." and this one does not, so it may be cut short; put the line back`}
	}
	was, err := parseYAML(f.name, f.text)
	if err != nil {
		return err
	}
	return cmp.Or(next.checkLastBlocks(was, is), f.checkLastPolicy(next, lastPolicy(is)))
}

// checkLastBlocks holds f's root, is, against that of the file in use. A cut can
// only shorten the last entry of the root, its last entry, and so on.
func (f *File) checkLastBlocks(was, is *yaml.Node) error {
	var last entry
	for is.Kind == yaml.MappingNode && is.Style&yaml.FlowStyle == 0 || isNull(is) {
		value, gone := compareKeys(was, is)
		if gone != "" {
			return &Error{f.name, is.Line, fmt.Sprintf(`%q is gone from the last block, so the file may be cut short; if it is meant to go, end the file with a line of "..."`, gone)}
		}
		if isNull(is) {
			return nil
		}
		last = lastEntry(is)
		was, is = value, last.value
	}
	if !f.stopsAt(is) {
		return nil
	}
	// What is left of a longer lifetime does no harm if it is the one in use. What
	// is left of a name may stand for lifetimes that have changed.
	same := is.Kind == yaml.ScalarNode && was.Kind == is.Kind && was.Value == is.Value
	if !same || last.name == "policy" && f.hasLongerName(is.Value) {
		return &Error{f.name, is.Line, fmt.Sprintf("the file stops right after the value %q, so it may be cut short; end the line", is.Value)}
	}
	return nil
}

// stopsAt reports whether f ends right after its last value, within the line.
func (f *File) stopsAt(value *yaml.Node) bool {
	return value.Kind != yaml.MappingNode && bytes.HasSuffix(bytes.TrimRight(f.text, " \t"), []byte(value.Value))
}

func (f *File) hasLongerName(policy string) bool {
	for name := range f.Policies {
		if name != policy && strings.HasPrefix(name, policy) {
			return true
		}
	}
	return false
}

// checkLastPolicy guards those who get the default of the policy with which next
// ends: their own entries may be cut off, or the default's last digits.
func (f *File) checkLastPolicy(next *File, policy entry) error {
	if !policy.given() {
		return nil
	}
	var change string
	was, known := f.Policies[policy.name]
	switch is, last := next.Policies[policy.name], lastEntry(policy.value); {
	case f.gainsUsers(next, policy.name):
		change = "gains a table"
	case known && !outlasts(is.Default, was.Default) && mayListMore(policy.value):
		change = "has a default that may be shorter"
	case last.name == "default" && next.stopsAt(last.value) && dropsCustomers(was, is):
		change = "moves customers to its default"
	default:
		return nil
	}
	return &Error{next.name, policy.key.Line,
		fmt.Sprintf(`policy %q %s and is the last block, so it may be cut short; end the file with a line of "..."`, policy.name, change)}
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

// lastPolicy returns the policy with which the file ends, unless braces close it.
func lastPolicy(root *yaml.Node) entry {
	if section := lastEntry(root); section.name == "policies" {
		if policy := lastEntry(section.value); policy.given() && policy.value.Style&yaml.FlowStyle == 0 {
			return policy
		}
	}
	return entry{}
}

// lastEntry returns the zero entry unless n is a mapping with entries.
func lastEntry(n *yaml.Node) entry {
	if n.Kind != yaml.MappingNode || len(n.Content) == 0 {
		return entry{}
	}
	pair := n.Content[len(n.Content)-2:]
	return entry{keyText(pair[0]), pair[0], pair[1]}
}

// mayListMore reports whether customers could follow the end of a policy. They
// cannot once its list is closed, by braces or by the default after it.
func mayListMore(policy *yaml.Node) bool {
	if last := lastEntry(policy); last.name == "customers" {
		return last.value.Style&yaml.FlowStyle == 0
	}
	return len(policy.Content) <= 2 // one entry
}

func dropsCustomers(was, is expiry.PerCustomer) bool {
	for customer := range was.Customers {
		if is.Customers[customer].IsZero() {
			return true
		}
	}
	return false
}

// outlasts reports whether l is known to keep data for as long as other.
func outlasts(l, other expiry.Lifetime) bool {
	d, finite := l.Duration()
	otherD, otherFinite := other.Duration()
	return l == other || l.IsHold() || l.IsNever() && !other.IsHold() || finite && otherFinite && d >= otherD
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
