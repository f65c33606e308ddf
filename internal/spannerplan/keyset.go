package spannerplan

import (
	"bytes"
	"slices"
	"strings"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// A keySet is a KeySet taken apart so that SQL can find each of its rows once.
type keySet struct {
	key      []spannerschema.KeyPart
	columns  []*column
	all      bool
	prefixes []tuple // whole keys too; none is another's prefix
	ids      map[string]bool
	ranges   []keyRange
}

type keyRange struct{ start, end bound }

type bound struct {
	values tuple
	closed bool
}

func rangeOf(pb *spannerpb.KeyRange) keyRange {
	return keyRange{boundOf(pb.GetStartClosed(), pb.GetStartOpen()), boundOf(pb.GetEndClosed(), pb.GetEndOpen())}
}

func boundOf(closed, open *structpb.ListValue) bound {
	if open != nil {
		return bound{values: open.GetValues()}
	}
	return bound{values: closed.GetValues(), closed: true}
}

// parseKeySet returns false where Spanner would reject the keys. A single key
// has at least whole parts.
func parseKeySet(key []spannerschema.KeyPart, whole int, sets ...*spannerpb.KeySet) (*keySet, bool) {
	k := &keySet{key: key, columns: spannerschema.KeyColumns(key), ids: map[string]bool{}}
	var prefixes []tuple
	for _, set := range sets {
		k.all = k.all || set.GetAll()
		for _, one := range set.GetKeys() {
			if _, ok := k.id(one.GetValues()); !ok || len(one.GetValues()) < whole {
				return nil, false
			}
			prefixes = append(prefixes, one.GetValues())
		}
		for _, pb := range set.GetRanges() {
			r := rangeOf(pb)
			start, startOK := k.id(r.start.values)
			end, endOK := k.id(r.end.values)
			switch {
			case !startOK || !endOK:
				return nil, false
			case r.start.closed && r.end.closed && start == end:
				prefixes = append(prefixes, r.start.values)
			default:
				k.ranges = append(k.ranges, r)
			}
		}
	}
	slices.SortStableFunc(prefixes, func(a, b tuple) int { return len(a) - len(b) })
	for _, p := range prefixes {
		if k.all = k.all || len(p) == 0; !k.hasPrefixOf(p) {
			id, _ := k.id(p)
			k.ids[id], k.prefixes = true, append(k.prefixes, p)
		}
	}
	return k, true
}

func (k *keySet) id(values tuple) (string, bool) {
	if len(values) > len(k.columns) {
		return "", false
	}
	id, ok := appendID(nil, k.columns, values)
	return string(id), ok
}

func (k *keySet) hasPrefixOf(key tuple) bool {
	var id []byte
	for i := range key {
		if id, _ = appendID(id, k.columns[i:], key[i:i+1]); k.ids[string(id)] {
			return true
		}
	}
	return false
}

func (k *keySet) contains(key tuple) bool {
	return k.all || k.hasPrefixOf(key) || slices.ContainsFunc(k.ranges, func(r keyRange) bool {
		from, to := k.compare(key, r.start.values), k.compare(key, r.end.values)
		return (from > 0 || from == 0 && r.start.closed) && (to < 0 || to == 0 && r.end.closed)
	})
}

// compare orders a primary key against a bound, on as many parts as the bound has.
func (k *keySet) compare(key, bound tuple) int {
	for i, v := range bound {
		a, _ := appendOrdered(nil, k.columns[i], key[i])
		b, _ := appendOrdered(nil, k.columns[i], v)
		if order := bytes.Compare(a, b); order != 0 {
			if k.key[i].Desc {
				return -order
			}
			return order
		}
	}
	return 0
}

// scans returns queries of item that together find each row of the set once.
func (b *builder) scans(k *keySet, item, alias string) []scan {
	if k.all {
		return []scan{{from: item}}
	}
	var scans []scan
	var outsideRanges []string
	if len(k.ranges) > 0 {
		terms := make([]string, len(k.ranges))
		for i, r := range k.ranges {
			terms[i] = b.within(k, alias, r)
		}
		inRanges := "(" + strings.Join(terms, " OR ") + ")"
		scans = append(scans, scan{item, []string{inRanges}})
		outsideRanges = []string{"NOT COALESCE(" + inRanges + ", FALSE)"}
	}
	for _, tuples := range byNullPattern(k.prefixes) {
		src := b.source(k.columns, tuples)
		scans = append(scans, b.join(scan{src.from, slices.Clip(outsideRanges)}, item, equal(b.columns(alias, k.columns), src.values)))
	}
	if len(scans) == 0 {
		return []scan{{item, []string{"FALSE"}}}
	}
	return scans
}

func byNullPattern(tuples []tuple) [][]tuple {
	var groups [][]tuple
	var pattern []byte
	index := map[string]int{}
	for _, t := range tuples {
		pattern = nullPattern(pattern[:0], t)
		i, ok := index[string(pattern)]
		if !ok {
			i, groups = len(groups), append(groups, nil)
			index[string(pattern)] = i
		}
		groups[i] = append(groups[i], t)
	}
	return groups
}

// within spells that a row is in a range. The parts on which both bounds agree
// become equalities, which Spanner can seek on.
func (b *builder) within(k *keySet, alias string, r keyRange) string {
	shared := 0
	for shared < min(len(r.start.values), len(r.end.values)) {
		start, _ := k.id(r.start.values[:shared+1])
		if end, _ := k.id(r.end.values[:shared+1]); start != end {
			break
		}
		shared++
	}
	columns := b.columns(alias, k.columns)
	terms := equal(columns, b.source(k.columns, []tuple{r.start.values[:shared]}).values)
	for i, edge := range []bound{r.start, r.end} {
		values := b.source(k.columns[shared:], []tuple{edge.values[shared:]}).values
		terms = append(terms, b.beyond(k.key[shared:], columns[shared:], values, edge.closed, i == 0))
	}
	return "(" + and(terms) + ")"
}

// beyond spells that a row comes later than a bound in key order, or earlier.
func (b *builder) beyond(key []spannerschema.KeyPart, columns, values []string, closed, later bool) string {
	if len(values) == 0 {
		if closed {
			return "TRUE"
		}
		return "FALSE"
	}
	part, c, v := key[0], columns[0], values[0]
	nullsBeyond := part.NullsLast == later
	op := " < "
	if part.Desc != later {
		op = " > "
	}
	var terms []string
	switch {
	case v == "" && !nullsBeyond:
		terms = append(terms, c+" IS NOT NULL")
	case v != "" && nullsBeyond && !part.NotNull:
		terms = append(terms, c+op+v, c+" IS NULL")
	case v != "":
		terms = append(terms, c+op+v)
	}
	if v != "" && op == " < " && isFloat(part.Column) && !b.postgres() {
		terms = append(terms, "IS_NAN("+c+")") // it sorts first, but compares as nothing
	}
	terms = append(terms, equal(columns, values[:1])[0]+" AND "+b.beyond(key[1:], columns[1:], values[1:], closed, later))
	return "(" + strings.Join(terms, " OR ") + ")"
}
