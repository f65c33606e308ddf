package spannerplan

import (
	"cmp"
	"slices"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"
)

// A ledger follows a commit from one mutation to the next, since the probes saw
// the database as it was before all of them. Times are indexes of entries.
type ledger struct {
	*Batch
	written map[rowID]record
	removed map[rowID]int
	ranges  map[*table][]removal
	touched map[*table]bool // by a delete or a replace
}

type record struct {
	*Stored
	at int
}

type removal struct {
	*keySet
	at int
}

func newLedger(b *Batch) *ledger {
	return &ledger{b, map[rowID]record{}, map[rowID]int{}, map[*table][]removal{}, map[*table]bool{}}
}

// identify returns false for a row whose key is new or does not fit its table.
// The key is nil where the server derives it.
func (b *Batch) identify(e *Entry) (id rowID, key tuple, ok bool) {
	q := b.questions(e.Shape)[0]
	values := q.pick(e.Values, new(tuple))
	bytes, ok := appendID(nil, q.inputs, values)
	if q.given {
		key = values
	}
	return rowID{e.Table, string(bytes)}, key, ok && !q.fresh
}

// repeated returns the entries whose row an earlier entry writes too.
func (b *Batch) repeated() map[int]bool {
	repeated, seen := map[int]bool{}, map[rowID]bool{}
	for i := range b.Entries {
		if e := &b.Entries[i]; e.Shape != nil && e.Op != Delete {
			if id, _, ok := b.identify(e); ok {
				repeated[i], seen[id] = seen[id], true
			}
		}
	}
	return repeated
}

// removes returns the keys that a delete or a replace takes away.
func (b *Batch) removes(e *Entry) *spannerpb.KeySet {
	if e.Op == Delete {
		return e.Whole.GetDelete().GetKeySet()
	}
	if _, key, ok := b.identify(e); ok && key != nil {
		return &spannerpb.KeySet{Keys: []*structpb.ListValue{{Values: key}}}
	}
	return nil
}

// remove records a delete, or the first half of a replace.
func (l *ledger) remove(e *Entry, at int) {
	keys, ok := parseKeySet(e.Table.Key, 0, l.removes(e))
	if !ok {
		return
	}
	l.touched[e.Table] = true
	if keys.all || len(keys.ranges) > 0 || slices.ContainsFunc(keys.prefixes, func(p tuple) bool { return len(p) < len(keys.key) }) {
		l.ranges[e.Table] = append(l.ranges[e.Table], removal{keys, at})
		return
	}
	for id := range keys.ids {
		l.removed[rowID{e.Table, id}] = at
	}
}

// before returns the live row that an entry meets, or nil. It reports whether an
// earlier entry wrote or removed that row.
func (l *ledger) before(e *Entry) (row *Stored, changed bool) {
	id, key, ok := l.identify(e)
	if !ok {
		return nil, false
	}
	last, written := l.written[id]
	if !written {
		last = record{e.stored, -1}
	}
	if key != nil && l.removedSince(e.Table, key, last.at) {
		return nil, true
	}
	if last.Stored == nil || last.Expired {
		return nil, false
	}
	return last.Stored, written
}

// removedSince reports whether the row, or one that it is interleaved in, was removed.
func (l *ledger) removedSince(t *table, key tuple, since int) bool {
	if l.touched[t] {
		id, _ := appendID(nil, keyColumns(t), key)
		if at, ok := l.removed[rowID{t, string(id)}]; ok && at > since {
			return true
		}
		if slices.ContainsFunc(l.ranges[t], func(r removal) bool { return r.at > since && r.contains(key) }) {
			return true
		}
	}
	return slices.ContainsFunc(t.References, func(up *link) bool {
		return up.Interleaved && up.Cascade && l.removedSince(up.Parent, key[:min(len(key), len(up.Parent.Key))], since)
	})
}

// cascadeUnknown reports whether an earlier delete could have reached t's rows
// through a foreign key, which their keys do not show.
func (l *ledger) cascadeUnknown(t *table, throughKey bool, path []*table) bool {
	if throughKey && l.touched[t] {
		return true
	}
	return !slices.Contains(path, t) && slices.ContainsFunc(t.References, func(up *link) bool {
		return up.Cascade && l.cascadeUnknown(up.Parent, throughKey || !up.Interleaved, append(path, t))
	})
}

// write records what an entry leaves in its row.
func (l *ledger) write(e *Entry, at int, prior *Stored, s Stamp) {
	id, _, ok := l.identify(e)
	if !ok {
		return
	}
	row := new(Stored)
	if prior != nil && e.Op != Replace {
		*row = *prior
	}
	row.Stamp, row.Sidecar = cmp.Or(s.Stamp, row.Stamp), cmp.Or(s.Sidecar, row.Sidecar)
	row.Customer = cmp.Or(e.Value(e.Customer), row.Customer)
	l.written[id] = record{row, at}
}
