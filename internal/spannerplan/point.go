package spannerplan

import (
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"
)

// A point is all of a read of one key, with no NULL in it and no limit, but its values.
type point struct {
	table          *table
	index, columns string
	parts          int
	order          spannerpb.ReadRequest_OrderBy
	lock           spannerpb.ReadRequest_LockHint
}

// A pointQuery is a point's statement, less its values.
type pointQuery struct {
	sql    string
	types  map[string]*spannerpb.Type
	params []string // the time's, then those of the key's parts
	key    []*column
}

// pointOf returns false for any other read.
func pointOf(t *table, req *spannerpb.ReadRequest) (point, tuple, bool) {
	set := req.GetKeySet()
	if len(set.GetKeys()) != 1 || len(set.GetRanges()) > 0 || set.GetAll() || req.GetLimit() != 0 {
		return point{}, nil, false
	}
	key := set.GetKeys()[0].GetValues()
	return point{t, req.GetIndex(), strings.Join(req.GetColumns(), "\x00"), len(key), req.GetOrderBy(), req.GetLockHint()},
		key, !slices.ContainsFunc(key, isNull)
}

func (q *pointQuery) bind(key tuple, now time.Time) (Statement, error) {
	if _, ok := appendID(make([]byte, 0, 128), q.key, key); !ok {
		return Statement{}, ErrInvalid
	}
	values := make(map[string]*structpb.Value, len(q.params))
	values[q.params[0]] = Timestamp(now)
	for i, v := range key {
		values[q.params[i+1]] = v
	}
	return Statement{SQL: q.sql, Params: &structpb.Struct{Fields: values}, Types: q.types}, nil
}
