package spannerwire

import (
	"errors"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"
)

// message makes NULL of an empty text.
func message(texts ...string) *spannerpb.PartialResultSet {
	m := new(spannerpb.PartialResultSet)
	for _, text := range texts {
		v := structpb.NewStringValue(text)
		if text == "" {
			v = structpb.NewNullValue()
		}
		m.Values = append(m.Values, v)
	}
	return m
}

func TestSieveJudgesToTheNanosecond(t *testing.T) {
	cutoff := time.Date(2030, time.March, 1, 13, 0, 0, 500_000_000, time.FixedZone("", 3600))
	for stamp, want := range map[string]bool{
		"":                               true,
		"0001-01-01T00:00:00Z":           false,
		"2030-03-01T11:59:59.9Z":         false,
		"2030-03-01T12:00:00Z":           false,
		"2030-03-01T12:00:00.5Z":         false,
		"2030-03-01T12:00:00.500000000Z": false,
		"2030-03-01T12:00:00.500000001Z": true,
		"2030-03-01T12:00:01Z":           true,
		"2030-03-01T12:30:00+01:00":      false,
		"9999-12-31T23:59:59.999999999Z": true,
	} {
		m := message(stamp, "value")
		if err := NewSieve(2, -1, cutoff).Sift(m); err != nil || (len(m.GetValues()) == 1) != want {
			t.Errorf("%q: got %v, %v; want live: %v", stamp, m.GetValues(), err, want)
		}
	}
}

func TestSieveRefusesWhatIsNoTimestamp(t *testing.T) {
	for _, stamp := range []string{"7", strings.Repeat("9", maxStamp) + "Z"} {
		if err := NewSieve(2, -1, time.Now()).Sift(message(stamp, "value")); !errors.Is(err, errStamp) {
			t.Errorf("%q: got error %v", stamp, err)
		}
	}
}

func TestEditRefusesOtherMessages(t *testing.T) {
	for _, m := range []any{new(spannerpb.ResultSet), new([]byte), nil} {
		if Edit(m, func(*spannerpb.PartialResultSet) error { return nil }) == nil {
			t.Errorf("a %T passed unseen", m)
		}
	}
}
