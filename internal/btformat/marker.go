package btformat

import "cloud.google.com/go/bigtable"

// A marker is a short-lived cell that stands guard in a column while an
// operation reads it and writes it back. Writers remove the markers in their
// column, so a marker that is still there proves that nothing changed. Markers
// are stamped in these few seconds of January 1970: long expired, and where no
// program's own cells are likely to be.
const (
	FirstMarker  bigtable.Timestamp = 271_828_000_000
	EndOfMarkers                    = FirstMarker + 4096*Millisecond
)

// LargeValue is the length from which a write removes markers in every family.
// A shorter value can be compared whole in a filter.
const LargeValue = 4000

// IsMarker reports whether a cell of the family is a marker.
func (f *Family) IsMarker(stored bigtable.Timestamp) bool {
	return f.IsManaged() && stored >= FirstMarker && stored < EndOfMarkers
}

// AlwaysUnmarks reports whether every write to a column removes its markers.
// Small KeepPerExpiry writes with no sidecar do not: they are Google's recipe
// exactly, one operation each.
func (f *Family) AlwaysUnmarks() bool { return f.Versions == KeepLatest || f.Sidecar }
