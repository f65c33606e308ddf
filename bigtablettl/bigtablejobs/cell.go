package bigtablejobs

import (
	"cmp"
	"context"
	"iter"
	"strings"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btrow"
	"github.com/cloudttl/cloudttl/internal/judge"
)

// A cell is a stored version, live or not, with its place in its column.
type cell struct {
	btrow.Version
	qualifier string
	newer     int // versions with a higher timestamp
}

func qualifierOf(f *btformat.Family, item *bigtable.ReadItem) (qualifier string, isSidecar bool) {
	if qualifier = item.Column[len(f.Name)+1:]; !f.Sidecar {
		return qualifier, false
	}
	return btformat.CutSidecar(qualifier)
}

// cellsOf yields a family's cells, each joined with its sidecar, and no markers.
// Cells and sidecars come in the same order, so one pass over each pairs them.
func cellsOf(f *btformat.Family, items []bigtable.ReadItem) iter.Seq[cell] {
	return func(yield func(cell) bool) {
		next := 0 // no sidecar before it is still wanted
		previous := cell{newer: -1}
		for i := range items {
			item := &items[i]
			qualifier, isSidecar := qualifierOf(f, item)
			if isSidecar || f.IsMarker(item.Timestamp) {
				continue
			}
			c := cell{Version: btrow.Version{Stored: item.Timestamp, Written: item.Timestamp, Value: item.Value}, qualifier: qualifier}
			if qualifier == previous.qualifier {
				c.newer = previous.newer + 1
			}
			for ; f.Sidecar && next < len(items); next++ {
				owner, isSidecar := qualifierOf(f, &items[next])
				if !isSidecar {
					continue
				}
				order := cmp.Or(strings.Compare(owner, qualifier), cmp.Compare(c.Stored, items[next].Timestamp))
				if order > 0 {
					break
				}
				if written, byCaller, ok := btformat.ParseSidecar(items[next].Value); ok && order == 0 {
					c.Written, c.ByCaller, c.Recorded = written, byCaller, true
				}
			}
			if previous = c; !yield(c) {
				return
			}
		}
	}
}

// itemOf describes a version of a configured family as readers see it. Its size
// is that of its qualifier and value.
func itemOf(f *btformat.Family, qualifier string, v *btrow.Version, today judge.Today, now time.Time) judge.Item {
	it := judge.Item{
		Info: f.Info(v.Stored, v.Written, v.Recorded), Today: today, ByCaller: v.ByCaller,
		Bytes: int64(len(qualifier) + len(v.Value)), Precision: time.Millisecond, Unstamped: f.Sidecar && !v.Recorded,
	}
	if it.Written = printable(it.Written); !v.Recorded && it.Written.After(now) {
		it.Written = time.Time{} // the timestamp is shifted
	}
	return it
}

// eachItem calls visit for each cell that r has in f, a configured family.
func (j *Jobs) eachItem(ctx context.Context, r *row, f *btformat.Family, now time.Time, visit func(cell, judge.Item)) error {
	var today judge.Today
	for c := range cellsOf(f, r.cells[f.Name]) {
		if c.newer == 0 {
			var err error
			if today, err = j.ask(ctx, f, c.qualifier, r.customer); err != nil {
				return err
			}
		}
		visit(c, itemOf(f, c.qualifier, &c.Version, today, now))
	}
	return nil
}
