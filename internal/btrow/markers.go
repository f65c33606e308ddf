package btrow

import (
	"encoding/binary"
	"math/rand/v2"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
)

// markers are the markers of one attempt: one a column, all alike.
type markers struct {
	columns map[columnID]*Column
	stored  bigtable.Timestamp // random, so that rivals seldom overwrite each other's
	nonce   []byte
}

func newMarkers(columns map[columnID]*Column) *markers {
	slots := (btformat.EndOfMarkers - btformat.FirstMarker) / btformat.Millisecond
	return &markers{
		columns: columns,
		stored:  btformat.FirstMarker + rand.N(slots)*btformat.Millisecond,
		nonce:   binary.BigEndian.AppendUint64(nil, rand.Uint64()),
	}
}

// cover reports whether all the columns are marked.
func (m *markers) cover(columns []*Column) bool {
	for _, c := range columns {
		if m.columns[c.id()] == nil {
			return false
		}
	}
	return true
}

// filter finds those of the markers that remain.
func (m *markers) filter() btfilter.Filter {
	return btfilter.Chain(at(m.stored), btfilter.Value(m.nonce))
}

func (m *markers) planting() (*bigtable.Mutation, error) {
	var b Batch
	for _, c := range m.columns {
		b.set(c.Family, c.qualifier, m.stored, m.nonce)
	}
	return b.finish()
}

// remove adds to b the operations that remove the markers.
func (m *markers) remove(b *Batch) {
	times := timeRange(m.stored, btformat.Next(m.stored))
	for _, c := range m.columns {
		b.delete(c.Family, c.qualifier, times)
	}
}

func (m *markers) removal() (*bigtable.Mutation, error) {
	var b Batch
	m.remove(&b)
	return b.finish()
}
