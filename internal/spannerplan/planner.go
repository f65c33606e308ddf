package spannerplan

import (
	"slices"
	"sync"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/cloudttl/cloudttl/internal/spannerschema"
	"github.com/cloudttl/cloudttl/readfilter/sqlfilter"
)

type (
	table  = spannerschema.Table
	column = spannerschema.Column
	link   = spannerschema.Link
)

// A Planner plans for one schema. It is safe for concurrent use.
type Planner struct {
	schema *spannerschema.Schema
	filter *sqlfilter.Filter
	// hazards has each table whose writes need any care.
	hazards map[*table]*hazards
	// conditions has the text of each fate. The schema, and the few places that the
	// time takes among the parameters, bound it.
	conditions sync.Map
	probes     *lru.Cache[probeForm, *probeQuery]
	reads      *lru.Cache[readForm, *readQuery]
}

// hazards are the ways in which an expired row can be in the way of a table's
// writes. All are empty under NoReclaim.
type hazards struct {
	own       bool                   // its rows expire, and not just with root's
	root      *link                  // to the one interleaving ancestor that decides its rows' fate
	uniques   []*spannerschema.Index // an expired row can hold the value
	parents   []*link                // a new child must not hang on an expired row
	referrers []*link                // an expired row can pin a referenced value that is not the key
	blockers  [][]*link              // paths of cascades that end at an expired row which forbids the delete
}

// maxCached bounds each cache of queries.
const maxCached = 1024

// New returns a Planner.
func New(s *spannerschema.Schema, f *sqlfilter.Filter) *Planner {
	p := &Planner{schema: s, filter: f, hazards: map[*table]*hazards{}}
	// These fail only for a size of zero.
	p.probes, _ = lru.New[probeForm, *probeQuery](maxCached)
	p.reads, _ = lru.New[readForm, *readQuery](maxCached)
	for _, t := range s.Tables {
		h := new(hazards)
		if !t.NoReclaim {
			h = hazardsOf(t)
		}
		if t.Expires || len(h.parents)+len(h.referrers)+len(h.blockers) > 0 {
			p.hazards[t] = h
		}
	}
	return p
}

func hazardsOf(t *table) *hazards {
	h := &hazards{root: rootOf(t)}
	h.own = t.Expires && h.root == nil
	for _, ix := range t.Indexes {
		if t.Expires && ix.Unique && !includesKey(t, spannerschema.KeyColumns(ix.Key)) {
			h.uniques = append(h.uniques, ix)
		}
	}
	for _, l := range t.References {
		if l.Enforced && l.Parent.Expires && judgeable(l) && (h.root == nil || !l.Interleaved) {
			h.parents = append(h.parents, l)
		}
	}
	reclaimable := func(l *link) bool { return l.Child.Expires && l.Child.Err == nil && !l.Child.NoReclaim }
	for _, l := range t.ReferencedBy {
		offKey := slices.ContainsFunc(l.ParentColumns, func(c *column) bool { return !t.IsKey(c) })
		if l.Enforced && offKey && judgeable(l) && reclaimable(l) {
			h.referrers = append(h.referrers, l)
		}
	}
	var walk func(from *table, path []*link)
	walk = func(from *table, path []*link) {
		for _, l := range from.ReferencedBy {
			switch {
			case !l.Enforced || !judgeable(l) || len(path) == maxCascade || slices.Contains(path, l):
			case l.Cascade:
				walk(l.Child, append(slices.Clip(path), l))
			case reclaimable(l):
				h.blockers = append(h.blockers, append(slices.Clip(path), l))
			}
		}
	}
	walk(t, nil)
	return h
}

// rootOf returns a link from t straight to the ancestor with which alone its rows
// expire, or nil. That row's key starts the written one's, so one key read finds
// all that is in the way, however deep the interleaving.
func rootOf(t *table) *link {
	root := t
	for root.Policy == nil && len(root.Owners) == 1 && root.Owners[0].Interleaved && judgeable(root.Owners[0]) {
		root = root.Owners[0].Parent
	}
	if root == t || root.Policy == nil || len(root.Owners) > 0 || t.Err != nil || len(root.Key) > len(t.Key) {
		return nil
	}
	return &link{Child: t, Parent: root, Columns: keyColumns(t)[:len(root.Key)], ParentColumns: keyColumns(root), Interleaved: true, Enforced: true, Cascade: true}
}

// maxCascade is one more than the deepest interleaving that Spanner allows.
const maxCascade = 8

func judgeable(l *link) bool {
	return !l.Parent.Unseen && l.Parent.Err == nil && len(l.Columns) > 0 && len(l.Columns) == len(l.ParentColumns)
}

// includesKey reports whether rows that agree on columns are the same row.
func includesKey(t *table, columns []*column) bool {
	return !slices.ContainsFunc(t.Key, func(p spannerschema.KeyPart) bool { return !slices.Contains(columns, p.Column) })
}

func keyColumns(t *table) []*column { return spannerschema.KeyColumns(t.Key) }

// LikelyProbes reports whether a commit that holds m, which may be nil, will read
// before it writes. A few do not, as when the server makes the row's key.
func (p *Planner) LikelyProbes(m *spannerpb.Mutation) bool {
	if m == nil {
		return false
	}
	op, w, _ := writeOf(m)
	h := p.hazards[p.schema.Table(w.GetTable())]
	return h != nil && op != Delete && (h.own || h.root != nil || op != Update && len(h.parents) > 0)
}
