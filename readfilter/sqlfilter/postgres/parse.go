package postgres

import (
	"errors"
	"fmt"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	pgquery "github.com/wasilibs/go-pgquery"
	"github.com/wasilibs/go-pgquery/parser"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

func (dialect) Parse(sql string, tokens syntax.Tokens) (*syntax.Statement, error) {
	if strings.Contains(sql, "\x00") {
		return nil, errors.New("it holds a NUL byte") // where the parser would stop reading
	}
	tree, err := pgquery.Parse(sql)
	if e, ok := errors.AsType[*parser.Error](err); ok {
		// The parser's message is left out, since it may quote a literal.
		return nil, fmt.Errorf("the parser stops at character %d", e.Cursorpos)
	}
	if err != nil {
		return nil, err
	}
	if len(tree.Stmts) != 1 {
		return nil, errors.New("it is not one statement")
	}
	r := &reader{clauses: clauses{Tokens: tokens, sql: sql, partners: tokens.Partners(), conflict: -1}}
	r.out.Schemas = make(map[string][]syntax.Span)
	switch n := tree.Stmts[0].Stmt.GetNode().(type) {
	case *pg.Node_SelectStmt:
		r.walk(n.SelectStmt, nil)
	case *pg.Node_InsertStmt:
		r.insert(n.InsertStmt)
	case *pg.Node_UpdateStmt:
		r.update(n.UpdateStmt)
	case *pg.Node_DeleteStmt:
		r.delete(n.DeleteStmt)
	default:
		return nil, errors.New("it is neither a query nor DML")
	}
	return &r.out, r.err
}

// children calls f with each message directly below m.
func children(m proto.Message, f func(proto.Message)) {
	m.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := range v.List().Len() {
				f(v.List().Get(i).Message().Interface())
			}
		default:
			f(v.Message().Interface())
		}
		return true
	})
}

// location returns an offset in the expression m that is in none of its
// subqueries, or -1. It is that of an operator, a name or a literal.
func location(m proto.Message) int {
	if n, ok := m.(interface{ GetLocation() int32 }); ok && n.GetLocation() > 0 {
		return int(n.GetLocation())
	}
	found := -1
	if _, ok := m.(*pg.SelectStmt); !ok {
		children(m, func(child proto.Message) {
			if found < 0 {
				found = location(child)
			}
		})
	}
	return found
}
