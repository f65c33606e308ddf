package spannerplan

import (
	"bytes"
	"slices"

	"cloud.google.com/go/spanner/apiv1/spannerpb"

	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// A topic is one way in which a stored row can matter to a write.
type topic struct {
	kind     kind
	table    *table               // the written one
	index    *spannerschema.Index // of sameValue
	link     *link                // of parentRow and referrer
	existing bool                 // the write changes a stored row, and keeps what it omits
}

type kind uint8

const (
	sameKey   kind = iota // the row with the written key
	sameValue             // a row with the written value in a unique index
	parentRow             // the row that the written one refers to
	referrer              // a row that refers to a value that the write changes
)

// columns returns which columns of the written row must equal which of the target's.
func (t topic) columns() (written []*column, target *table, matched []*column) {
	switch t.kind {
	case sameValue:
		written = spannerschema.KeyColumns(t.index.Key)
	case parentRow:
		return t.link.Columns, t.link.Parent, t.link.ParentColumns
	case referrer:
		return t.link.ParentColumns, t.link.Child, t.link.Columns
	case sameKey:
		written = keyColumns(t.table)
	}
	return written, t.table, written
}

// ignoresNull reports whether a written row with a NULL in the columns meets no other.
func (t topic) ignoresNull() bool {
	return t.kind == parentRow && !t.link.Interleaved || t.kind == sameValue && t.index.NullFiltered
}

// A question is a topic as it applies to the rows of one Shape.
type question struct {
	topic
	derivation
	at    []int  // of the inputs in a row
	keyOf *table // set where the inputs are the primary key of the row in question

	// What the list that last asked the question notes about it.
	list   *searchList
	latest *search // where the last row with no NULL went
	asked  []byte  // the ID of the last row's values
}

// questions returns what must be asked about each row of a shape, the key first.
func (p *Planner) questions(s *Shape) []*question {
	if s.queries != nil {
		return s.queries
	}
	key := p.derive(s, keyColumns(s.Table), false)
	s.queries = []*question{s.question(topic{kind: sameKey, table: s.Table}, key)}
	if l := s.hazards.root; l != nil {
		if d := p.derive(s, l.Columns, false); !d.fresh {
			s.queries = append(s.queries, s.question(topic{kind: parentRow, table: s.Table, link: l}, d))
		}
	}
	var topics []topic
	for _, ix := range s.hazards.uniques {
		topics = append(topics, topic{kind: sameValue, table: s.Table, index: ix})
	}
	for _, l := range s.hazards.parents {
		topics = append(topics, topic{kind: parentRow, table: s.Table, link: l})
	}
	for _, l := range s.hazards.referrers {
		topics = append(topics, topic{kind: referrer, table: s.Table, link: l})
	}
	for _, t := range topics {
		written, _, _ := t.columns()
		asNew, asOld := p.derive(s, written, false), p.derive(s, written, true)
		changes := slices.ContainsFunc(asOld.inputs, func(c *column) bool { return !s.Table.IsKey(c) })
		modifies := changes && !key.fresh && (s.Op == Update || s.Op == Upsert)
		if modifies && (asOld.keepsOld || t.kind == referrer) {
			old := t
			old.existing = true
			asOld.inputs = union(key.inputs, asOld.inputs)
			s.queries = append(s.queries, s.question(old, asOld))
		}
		leavesNull := slices.ContainsFunc(written, func(c *column) bool { return s.index(c) < 0 && c.Generated == "" && c.Default == "" })
		if t.kind != referrer && !asNew.fresh && (!leavesNull || !t.ignoresNull()) && (s.Op != Update || modifies && !asOld.keepsOld) {
			s.queries = append(s.queries, s.question(t, asNew))
		}
	}
	return s.queries
}

func union(a, b []*column) []*column {
	a = slices.Clone(a)
	for _, c := range b {
		if !slices.Contains(a, c) {
			a = append(a, c)
		}
	}
	return a
}

func (s *Shape) question(t topic, d derivation) *question {
	q := &question{topic: t, derivation: d, at: make([]int, len(d.inputs))}
	if written, target, matched := t.columns(); (t.kind == sameKey || t.kind == parentRow) && !t.existing && d.given && len(d.inputs) == len(written) && slices.Equal(matched, keyColumns(target)) {
		q.keyOf = target
	}
	for i, c := range d.inputs {
		q.at[i] = s.index(c)
	}
	return q
}

// pick returns a row's values of the question's inputs. It appends to *slab
// unless they already lie side by side.
func (q *question) pick(row tuple, slab *tuple) tuple {
	n := len(q.at)
	adjacent := n > 0
	for i, at := range q.at {
		adjacent = adjacent && at == q.at[0]+i
	}
	if adjacent {
		return row[q.at[0] : q.at[0]+n : q.at[0]+n]
	}
	start := len(*slab)
	for _, at := range q.at {
		*slab = append(*slab, row[at])
	}
	return slices.Clip((*slab)[start:])
}

// skips reports whether a NULL among the values settles that no row matches.
func (q *question) skips(values tuple) bool {
	return q.ignoresNull() && q.given && slices.ContainsFunc(values, IsNull)
}

// A search puts one question for many rows, or else looks for what blocks deletes.
type search struct {
	*question
	key     searchKey
	tuples  []tuple
	entries []int // of sameKey: the index in the Batch of each tuple's row
	lookUp  bool  // live rows are wanted too
	// loose ignores the columns that the write keeps, because an earlier mutation
	// of the commit may change them first.
	loose bool

	deleted *keySet
	path    []*link
}

type searchKey struct {
	topic
	loose   bool
	pattern string // of inputs and NULLs
}

// searchList groups the questions of a Batch.
type searchList struct {
	all     []*search
	lookUps []*table
	trusted map[rowID]bool
	byKey   map[searchKey]*search
	scratch []byte
	slab    tuple
}

func (b *Batch) searches() []*search {
	list := searchList{lookUps: b.lookUps(), trusted: b.trusted}
	var deleted []*Shape
	deletes := map[*table][]*spannerpb.KeySet{}
	var repeated map[int]bool
	for i := range b.Entries {
		e := &b.Entries[i]
		if e.Shape == nil {
			continue
		}
		if len(e.hazards.blockers) > 0 && (e.Op == Delete || e.Op == Replace) {
			if deletes[e.Table] == nil {
				deleted = append(deleted, e.Shape)
			}
			deletes[e.Table] = append(deletes[e.Table], b.removes(e))
		}
		if e.Op == Delete {
			continue
		}
		for _, q := range b.questions(e.Shape) {
			if q.kind == sameKey && (q.fresh || !e.hazards.own && !slices.Contains(list.lookUps, e.Table)) {
				continue
			}
			if q.existing && repeated == nil {
				repeated = b.repeated()
			}
			list.add(q, e, i, q.existing && q.kind != referrer && repeated[i], len(b.Entries))
		}
	}
	for _, s := range deleted {
		if keys, ok := parseKeySet(s.Table.Key, len(s.Table.Key), deletes[s.Table]...); ok {
			for _, path := range s.hazards.blockers {
				list.all = append(list.all, &search{deleted: keys, path: path})
			}
		}
	}
	return list.all
}

func (l *searchList) add(q *question, e *Entry, index int, loose bool, room int) {
	if q.list != l {
		q.list, q.latest, q.asked = l, nil, nil
	}
	values := q.pick(e.Values, &l.slab)
	var fits bool
	if l.scratch, fits = appendID(l.scratch[:0], q.inputs, values); !fits || q.skips(values) {
		return
	}
	if l.trusted[rowID{q.keyOf, string(l.scratch)}] && !slices.Contains(l.lookUps, q.keyOf) {
		return
	}
	if q.kind == parentRow && !loose {
		if q.asked != nil && bytes.Equal(q.asked, l.scratch) {
			return // siblings tend to come together
		}
		q.asked = append(q.asked[:0], l.scratch...)
	}
	usual := !loose && !slices.ContainsFunc(values, IsNull)
	s := q.latest
	if s == nil || !usual {
		s = l.find(q, values, loose, room-index)
	}
	if usual {
		q.latest = s
	}
	s.tuples = append(s.tuples, values)
	if q.kind == sameKey {
		s.entries = append(s.entries, index)
	}
}

func (l *searchList) find(q *question, values tuple, loose bool, room int) *search {
	if l.byKey == nil {
		l.byKey = map[searchKey]*search{}
	}
	pattern := nullPattern(l.scratch[:0], values)
	for _, c := range q.inputs {
		pattern = append(append(pattern, 0), c.Name...)
	}
	key := searchKey{q.topic, loose, string(pattern)}
	s := l.byKey[key]
	if s == nil {
		s = &search{question: q, key: key, loose: loose, lookUp: q.kind == sameKey && slices.Contains(l.lookUps, q.table)}
		if len(l.all) == 0 {
			s.tuples, s.entries = make([]tuple, 0, room), make([]int, 0, room)
		}
		l.byKey[key], l.all = s, append(l.all, s)
	}
	return s
}
