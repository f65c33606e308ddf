package googlesql

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/cloudspannerecosystem/memefish"
	"github.com/cloudspannerecosystem/memefish/ast"
	"github.com/cloudspannerecosystem/memefish/token"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

func (dialect) Parse(sql string, tokens syntax.Tokens) (*syntax.Statement, error) {
	for tokens.At(len(tokens) - 1).Is(";") {
		tokens = tokens[:len(tokens)-1]
	}
	r := &reader{aliases: map[string]bool{}, ctes: map[*ast.CTE]*syntax.CTE{}}
	root, err := parse(sql, tokens)
	if err != nil {
		return nil, err
	}
	switch n := root.(type) {
	case *ast.QueryStatement, *ast.GQLGraphQuery, *ast.Call:
	case ast.DML:
		r.write(n)
		// The tree leaves out a comma that ends a select list.
		if query := &r.out.Write.Query; !query.IsEmpty() {
			if next := tokens.At(tokens.Index(query.End)); next.Is(",") {
				query.End = next.End
			}
		}
	default:
		return nil, errors.New("it is neither a query nor DML")
	}
	r.walk(root, nil)
	for _, t := range r.paths {
		first, rest, _ := strings.Cut(t.Name, ".")
		t.Correlated = r.aliases[strings.ToLower(first)] || strings.Contains(rest, ".")
	}
	return &r.out, r.err
}

// parse gives memefish each token in its place, with spaces in place of
// comments: it and Spanner disagree on where "/*/" ends.
func parse(sql string, tokens syntax.Tokens) (ast.Statement, error) {
	text := bytes.Repeat([]byte{' '}, tokens.At(len(tokens)-1).End)
	for _, t := range tokens {
		copy(text[t.Start:], t.Of(sql))
	}
	parser := memefish.Parser{Lexer: &memefish.Lexer{File: newFile(text)}}
	root, err := parser.ParseStatement()
	if all, ok := errors.AsType[memefish.MultiError](err); ok && len(all) > 0 {
		// The parser's message is left out, since it may quote a literal.
		return nil, fmt.Errorf("the parser stops at byte %d", all[0].Position.Pos)
	}
	return root, err
}

// newFile returns a file whose index of lines is a false one, with lines of even
// length. Memefish goes on after an error, and for each it copies the line and
// searches the index, which would take quadratic time on a long statement.
func newFile(text []byte) *token.File {
	const lineLength = 512
	f := new(token.File)
	if len(text) > lineLength {
		f.Buffer = strings.Repeat(strings.Repeat(" ", lineLength-1)+"\n", len(text)/lineLength+1)[:len(text)]
		f.ResolvePos(0)
	}
	f.Buffer = string(text)
	return f
}
