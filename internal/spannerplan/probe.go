package spannerplan

import (
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// A Probe is one request for the stored rows that matter to a Batch: a key read
// where that is enough, and else a query.
type Probe struct {
	Read  *spannerpb.ReadRequest // without session and transaction
	Query Statement
	// Learn gives the answer to the Batch.
	Learn func(rows []*structpb.ListValue) error
}

// A probe stays well inside what Spanner allows: 10 MiB in a reply that is not
// streamed, and 950 parameters, 200 unions and 20 joins in a query.
const (
	maxProbeBytes    = 4 << 20
	maxProbeParams   = 600
	maxProbeBranches = 100
	maxProbeJoins    = 20
)

// Probes returns the requests to make before the Batch is written: none where no
// row can matter, and one unless the commit is huge.
func (b *Batch) Probes(now time.Time) ([]Probe, error) {
	var searches []*search
	for _, s := range b.searches() {
		searches = append(searches, s.split()...)
	}
	var probes []Probe
	for len(searches) > 0 {
		n := fitting(searches)
		if s := searches[0]; n == 1 && s.isKeyRead() {
			probes = append(probes, b.readProbe(s, now))
		} else {
			p, err := b.queryProbe(searches[:n], now)
			if err != nil {
				return nil, err
			}
			probes = append(probes, p)
		}
		searches = searches[n:]
	}
	return probes, nil
}

// rowOverhead allows for the timestamps and framing of a row in a reply.
const rowOverhead = 100

func sizeOf(t tuple) int {
	size := rowOverhead
	for _, v := range t {
		size += len(v.GetStringValue())
	}
	return size
}

// split cuts a search into pieces that each fit a probe.
func (s *search) split() []*search {
	var pieces []*search
	size := 0
	for i := 0; i < len(s.tuples); i++ {
		if size += sizeOf(s.tuples[i]); size > maxProbeBytes && i > 0 {
			head := *s
			head.tuples, s.tuples = s.tuples[:i], s.tuples[i:]
			if s.kind == sameKey {
				head.entries, s.entries = s.entries[:i], s.entries[i:]
			}
			pieces, size, i = append(pieces, &head), 0, -1
		}
	}
	return append(pieces, s)
}

// fitting returns how many of the searches go in the next probe.
func fitting(searches []*search) int {
	if len(searches) == 1 {
		return 1
	}
	var size, params, joins int
	for i, s := range searches {
		for _, t := range s.tuples {
			size += sizeOf(t)
		}
		if s.deleted != nil {
			params += len(s.deleted.key) * (1 + 2*len(s.deleted.ranges))
			joins += 2*len(s.path) + 1
		} else {
			params += len(s.inputs) + 1
			joins += min(len(s.tuples)-1, 1)
			if s.existing {
				joins++
			}
		}
		if i > 0 && (size > maxProbeBytes || params > maxProbeParams || joins > maxProbeJoins || i == maxProbeBranches) {
			return i
		}
	}
	return len(searches)
}

func (s *search) isKeyRead() bool {
	return s.deleted == nil && s.keyOf != nil && len(s.keyOf.Owners) == 0
}

func (s *search) target() *table {
	if s.deleted != nil {
		return s.path[len(s.path)-1].Child
	}
	_, target, _ := s.columns()
	return target
}

// extra returns the columns wanted beside the key.
func (s *search) extra() []*column {
	switch {
	case s.lookUp:
		return stampColumns(s.table)
	case s.isKeyRead() && !s.keyOf.IsKey(s.keyOf.Policy.Column):
		return []*column{s.keyOf.Policy.Column}
	default:
		return nil
	}
}

func (b *Batch) readProbe(s *search, now time.Time) Probe {
	t, extra := s.keyOf, s.extra()
	lists, keys := make([]structpb.ListValue, len(s.tuples)), make([]*structpb.ListValue, len(s.tuples))
	for i := range keys {
		lists[i].Values, keys[i] = s.tuples[i], &lists[i]
	}
	names := spannerschema.ColumnNames(append(keyColumns(t), extra...))
	stampAt := slices.Index(names, t.Policy.Column.Name)
	learn := func(rows []*structpb.ListValue) error {
		var found map[string]*Stored
		for _, values := range rows {
			if len(values.GetValues()) != len(names) {
				return errAnswer(t)
			}
			expired := expiry.Info{Expires: expiryOf(t, values.GetValues()[stampAt])}.Expired(now)
			if !expired && !s.lookUp {
				continue
			}
			row := storedOf(t, extra, values.GetValues())
			row.Expired = expired
			if found == nil {
				found = map[string]*Stored{}
			}
			id, _ := appendID(nil, s.inputs, row.Key)
			found[string(id)] = row
		}
		var id []byte
		for i := 0; found != nil && i < len(s.tuples); i++ {
			if id, _ = appendID(id[:0], s.inputs, s.tuples[i]); found[string(id)] != nil {
				b.note(s, i, found[string(id)])
			}
		}
		return nil
	}
	return Probe{Read: &spannerpb.ReadRequest{Table: t.Name, Columns: names, KeySet: &spannerpb.KeySet{Keys: keys}}, Learn: learn}
}

func errAnswer(t *table) error {
	return fmt.Errorf("cloudttl: Spanner's answer about table %s does not fit the question", t.Name)
}
