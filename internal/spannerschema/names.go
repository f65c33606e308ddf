package spannerschema

import "strings"

// maxName is room for a schema and an object of 128 characters each.
const maxName = 2*128 + 1

// names finds objects by exact or folded name. The zero value is empty.
type names[T any] struct{ exact, folded map[string]T }

func (n *names[T]) add(name string, v T) {
	if n.exact == nil {
		n.exact, n.folded = map[string]T{}, map[string]T{}
	}
	n.exact[name] = v
	n.folded[string(appendFolded(nil, name))] = v
}

// addQualified is add for the objects of a schema. PostgreSQL's default schema
// has a name, which callers may spell out.
func (n *names[T]) addQualified(d Dialect, name string, v T) {
	n.add(name, v)
	if d == PostgreSQL && !strings.Contains(name, ".") {
		n.add(publicSchema+"."+name, v)
	}
}

func (n *names[T]) find(name string) T {
	if v, ok := n.exact[name]; ok {
		return v
	}
	var buf [maxName]byte
	return n.folded[string(appendFolded(buf[:0], name))]
}

// appendFolded lowers ASCII letters, the only ones that Spanner allows in a
// name, and drops quotes.
func appendFolded(dst []byte, name string) []byte {
	for _, c := range []byte(name) {
		switch {
		case 'A' <= c && c <= 'Z':
			dst = append(dst, c+'a'-'A')
		case c != '`' && c != '"':
			dst = append(dst, c)
		}
	}
	return dst
}

func sameName(a, b string) bool {
	var x, y [maxName]byte
	return string(appendFolded(x[:0], a)) == string(appendFolded(y[:0], b))
}

// SplitName splits a name such as [Table.Name]. The default schema is "".
func SplitName(name string) (schema, object string) {
	if schema, object, ok := strings.Cut(name, "."); ok {
		return schema, object
	}
	return "", name
}
