package spannerwire

import (
	"errors"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"
)

// A Sieve drops the expired rows of one stream. The server is asked for the
// deletion policy's column first, the stamp, so a row's fate is known before the
// rest of it arrives and no row is ever buffered.
type Sieve struct {
	Cursor  Cursor
	Dropped int64 // rows

	width   uint32 // of the server's rows
	place   int    // of the stamp among the caller's columns, or -1
	cutoff  time.Time
	seconds string // cutoff, to the second, as the server spells it
}

// A Cursor is where in a row a stream stands. Messages, and so resume tokens,
// can end inside a row and inside a value.
type Cursor struct {
	column uint32 // of the server's row, which the next value starts or continues
	state  rowState
	stamp  string // as much of it as has come; empty for NULL
}

type rowState uint8

const (
	undecided rowState = iota
	live
	dead
)

const (
	secondsLayout = "2006-01-02T15:04:05"
	maxStamp      = 64
)

var errStamp = errors.New("the deletion policy's column does not hold a timestamp")

// SieveColumns returns the columns to ask the server for. place is the stamp's
// index in the caller's columns, or -1.
func SieveColumns(columns []string, stamp string, place int) []string {
	asked := append(append(make([]string, 0, len(columns)+1), stamp), columns...)
	if place >= 0 {
		asked[0] = columns[place]
		asked = slices.Delete(asked, place+1, place+2)
	}
	return asked
}

// NewSieve returns a Sieve for a request with width columns from [SieveColumns].
// A row whose stamp is not after cutoff is expired.
func NewSieve(width, place int, cutoff time.Time) *Sieve {
	return &Sieve{width: uint32(width), place: place, cutoff: cutoff} //nolint:gosec // a table has at most 1,024 columns
}

// Sift turns the stream's next message into what the caller asked for.
func (s *Sieve) Sift(m *spannerpb.PartialResultSet) error {
	if row := m.GetMetadata().GetRowType(); len(row.GetFields()) > 0 {
		stamp, rest := row.Fields[0], row.Fields[1:]
		if row.Fields = rest; s.place >= 0 {
			row.Fields = slices.Insert(rest, min(s.place, len(rest)), stamp)
		}
	}
	in := m.Values
	out := in[:0]
	if s.Cursor.state == live && int(s.Cursor.column) <= s.place {
		// An earlier message's stamp is still owed, so output could overtake input.
		out = make([]*structpb.Value, 0, len(in)+1)
	}
	var stamp *structpb.Value // the row's, where it came whole in this message
	for i, v := range in {
		c := &s.Cursor
		whole := !m.ChunkedValue || i < len(in)-1
		if c.column == 0 {
			var err error
			if stamp, err = s.judge(v, whole); err != nil {
				return err
			}
		} else if c.state == live {
			out = append(out, v)
		}
		if !whole {
			m.ChunkedValue = c.state == live
			break
		}
		if c.state == live && int(c.column) == s.place {
			out = append(out, c.stampValue(stamp))
		}
		if c.column++; c.column >= s.width {
			*c = Cursor{}
		}
	}
	clear(in[min(len(out), len(in)):])
	m.Values = out
	s.Cursor.stamp = strings.Clone(s.Cursor.stamp) // the message's memory may be pooled
	return nil
}

// judge takes a piece of a row's stamp, and returns it if that is all of it.
func (s *Sieve) judge(v *structpb.Value, last bool) (*structpb.Value, error) {
	c := &s.Cursor
	if c.stamp == "" {
		c.stamp = v.GetStringValue()
	} else {
		c.stamp, v = c.stamp+v.GetStringValue(), nil
	}
	if len(c.stamp) > maxStamp {
		return nil, errStamp
	}
	if !last {
		return nil, nil
	}
	expired, err := s.expired(c.stamp)
	if c.state = live; expired {
		c.state = dead
		s.Dropped++
	}
	return v, err
}

// expired parses only the stamps that fall in the cutoff's own second: the
// server's text sorts as its instants do, up to the fraction.
func (s *Sieve) expired(stamp string) (bool, error) {
	if stamp == "" {
		return false, nil
	}
	if s.seconds == "" {
		s.seconds = s.cutoff.UTC().Format(secondsLayout)
	}
	if n := len(secondsLayout); len(stamp) > n && len(s.seconds) == n && stamp[len(stamp)-1] == 'Z' {
		if order := strings.Compare(stamp[:n], s.seconds); order != 0 {
			return order < 0, nil
		}
	}
	t, err := time.Parse(time.RFC3339Nano, stamp)
	if err != nil {
		return false, errStamp
	}
	return !t.After(s.cutoff), nil
}

func (c *Cursor) stampValue(received *structpb.Value) *structpb.Value {
	switch {
	case received != nil:
		return received
	case c.stamp == "":
		return structpb.NewNullValue()
	default:
		return structpb.NewStringValue(strings.Clone(c.stamp))
	}
}
