package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// An Error is a mistake in a policy file, or the reason that a reload was
// rejected. Other errors of this package are failures to read.
type Error struct {
	File string
	Line int // 0 where no one line is at fault
	Msg  string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Msg
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Msg)
}

var (
	yamlError    = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	slashComment = regexp.MustCompile(`(?m)(^|\s)//`)
	layoutSpaces = regexp.MustCompile(`(?m)^[ \x{a0}]+|:\x{a0}`)
)

// plainSpaces mends the no-break spaces that text copied from a web page has in
// its indentation and after its colons.
func plainSpaces(text []byte) []byte {
	noBreak := []byte("\u00a0")
	if !bytes.Contains(text, noBreak) {
		return text
	}
	return layoutSpaces.ReplaceAllFunc(text, func(run []byte) []byte { return bytes.ReplaceAll(run, noBreak, []byte(" ")) })
}

// parseYAML returns the root of the one document in text.
func parseYAML(name string, text []byte) (*yaml.Node, error) {
	if !utf8.Valid(text) {
		line := 1 + bytes.Count(text[:bytes.IndexRune(text, utf8.RuneError)], []byte("\n"))
		return nil, &Error{name, line, "this line is not UTF-8; save the file as UTF-8"}
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &Error{File: name, Msg: "the file is empty"}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			m := yamlError.FindStringSubmatch(err.Error())
			line, _ := strconv.Atoi(m[1]) // 0 where there is none
			return nil, &Error{name, line, "not valid YAML: " + m[2] + syntaxHint(m[2], text)}
		case isNull(document.Content[0]):
		case root != nil:
			return nil, &Error{name, document.Line, "a second YAML document begins here; a policy file is one"}
		default:
			root = document.Content[0]
		}
	}
}

func syntaxHint(problem string, text []byte) string {
	switch {
	case bytes.Contains(text, []byte("```")):
		return "; remove the lines of ``` around it"
	case slashComment.Match(text):
		return `; a comment begins with "#", not "//"`
	case strings.Contains(problem, "control characters"):
		return "; save the file as UTF-8 text"
	case strings.Contains(problem, "cannot start any token"), strings.Contains(problem, "tab character"):
		return "; indent with spaces, not tabs, and quote text that begins with a symbol"
	default:
		return `; check the indentation near here, the space after each ":", and that "#" is in quotes`
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func isQuoted(n *yaml.Node) bool {
	return n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
}

// invisible reports spaces of any kind, those of no width included.
func invisible(r rune) bool {
	return unicode.IsSpace(r) || r == '\u200b' || r == '\u2060' || r == '\ufeff'
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// keyText is a key as typed, so that 007, 1e3 and no stay text.
func keyText(key *yaml.Node) string { return strings.TrimRightFunc(resolve(key).Value, invisible) }

// maxEntries bounds what aliases can expand a file to.
const maxEntries = 2_000_000

// A reader takes typed values from YAML nodes. It keeps the first mistake, and
// reads no more entries after it.
type reader struct {
	file    string
	entries int
	err     error
}

func (r *reader) failf(at *yaml.Node, format string, args ...any) {
	if r.err == nil {
		r.err = &Error{r.file, at.Line, fmt.Sprintf(format, args...)}
	}
}

// An entry is one key of a mapping, with its value.
type entry struct {
	name       string
	key, value *yaml.Node
}

// each visits the entries under e, which are of the given kind.
func (r *reader) each(e entry, kind string, visit func(entry)) {
	if isNull(e.value) {
		return
	}
	if e.value.Kind != yaml.MappingNode {
		r.failf(e.value, `%s must hold "name: value" entries, with a space after each ":"`, e.name)
		return
	}
	lines := make(map[string]int, len(e.value.Content)/2)
	for pair := range slices.Chunk(e.value.Content, 2) {
		name := r.name(pair[0], kind)
		if first, ok := lines[name]; ok {
			r.failf(pair[0], "%s %q is given twice, first on line %d", kind, name, first)
		}
		if r.entries++; r.entries > maxEntries {
			r.failf(e.key, "the file is over the limit of %d entries, with its aliases expanded", maxEntries)
		}
		if r.err != nil {
			return
		}
		lines[name] = pair[0].Line
		visit(entry{name, pair[0], resolve(pair[1])})
	}
}

// name refuses what looks like a name that it is not: a customer who is not
// matched would silently get the default lifetime.
func (r *reader) name(key *yaml.Node, kind string) string {
	name, typed := keyText(key), resolve(key)
	switch {
	case key.Tag == "!!merge":
		r.failf(key, "merge keys (<<) are not supported; write the entries out, or alias the whole value")
	case name == "":
		r.failf(key, "a %s needs a name", kind)
	case strings.TrimLeftFunc(name, invisible) != name, isQuoted(typed) && name != typed.Value:
		r.failf(key, "%s %+q begins or ends with a space or an invisible character; remove it", kind, typed.Value)
	default:
		r.refuseCurlyQuotes(typed)
	}
	return name
}

func (r *reader) refuseCurlyQuotes(n *yaml.Node) {
	if !isQuoted(n) && strings.TrimLeft(n.Value, "“”„‘’«") != n.Value {
		r.failf(n, "%q is in curly quotes; use straight ones", n.Value)
	}
}

// fields returns the entries under e, whose keys must be among those known.
func (r *reader) fields(e entry, known ...string) map[string]entry {
	found := make(map[string]entry, len(known))
	r.each(e, "key", func(field entry) {
		if !slices.Contains(known, field.name) {
			r.failf(field.key, "unknown key %q in %s; the keys there are %s", field.name, e.name, strings.Join(known, ", "))
		}
		found[field.name] = field
	})
	return found
}

// given reports whether e is in the file: fields gives the zero entry if not.
func (e entry) given() bool { return e.key != nil }

// exact returns e's value as typed, or "" if e is not given.
func (r *reader) exact(e entry) string {
	switch {
	case !e.given():
		return ""
	case e.value.Kind != yaml.ScalarNode:
		r.failf(e.key, "%q takes one value; check the indentation below it", e.name)
	case e.value.Value == "", isNull(e.value):
		r.failf(e.key, `%q has no value; if the value begins with "#", put it in quotes`, e.name)
	}
	r.refuseCurlyQuotes(e.value)
	return e.value.Value
}

func (r *reader) text(e entry) string {
	text := strings.TrimFunc(r.exact(e), invisible)
	if e.given() && text == "" {
		r.failf(e.key, "%q has no value", e.name)
	}
	return text
}

func (r *reader) flag(e entry) bool {
	switch text := r.text(e); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "", "false", "no", "off":
	default:
		r.failf(e.key, "%s is %q; write true or false", e.name, text)
	}
	return false
}

// choice reads a required field of parent, whatever its case.
func choice[T ~string](r *reader, parent, e entry, name string, options ...T) T {
	text := r.text(e)
	got := T(strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(text)))
	switch {
	case !e.given():
		r.failf(parent.key, "%s needs %s, one of %q", parent.name, name, options)
	case !slices.Contains(options, got):
		r.failf(e.key, "%s is %q; write one of %q", name, text, options)
	}
	return got
}
