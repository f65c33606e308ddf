package spannerschema

import (
	"strings"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
)

const commitTimestampType = "spanner.commit_timestamp"

var postgresTypes = map[string]*spannerpb.Type{
	"boolean":                  {Code: spannerpb.TypeCode_BOOL},
	"bigint":                   {Code: spannerpb.TypeCode_INT64},
	"real":                     {Code: spannerpb.TypeCode_FLOAT32},
	"double precision":         {Code: spannerpb.TypeCode_FLOAT64},
	"numeric":                  {Code: spannerpb.TypeCode_NUMERIC, TypeAnnotation: spannerpb.TypeAnnotationCode_PG_NUMERIC},
	"character varying":        {Code: spannerpb.TypeCode_STRING},
	"text":                     {Code: spannerpb.TypeCode_STRING},
	"bytea":                    {Code: spannerpb.TypeCode_BYTES},
	"date":                     {Code: spannerpb.TypeCode_DATE},
	"timestamp with time zone": {Code: spannerpb.TypeCode_TIMESTAMP},
	commitTimestampType:        {Code: spannerpb.TypeCode_TIMESTAMP},
	"jsonb":                    {Code: spannerpb.TypeCode_JSON, TypeAnnotation: spannerpb.TypeAnnotationCode_PG_JSONB},
	"uuid":                     {Code: spannerpb.TypeCode_UUID},
}

// wireType returns the type that SPANNER_TYPE names, or nil.
func wireType(d Dialect, name string) *spannerpb.Type {
	if d == PostgreSQL {
		scalar, _, isArray := strings.Cut(name, "[]")
		scalar, _, _ = strings.Cut(scalar, "(")
		if isArray {
			return arrayOf(postgresTypes[scalar])
		}
		return postgresTypes[scalar]
	}
	kind, inner, _ := strings.Cut(name, "<")
	kind, _, _ = strings.Cut(kind, "(")
	inner = inner[:max(0, strings.LastIndex(inner, ">"))]
	switch code := spannerpb.TypeCode(spannerpb.TypeCode_value[kind]); code {
	case spannerpb.TypeCode_TYPE_CODE_UNSPECIFIED:
		return nil
	case spannerpb.TypeCode_ARRAY:
		return arrayOf(wireType(d, inner))
	default:
		return &spannerpb.Type{Code: code, ProtoTypeFqn: strings.Trim(inner, "`")}
	}
}

func arrayOf(element *spannerpb.Type) *spannerpb.Type {
	if element == nil {
		return nil
	}
	return &spannerpb.Type{Code: spannerpb.TypeCode_ARRAY, ArrayElementType: element}
}
