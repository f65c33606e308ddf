package spannerplan

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"
)

// probeHead counts the columns that start each row of a probe's query: which
// search found it, for which tuple, and whether it is expired.
const probeHead = 3

// A probeQuery is the text of one query for many searches, and where its rows hold what.
type probeQuery struct {
	sql    string
	width  int
	places [][]int // for each search, the slot of each column that it wants
}

// A probeForm is all that decides the text for a few searches.
type probeForm [4]struct {
	searchKey
	lookUp, many bool
}

// formOf returns false for searches whose text is not cached.
func formOf(searches []*search) (form probeForm, ok bool) {
	for i, s := range searches {
		if i == len(form) || s.deleted != nil {
			return form, false
		}
		form[i].searchKey, form[i].lookUp, form[i].many = s.key, s.lookUp, len(s.tuples) > 1
	}
	return form, true
}

func (b *Batch) queryProbe(searches []*search, now time.Time) (Probe, error) {
	q := b.builder(now)
	q.now()
	form, usual := formOf(searches)
	query, cached := b.probes.Get(form)
	if usual && cached {
		for _, s := range searches {
			q.source(s.inputs, s.tuples) // binds as spelling it would
		}
	} else if query = q.probe(searches); usual && q.err == nil {
		b.probes.Add(form, query)
	}
	st, err := q.finish(query.sql)
	return Probe{Query: st, Learn: func(rows []*structpb.ListValue) error { return b.learn(searches, query, rows) }}, err
}

// probe spells one query for many searches. Their rows differ in type, so each
// fills the slots of its own types and leaves the others NULL.
func (b *builder) probe(searches []*search) *probeQuery {
	var slots []*column // one of each slot's type
	wanted, places := make([][]*column, len(searches)), make([][]int, len(searches))
	for i, s := range searches {
		wanted[i] = append(keyColumns(s.target()), s.extra()...)
		for _, c := range wanted[i] {
			place := 0
			for place < len(slots) && (!sameType(slots[place], c) || slices.Contains(places[i], place)) {
				place++
			}
			if place == len(slots) {
				slots = append(slots, c)
			}
			places[i] = append(places[i], place)
		}
	}
	nulls := make([]string, len(slots))
	for i, c := range slots {
		nulls[i] = b.filter.Dialect().Cast("NULL", c.Type)
	}
	var branches []string
	for i, s := range searches {
		columns := slices.Clone(nulls)
		for j, c := range wanted[i] {
			columns[places[i][j]] = b.column(rowAlias, c)
		}
		expired := b.expired(s.target())
		scans, ordinal := b.find(s)
		for _, sc := range scans {
			if s.lookUp {
				branches = append(branches, sc.sql(append([]string{strconv.Itoa(i), ordinal, expired}, columns...)))
			} else {
				branches = append(branches, sc.sql(append([]string{strconv.Itoa(i), ordinal, "TRUE"}, columns...), expired))
			}
		}
	}
	return &probeQuery{strings.Join(branches, " UNION ALL "), probeHead + len(slots), places}
}

func sameType(a, b *column) bool {
	return a.Code == b.Code && (a.Code != spannerpb.TypeCode_ENUM || a.Type == b.Type)
}

func (b *Batch) learn(searches []*search, query *probeQuery, rows []*structpb.ListValue) error {
	for _, list := range rows {
		values := list.GetValues()
		if len(values) != query.width {
			return errAnswer(b.Table)
		}
		i, err := strconv.Atoi(values[0].GetStringValue())
		ordinal, _ := strconv.Atoi(values[1].GetStringValue())
		if err != nil || i < 0 || i >= len(searches) || ordinal < 1 || ordinal > max(len(searches[i].tuples), 1) {
			return errAnswer(b.Table)
		}
		own := make(tuple, len(query.places[i]))
		for j, place := range query.places[i] {
			own[j] = values[probeHead+place]
		}
		row := storedOf(searches[i].target(), searches[i].extra(), own)
		row.Expired = values[2].GetBoolValue()
		b.note(searches[i], ordinal-1, row)
	}
	return nil
}
