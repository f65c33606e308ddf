package spannerttl

import (
	"maps"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/internal/spannerplan"
)

// An sqlStatement has the caller's parameters, whose maps it never changes, and ours.
type sqlStatement struct {
	spannerplan.Statement
	added []sqlParam
}

type sqlParam struct {
	key   string
	value *structpb.Value
	typ   *spannerpb.Type // nil where Spanner infers it
}

var (
	sqlTimestamp = &spannerpb.Type{Code: spannerpb.TypeCode_TIMESTAMP}
	sqlText      = &spannerpb.Type{Code: spannerpb.TypeCode_STRING}
)

func sqlArray(key string, element *spannerpb.Type, values *structpb.ListValue) sqlParam {
	return sqlParam{key, structpb.NewListValue(values), &spannerpb.Type{Code: spannerpb.TypeCode_ARRAY, ArrayElementType: element}}
}

// merged returns the statement with all its parameters in one pair of maps.
func (s sqlStatement) merged() spannerplan.Statement {
	if len(s.added) == 0 {
		return s.Statement
	}
	values := make(map[string]*structpb.Value, len(s.Params.GetFields())+len(s.added))
	types := make(map[string]*spannerpb.Type, len(s.Types)+len(s.added))
	maps.Copy(values, s.Params.GetFields())
	maps.Copy(types, s.Types)
	for _, p := range s.added {
		if values[p.key] = p.value; p.typ != nil {
			types[p.key] = p.typ
		}
	}
	return spannerplan.Statement{SQL: s.SQL, Params: &structpb.Struct{Fields: values}, Types: types}
}
