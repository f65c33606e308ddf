package btclient

import (
	"unsafe"

	"cloud.google.com/go/bigtable"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/protobuf/proto"
)

// Mutation mirrors bigtable.Mutation.
type Mutation struct {
	Ops           []*btpb.Mutation
	Cond          bigtable.Filter
	IsConditional bool
	MTrue, MFalse *bigtable.Mutation
}

// Open returns the inside of m, which belongs to the caller and must not be edited.
func Open(m *bigtable.Mutation) *Mutation { return (*Mutation)(unsafe.Pointer(m)) }

// Seal returns m as the client's type, without a copy.
func (m *Mutation) Seal() *bigtable.Mutation { return (*bigtable.Mutation)(unsafe.Pointer(m)) }

type readModifyWrite struct {
	ops []*btpb.ReadModifyWriteRule
}

// Rules returns the rules of m, which must not be edited.
func Rules(m *bigtable.ReadModifyWrite) []*btpb.ReadModifyWriteRule {
	return (*readModifyWrite)(unsafe.Pointer(m)).ops
}

// Qualifier returns an operation's qualifier as a string, without a copy. The
// client made those bytes from a string and never changes them.
func Qualifier(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

type applyOption interface{ after(proto.Message) }

// ReportMatch tells opts the outcome of a conditional mutation, as the client would.
func ReportMatch(opts []bigtable.ApplyOption, matched bool) {
	for i := range opts {
		(*(*applyOption)(unsafe.Pointer(&opts[i]))).after(&btpb.CheckAndMutateRowResponse{PredicateMatched: matched})
	}
}
