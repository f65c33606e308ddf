package spannerjobs

import (
	"encoding/base64"
	"strconv"
	"strings"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/internal/spannerplan"
)

// Jobs keep values as they come on the wire, so a key of any type goes back
// exactly as it came.

// keyOf returns the key that has the given values on the wire.
func keyOf(values []*structpb.Value) spanner.Key {
	key := make(spanner.Key, len(values))
	for i, v := range values {
		if key[i] = v.AsInterface(); spannerplan.IsNull(v) {
			key[i] = spanner.NullString{}
		}
	}
	return key
}

// identity returns a text that differs between any two keys of one table. Shards
// hash it, so it must never change.
func identity(values []*structpb.Value) string {
	var b []byte
	for _, v := range values {
		switch v := v.GetKind().(type) {
		case *structpb.Value_StringValue:
			b = append(append(strconv.AppendInt(b, int64(len(v.StringValue)), 10), ':'), v.StringValue...)
		case *structpb.Value_NumberValue:
			b = strconv.AppendFloat(b, v.NumberValue, 'g', -1, 64)
		case *structpb.Value_BoolValue:
			b = strconv.AppendBool(b, v.BoolValue)
		}
		b = append(b, ',')
	}
	return string(b)
}

// text returns a value for people to read. Bytes come as they are.
func text(t *spannerpb.Type, v *structpb.Value) string {
	switch kind := v.GetKind().(type) {
	case *structpb.Value_StringValue:
		if raw, err := base64.StdEncoding.DecodeString(kind.StringValue); isBinary(t) && err == nil {
			return string(raw)
		}
		return kind.StringValue
	case *structpb.Value_NumberValue:
		return strconv.FormatFloat(kind.NumberValue, 'g', -1, 64)
	case *structpb.Value_BoolValue:
		return strconv.FormatBool(kind.BoolValue)
	case *structpb.Value_ListValue:
		var elements []string
		for _, e := range kind.ListValue.GetValues() {
			elements = append(elements, text(t.GetArrayElementType(), e))
		}
		return "[" + strings.Join(elements, ", ") + "]"
	}
	return nullText
}

const nullText = "NULL"

func isBinary(t *spannerpb.Type) bool {
	return t.GetCode() == spannerpb.TypeCode_BYTES || t.GetCode() == spannerpb.TypeCode_PROTO
}

// size returns a value's logical size, before compression and replication.
func size(t *spannerpb.Type, v *structpb.Value) (n int64) {
	if spannerplan.IsNull(v) {
		return 0
	}
	switch t.GetCode() {
	case spannerpb.TypeCode_BOOL:
		return 1
	case spannerpb.TypeCode_DATE, spannerpb.TypeCode_FLOAT32:
		return 4
	case spannerpb.TypeCode_INT64, spannerpb.TypeCode_FLOAT64, spannerpb.TypeCode_ENUM:
		return 8
	case spannerpb.TypeCode_TIMESTAMP:
		return 12
	case spannerpb.TypeCode_UUID:
		return 16
	case spannerpb.TypeCode_BYTES, spannerpb.TypeCode_PROTO:
		return int64(base64.RawStdEncoding.DecodedLen(len(strings.TrimRight(v.GetStringValue(), "="))))
	case spannerpb.TypeCode_ARRAY:
		for _, e := range v.GetListValue().GetValues() {
			n += size(t.GetArrayElementType(), e)
		}
		return n
	}
	return int64(len(v.GetStringValue()))
}
