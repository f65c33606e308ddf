package spannerplan

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"
)

// A readForm is all that decides the text of a read of one key or one range.
type readForm struct {
	table          *table
	index, columns string
	order          spannerpb.ReadRequest_OrderBy
	lock           spannerpb.ReadRequest_LockHint
	limited        bool

	isRange                bool
	start, end, shared     int // how many parts each bound has, and how many agree
	startClosed, endClosed bool
}

// A simpleRead is a read of one key or one range, with no NULL or NaN in it.
type simpleRead struct {
	form       readForm
	start, end tuple // a key is both
	limit      int64
}

// simple returns false for any other read.
func simple(t *table, req *spannerpb.ReadRequest) (r simpleRead, ok bool) {
	set := req.GetKeySet()
	if len(set.GetKeys())+len(set.GetRanges()) != 1 || set.GetAll() || req.GetLimit() < 0 {
		return r, false
	}
	f := readForm{table: t, index: req.GetIndex(), columns: strings.Join(req.GetColumns(), "\x00"),
		order: req.GetOrderBy(), lock: req.GetLockHint(), limited: req.GetLimit() > 0, isRange: len(set.GetRanges()) > 0}
	if f.isRange {
		span := rangeOf(set.GetRanges()[0])
		r.start, r.end, f.startClosed, f.endClosed = span.start.values, span.end.values, span.start.closed, span.end.closed
	} else {
		r.start, r.end = set.GetKeys()[0].GetValues(), set.GetKeys()[0].GetValues()
	}
	f.start, f.end = len(r.start), len(r.end)
	for f.shared < min(f.start, f.end) && sameSpelling(r.start[f.shared], r.end[f.shared]) {
		f.shared++
	}
	r.form, r.limit = f, req.GetLimit()
	special := func(v *structpb.Value) bool { return IsNull(v) || isNaN(v) }
	return r, !slices.ContainsFunc(r.start, special) && !slices.ContainsFunc(r.end, special)
}

// sameSpelling implies that two values are equal. It is quick, and may miss.
func sameSpelling(a, b *structpb.Value) bool {
	return a == b || a.GetStringValue() != "" && a.GetStringValue() == b.GetStringValue()
}

// A readQuery is the statement for a readForm, less its values. Its parameters are
// the time, the start, the parts of the end that differ, and the limit.
type readQuery struct {
	sql    string
	types  map[string]*spannerpb.Type
	params []string
	key    []*column
}

// fits reports whether q has the parameters that r gives. It has fewer where the
// bounds agree in more parts than their spelling shows.
func (q *readQuery) fits(r simpleRead) bool {
	n := 1 + r.form.start + r.form.end - r.form.shared
	if r.form.limited {
		n++
	}
	return len(q.params) == n
}

func (q *readQuery) bind(r simpleRead, now time.Time) (Statement, error) {
	scratch, startOK := appendID(make([]byte, 0, 128), q.key, r.start)
	if _, endOK := appendID(scratch[:0], q.key[r.form.shared:], r.end[r.form.shared:]); !startOK || !endOK {
		return Statement{}, ErrInvalid
	}
	fields := make(map[string]*structpb.Value, len(q.params))
	add := func(values ...*structpb.Value) {
		for _, v := range values {
			fields[q.params[len(fields)]] = v
		}
	}
	add(Timestamp(now))
	add(r.start...)
	add(r.end[r.form.shared:]...)
	if r.form.limited {
		add(integer(r.limit))
	}
	return Statement{SQL: q.sql, Params: &structpb.Struct{Fields: fields}, Types: q.types}, nil
}

func integer(n int64) *structpb.Value { return structpb.NewStringValue(strconv.FormatInt(n, 10)) }
