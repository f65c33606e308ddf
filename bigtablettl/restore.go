package bigtablettl

import (
	"cmp"
	"slices"
	"strings"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
)

// A restorer turns the rows that the server sends into the rows that the caller
// asked for. It uses one buffer for all, so a result lasts until the next.
type restorer struct {
	*schema
	readPlan
	includeExpired bool
	buffer         []btfilter.Cell
}

// cells returns what is left of a row, family by family.
func (r *restorer) cells(row bigtable.Row) []btfilter.Cell {
	cells := r.buffer[:0]
	for name, items := range row {
		cells = slices.Grow(cells, len(items))
		if !r.join {
			cells = appendJoined(cells, items, nil, 0)
			continue
		}
		start, skip := len(cells), len(name)+1
		lo, hi := findSidecars(items, skip)
		f := r.families[name]
		var sidecars []bigtable.ReadItem
		if f != nil && f.Sidecar {
			sidecars = items[lo:hi]
		}
		cells = appendJoined(appendJoined(cells, items[:lo], sidecars, skip), items[hi:], sidecars, skip)
		if f != nil && f.ByWriteTime() {
			cells = cells[:start+len(r.byWriteTime(f, cells[start:]))]
		}
	}
	r.buffer = cells
	if r.rest == nil {
		return cells
	}
	if len(row) > 1 {
		btfilter.Sort(cells)
	}
	return r.rest(cells)
}

// findSidecars returns the span of a family's items that are sidecars. It is
// nearly always the tail, but a qualifier can sort after the prefix. skip is
// the length of "family:".
func findSidecars(items []bigtable.ReadItem, skip int) (lo, hi int) {
	lo, hi = len(items), len(items)
	for ; lo > 0 && items[lo-1].Column[skip:] >= btformat.SidecarPrefix; lo-- {
		if !strings.HasPrefix(items[lo-1].Column[skip:], btformat.SidecarPrefix) {
			hi = lo - 1
		}
	}
	return lo, hi
}

// appendJoined appends items, each with the write time from its sidecar, if it
// has one. Both lists are in the server's order, so one pass joins them.
func appendJoined(cells []btfilter.Cell, items, sidecars []bigtable.ReadItem, skip int) []btfilter.Cell {
	for i := range items {
		cell := btfilter.Cell{ReadItem: items[i], Stored: items[i].Timestamp}
		for ; len(sidecars) > 0; sidecars = sidecars[1:] {
			s := &sidecars[0]
			order := cmp.Or(strings.Compare(s.Column[skip+len(btformat.SidecarPrefix):], cell.Column[skip:]), cmp.Compare(cell.Stored, s.Timestamp))
			if order == 0 {
				if written, _, ok := btformat.ParseSidecar(s.Value); ok {
					cell.Timestamp, cell.Recorded = written, true
				}
			}
			if order >= 0 {
				break
			}
		}
		cells = append(cells, cell)
	}
	return cells
}

// byWriteTime puts a family's cells newest written first. Unguarded writes that
// race can leave two KeepAll versions with one write time; the one that expires
// last counts as having replaced the other.
func (r *restorer) byWriteTime(f *family, cells []btfilter.Cell) []btfilter.Cell {
	btfilter.Sort(cells)
	if f.Versions != btformat.KeepAll || r.includeExpired {
		return cells
	}
	kept := cells[:min(1, len(cells))]
	for _, cell := range cells[len(kept):] {
		if last := &kept[len(kept)-1]; cell.Timestamp != last.Timestamp || cell.Stored == last.Stored || cell.Column != last.Column {
			kept = append(kept, cell)
		}
	}
	return kept
}

// row restores a row in place. It returns nil if nothing is left.
func (r *restorer) row(row bigtable.Row) bigtable.Row {
	cells := r.cells(row)
	if len(cells) == 0 {
		return nil
	}
	families := 0
	for rest := cells; len(rest) > 0; families++ {
		name := rest[0].Family()
		items := row[name][:0]
		for ; len(rest) > 0 && rest[0].Family() == name; rest = rest[1:] {
			items = append(items, rest[0].ReadItem)
		}
		row[name] = items
	}
	if families < len(row) {
		for name := range row {
			if !slices.ContainsFunc(cells, func(c btfilter.Cell) bool { return c.Family() == name }) {
				delete(row, name)
			}
		}
	}
	return row
}
