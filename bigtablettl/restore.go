package bigtablettl

import (
	"slices"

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

// row restores a row in place. It returns nil if nothing is left.
func (r *restorer) row(row bigtable.Row) bigtable.Row {
	if r.rest != nil {
		refill(row, r.cells(row))
	} else {
		for name, items := range row {
			if items = r.items(name, items); len(items) > 0 {
				row[name] = items
			} else {
				delete(row, name)
			}
		}
	}
	if len(row) == 0 {
		return nil
	}
	return row
}

// items restores one family's items in place, where no filter is left to apply.
func (r *restorer) items(name string, items []bigtable.ReadItem) []bigtable.ReadItem {
	if f := r.families[name]; f != nil && f.Sidecar && joinPairs(items, len(name)+1, f.ByWriteTime()) {
		return items[:len(items)/2]
	}
	r.buffer = r.appendCells(r.buffer[:0], name, items)
	for i := range r.buffer {
		items[i] = r.buffer[i].ReadItem
	}
	return items[:len(r.buffer)]
}

// cells returns what is left of a row, family by family.
func (r *restorer) cells(row bigtable.Row) []btfilter.Cell {
	r.buffer = r.buffer[:0]
	for name, items := range row {
		r.buffer = r.appendCells(r.buffer, name, items)
	}
	if r.rest == nil {
		return r.buffer
	}
	if len(row) > 1 {
		btfilter.Sort(r.buffer)
	}
	return r.rest(r.buffer)
}

func (r *restorer) appendCells(cells []btfilter.Cell, name string, items []bigtable.ReadItem) []btfilter.Cell {
	if !r.join {
		return appendJoined(cells, items, nil, 0)
	}
	start, skip, f := len(cells), len(name)+1, r.families[name]
	lo, hi := findSidecars(items, skip)
	var sidecars []bigtable.ReadItem
	if f != nil && f.Sidecar {
		sidecars = items[lo:hi]
	}
	cells = appendJoined(appendJoined(cells, items[:lo], sidecars, skip), items[hi:], sidecars, skip)
	if f != nil && f.ByWriteTime() {
		cells = cells[:start+len(r.byWriteTime(f, cells[start:]))]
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

// refill makes a row hold just the cells, which are grouped by family.
func refill(row bigtable.Row, cells []btfilter.Cell) {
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
}
