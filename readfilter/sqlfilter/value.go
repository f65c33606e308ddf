package sqlfilter

import (
	"slices"
	"strings"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// A value is what a write gives a column.
type value struct {
	kind valueKind
	text string      // its SQL
	data string      // a parameter's key, what a literal says, or the folded path of a column
	span syntax.Span // where the statement has it; empty if it does not
}

// A valueKind says how much is known of a value before the statement runs.
type valueKind uint8

const (
	absent valueKind = iota // not listed, or DEFAULT
	null
	literal
	parameter
	computed // the same each time that the transaction evaluates it
	volatile // perhaps different each time
	fresh    // different from any before it, as from a sequence
)

func (v value) isConstant() bool { return v.kind == null || v.kind == literal || v.kind == parameter }

const commitTimestamp = "pending_commit_timestamp"

var (
	freshFunctions  = []string{commitTimestamp, "generate_uuid", "new_uuid", "gen_random_uuid", "get_next_sequence_value", "nextval"}
	randomFunctions = []string{"rand", "random"}
	// These give different results for different arguments.
	faithfulFunctions = []string{"cast", "concat", "farm_fingerprint", "lower", "upper"}
	clockKeywords     = []string{"current_timestamp", "current_date"}
)

// calls reports whether tokens call one of the functions.
func calls(tokens syntax.Tokens, functions ...string) bool {
	for i, t := range tokens {
		if t.IsName() && tokens.At(i+1).Is("(") && slices.Contains(functions, fold(t.Value)) {
			return true
		}
	}
	return false
}

// isFresh reports whether an expression's value is sure to be new. That of
// COALESCE(@id, GENERATE_UUID()) is not.
func isFresh(tokens syntax.Tokens) bool {
	for i, t := range tokens {
		name := fold(t.Value)
		switch {
		case t.Kind == syntax.Symbol && !t.IsOneOf("(),.:|"), t.Is("CASE"), t.Is("SELECT"):
			return false
		case t.IsName() && tokens.At(i+1).Is("(") && !slices.Contains(freshFunctions, name) && !slices.Contains(faithfulFunctions, name):
			return false
		}
	}
	return calls(tokens, freshFunctions...)
}

func isRandom(tokens syntax.Tokens) bool {
	return calls(tokens, randomFunctions...) || slices.ContainsFunc(tokens, func(t syntax.Token) bool { return t.Is("TABLESAMPLE") })
}

// classify describes the expression with that text and those tokens.
func classify(text string, tokens syntax.Tokens) value {
	for len(tokens) > 2 && tokens[0].Is("(") && tokens[len(tokens)-1].Is(")") && !slices.ContainsFunc(tokens[1:len(tokens)-1], syntax.Token.Opens) {
		tokens = tokens[1 : len(tokens)-1]
	}
	if len(tokens) == 2 && (tokens[0].Is("TIMESTAMP") || tokens[0].Is("TIMESTAMPTZ")) && tokens[1].Kind == syntax.String {
		tokens = tokens[1:]
	}
	v := value{kind: computed, text: text}
	switch t := tokens.At(0); {
	case isNull(tokens):
		v.kind = null
	case len(tokens) == 1 && t.Is("DEFAULT"):
		v.kind = absent
	case len(tokens) == 1 && t.Kind == syntax.Param:
		v.kind, v.data = parameter, t.Value
	case len(tokens) == 1 && (t.Kind == syntax.String && !t.Opaque || isInteger(t)):
		v.kind, v.data = literal, t.Value
	case len(tokens) == 3 && t.IsName() && tokens[1].Is(".") && tokens[2].IsName():
		v.data = fold(t.Value + "." + tokens[2].Value)
	case isFresh(tokens):
		v.kind = fresh
	case isRandom(tokens), calls(tokens, "now"), calls(tokens, freshFunctions...), slices.ContainsFunc(tokens, func(t syntax.Token) bool { return slices.ContainsFunc(clockKeywords, t.Is) }):
		v.kind = volatile
	case len(tokens) == 1 && t.IsName():
		v.data = fold(t.Value)
	}
	return v
}

// isInteger reports whether t is an integer as Spanner would print it.
func isInteger(t syntax.Token) bool {
	return t.Kind == syntax.Number && !strings.Contains(t.Value, ".") && (t.Value == "0" || t.Value[0] != '0')
}

// isNull reports whether tokens spell NULL, with or without a cast.
func isNull(tokens syntax.Tokens) bool {
	plain := func(rest syntax.Tokens) bool {
		return !slices.ContainsFunc(rest, func(t syntax.Token) bool { return !t.IsName() || t.Is("IS") || t.Is("OR") || t.Is("AND") })
	}
	if last := len(tokens) - 1; last > 4 && tokens[0].Is("CAST") && tokens[2].Is("NULL") && tokens[3].Is("AS") {
		return plain(tokens[4:last])
	}
	return tokens.At(0).Is("NULL") && (len(tokens) == 1 || tokens.At(1).Is(":") && tokens.At(2).Is(":") && plain(tokens[3:]))
}

// A row holds the values that a statement writes, in the order of its columns.
type row []value

// given returns the value that the statement itself has for a column.
func (w *Write) given(r row, column string) value {
	if i, ok := w.position[fold(column)]; ok {
		return r[i]
	}
	return value{}
}

// written returns the value that a column will have. It is never absent.
func (w *Write) written(r row, column string, generating ...string) value {
	c := w.table.column(column)
	v := w.given(r, column)
	switch {
	case v.kind != absent:
		return v
	case c.Generated != "":
		return w.generated(r, c, append(generating, c.Name))
	case w.verb >= syntax.Update && v.span.IsEmpty():
		return value{kind: computed, text: w.columnOf(w.qualifier, c.Name)}
	case c.Identity:
		return value{kind: fresh}
	case c.Default != "":
		return w.schemaValue(c.Default)
	}
	return value{kind: null, text: "NULL"}
}

// schemaValue describes an expression from the schema, which may end in a comment.
func (w *Write) schemaValue(expr string) value {
	tokens := w.dialect.Scan(expr)
	return classify(expr[:tokens.At(len(tokens)-1).End], tokens)
}

// generated evaluates a generated column's expression over the row's other values.
func (w *Write) generated(r row, c *Column, generating []string) value {
	v := value{kind: computed}
	var inputs []string
	for _, input := range w.inputs(c) {
		if slices.Contains(generating, input.Name) {
			continue
		}
		in := w.written(r, input.Name, generating...)
		v.kind = max(v.kind, min(in.kind, volatile)) // a new input need not give a new result
		inputs = append(inputs, w.dialect.Cast(in.text, input.Type)+" AS "+w.dialect.Quote(input.Name))
	}
	v.text = "(" + w.schemaValue(c.Generated).text + ")"
	if len(inputs) > 0 {
		v.text = "(SELECT " + v.text + " FROM (SELECT " + strings.Join(inputs, ", ") + ") AS " + reserved + "inputs)"
	}
	return v
}

// inputs returns the columns that a generated column's expression may name.
func (w *Write) inputs(c *Column) []*Column {
	var inputs []*Column
	for _, t := range w.dialect.Scan(c.Generated) {
		if input := w.table.columns[fold(t.Value)]; t.IsName() && input != nil && input != c && !slices.Contains(inputs, input) {
			inputs = append(inputs, input)
		}
	}
	return inputs
}

// changes reports whether an UPDATE may change one of the columns.
func (w *Write) changes(columns []string, generating ...string) bool {
	return slices.ContainsFunc(columns, func(name string) bool {
		if _, ok := w.position[fold(name)]; ok {
			return true
		}
		return !slices.Contains(generating, name) && slices.ContainsFunc(w.inputs(w.table.column(name)), func(input *Column) bool {
			return w.changes([]string{input.Name}, append(generating, name)...)
		})
	})
}
