package btrow

import (
	"bytes"

	"cloud.google.com/go/bigtable"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"

	"github.com/cloudttl/cloudttl/internal/btformat"
)

// A Kind is what an [Op] does.
type Kind uint8

// The kinds of operation.
const (
	Pass          Kind = iota // send Raw as it is
	Put                       // store a value, or add Raw's input to an aggregate
	DeleteColumn              // all versions
	DeleteStored              // versions with stored timestamps in [Start, End)
	DeleteWritten             // versions with write times in [Start, End)
)

// An Op is one of the caller's operations, with its lifetime chosen.
type Op struct {
	Kind       Kind
	Aggregates bool // the Put is an AddToCell or a MergeToCell
	Raw        *btpb.Mutation
	Family     *btformat.Family
	Qualifier  []byte
	Value      []byte
	Stamp
	Start, End bigtable.Timestamp // an End of 0 is no end
}

// A Stamp is where and how a [Put] is stored.
type Stamp struct {
	Stored, Written bigtable.Timestamp
	ByCaller        bool // the caller chose the lifetime
	Absolute        bool // the expiry does not follow from the write time
	// Keep takes the expiry of the newest live version. Where there is none,
	// the write fails with NoFallback, or if that is nil, goes to Stored.
	Keep       bool
	NoFallback error
}

// Blind reports whether ops can be sent without reading the row.
func Blind(ops []Op) bool {
	for i := range ops {
		if !ops[i].blind() {
			return false
		}
	}
	return true
}

func (op *Op) blind() bool {
	return op.Kind != DeleteWritten && (op.Kind != Put || !op.Keep && op.Family.Versions != btformat.KeepAll)
}

// trims reports whether op deletes some of a column's versions.
func (op *Op) trims() bool { return op.Kind == DeleteStored || op.Kind == DeleteWritten }

// BlindWhereEmpty reports whether ops need no plan on a row in which a read of
// their [Needs] found nothing: they are a few writes, each to a column of its own.
func BlindWhereEmpty(ops []Op) bool {
	const few = 64
	for i := range ops {
		op := &ops[i]
		if i == few || op.Kind == DeleteWritten || op.Keep {
			return false
		}
		for j := range ops[:i] {
			if ops[j].Family == op.Family && bytes.Equal(ops[j].Qualifier, op.Qualifier) {
				return false
			}
		}
	}
	return true
}

// NeedsGuard reports whether ops could lose a rival's data if they were sent
// unguarded. The others can do so only if both land on one millisecond.
func NeedsGuard(ops []Op) bool {
	for i := range ops {
		if op := &ops[i]; !op.blind() && (op.Keep || op.Absolute || op.Family.Versions != btformat.KeepAll) {
			return true
		}
	}
	return false
}

// Idempotent reports whether applying ops twice is as good as once, by the
// client's own rule.
func Idempotent(ops []Op) bool {
	for i := range ops {
		raw := ops[i].Raw
		if raw.GetAddToCell() != nil || raw.GetMergeToCell() != nil ||
			ops[i].Kind == Pass && raw.GetSetCell().GetTimestampMicros() == int64(bigtable.ServerTime) {
			return false
		}
	}
	return true
}
