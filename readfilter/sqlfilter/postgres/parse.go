package postgres

import (
	"errors"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

func (dialect) Scan(string) []syntax.Token { return nil }

func (dialect) Parse(string, []syntax.Token) (*syntax.Statement, error) {
	return nil, errors.ErrUnsupported
}
