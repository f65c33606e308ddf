package bigtablettl

import (
	"cmp"
	"slices"
	"strings"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/internal/btfilter"
	"github.com/cloudttl/cloudttl/internal/btformat"
)

// joinPairs is the quick way for the usual family: its first half is cells, and
// its second their sidecars, one for one. It gives those cells their write
// times. If the items are otherwise, or ordered is set and the versions would
// need sorting, it changes nothing and returns false. skip is the length of "family:".
func joinPairs(items []bigtable.ReadItem, skip int, ordered bool) bool {
	n := len(items) / 2
	if n == 0 || len(items) != 2*n || items[n-1].Column[skip:] >= btformat.SidecarPrefix {
		return false
	}
	cells, sidecars := items[:n], items[n:]
	for i := range cells {
		cell, sidecar := &cells[i], &sidecars[i]
		owner, isSidecar := btformat.CutSidecar(sidecar.Column[skip:])
		written, _, valid := btformat.ParseSidecar(sidecar.Value)
		if !isSidecar || !valid || sidecar.Timestamp != cell.Timestamp || owner != cell.Column[skip:] ||
			ordered && i > 0 && written >= cells[i-1].Timestamp && cell.Column == cells[i-1].Column {
			for j := range cells[:i] {
				cells[j].Timestamp = sidecars[j].Timestamp
			}
			return false
		}
		cell.Timestamp = written
	}
	return true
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
	cells = slices.Grow(cells, len(items))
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
