package spannerplan

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// A tuple holds one value for each of some columns.
type tuple = []*structpb.Value

// IsNull reports whether v is NULL.
func IsNull(v *structpb.Value) bool {
	_, ok := v.GetKind().(*structpb.Value_NullValue)
	return ok
}

func isFloat(c *column) bool {
	return c.Code == spannerpb.TypeCode_FLOAT64 || c.Code == spannerpb.TypeCode_FLOAT32
}

// isNaN is for the value of a float column, which has two spellings.
func isNaN(v *structpb.Value) bool {
	return math.IsNaN(v.GetNumberValue()) || v.GetStringValue() == "NaN"
}

// Timestamp returns t as the API spells it.
func Timestamp(t time.Time) *structpb.Value {
	return structpb.NewStringValue(t.UTC().Format(time.RFC3339Nano))
}

// StampValue returns the value of a policy's column for an expiry, where the zero
// time means never.
func StampValue(p *spannerschema.Policy, expires time.Time) *structpb.Value {
	if stored, ok := p.Stored(expires); ok {
		return Timestamp(stored)
	}
	return structpb.NewNullValue()
}

// Time returns the instant that v spells. It returns the zero time for NULL, and
// false for what is not a timestamp, such as the commit timestamp's placeholder.
func Time(v *structpb.Value) (time.Time, bool) {
	if v == nil || IsNull(v) {
		return time.Time{}, true
	}
	t, err := time.Parse(time.RFC3339Nano, v.GetStringValue())
	return t, err == nil
}

// Customer returns a value of a customer column as Spanner will store it, since a
// policy knows one spelling of each customer. v may be nil.
func Customer(c *column, v *structpb.Value) string {
	text := v.GetStringValue()
	switch {
	case text == "":
	case c.Code == spannerpb.TypeCode_INT64 && text[0] < '1':
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return strconv.FormatInt(n, 10)
		}
	case c.Code == spannerpb.TypeCode_UUID:
		if digits := uuidDigits(text); len(digits) == 32 {
			return digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:]
		}
	}
	return text
}

// appendID appends bytes that are equal for equal tuples, however the client and
// the server spell their values. The ID of a prefix is a prefix of the ID. It
// returns false where a value does not fit its column, so no stored row has it.
func appendID(b []byte, columns []*column, values tuple) ([]byte, bool) {
	for i, v := range values {
		var ok bool
		start := len(b)
		if b, ok = appendOrdered(append(b, 0, 0, 0, 0), columns[i], v); !ok {
			return b, false
		}
		binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start)) //nolint:gosec // a value is at most 10 MiB
	}
	return b, true
}

const signBit = 1 << 63

// appendOrdered appends bytes that sort as the column's values do. NULL is empty.
func appendOrdered(b []byte, c *column, v *structpb.Value) ([]byte, bool) {
	if IsNull(v) {
		return b, true
	}
	b = append(b, 1)
	text := v.GetStringValue()
	_, isText := v.GetKind().(*structpb.Value_StringValue)
	switch c.Code { //nolint:exhaustive // the other types cannot be keys
	case spannerpb.TypeCode_INT64, spannerpb.TypeCode_ENUM:
		n, err := strconv.ParseInt(text, 10, 64)
		return binary.BigEndian.AppendUint64(b, uint64(n)^signBit), err == nil //nolint:gosec // the bits are wanted
	case spannerpb.TypeCode_BOOL:
		_, ok := v.GetKind().(*structpb.Value_BoolValue)
		return strconv.AppendBool(b, v.GetBoolValue()), ok
	case spannerpb.TypeCode_FLOAT64, spannerpb.TypeCode_FLOAT32:
		return appendFloat(b, v)
	case spannerpb.TypeCode_TIMESTAMP:
		t, ok := Time(v)
		return t.UTC().AppendFormat(b, "20060102150405.000000000"), ok
	case spannerpb.TypeCode_DATE:
		t, err := time.Parse(time.DateOnly, text)
		return t.AppendFormat(b, time.DateOnly), err == nil
	case spannerpb.TypeCode_BYTES:
		b, err := base64.StdEncoding.AppendDecode(b, []byte(text))
		return b, isText && err == nil
	case spannerpb.TypeCode_NUMERIC:
		return appendNumeric(b, text)
	case spannerpb.TypeCode_UUID:
		return append(b, uuidDigits(text)...), isText
	case spannerpb.TypeCode_STRING:
		return append(b, text...), isText
	default:
		return append(b, text...), true
	}
}

var uuidPunctuation = strings.NewReplacer("-", "", "{", "", "}", "")

func uuidDigits(text string) string { return uuidPunctuation.Replace(strings.ToLower(text)) }

func appendFloat(b []byte, v *structpb.Value) ([]byte, bool) {
	f := v.GetNumberValue()
	if _, ok := v.GetKind().(*structpb.Value_NumberValue); !ok {
		var err error
		if f, err = strconv.ParseFloat(v.GetStringValue(), 64); err != nil {
			return b, false
		}
	}
	switch {
	case math.IsNaN(f): // before every number
		return b, true
	case f < 0:
		return binary.BigEndian.AppendUint64(b, ^math.Float64bits(f)), true
	default:
		return binary.BigEndian.AppendUint64(b, math.Float64bits(f)|signBit), true
	}
}

// appendNumeric scales a NUMERIC, which has 29 digits before the point and 9
// after, to a whole number of 128 bits.
func appendNumeric(b []byte, text string) ([]byte, bool) {
	const size = 16
	r, ok := new(big.Rat).SetString(text)
	if !ok {
		return b, false
	}
	n, _ := new(big.Int).SetString(r.Mul(r, big.NewRat(1e9, 1)).FloatString(0), 10)
	if n.BitLen() >= 8*size {
		return b, false
	}
	n.Add(n, new(big.Int).Lsh(big.NewInt(1), 8*size-1))
	return append(b, n.FillBytes(make([]byte, size))...), true
}
