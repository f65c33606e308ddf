package btrow

import (
	"bytes"

	"cloud.google.com/go/bigtable"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btclient"
	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// maxOperations is the service's limit on one mutation.
const maxOperations = 100_000

// A Batch builds the mutations of one call out of a few large allocations.
// The zero value is ready to use.
type Batch struct {
	ops []*btpb.Mutation // of the mutation being built
	// previous are those of the one before. Rows of one call mostly write the
	// same columns, so they can share their deletes and sidecars.
	previous []*btpb.Mutation
	// unmarked is the column whose markers that mutation removed last.
	unmarked struct {
		family    *btformat.Family
		qualifier []byte
	}

	sets      slab[setOp]
	deletes   slab[deleteOp]
	mutations slab[btclient.Mutation]
	bytes     []byte
}

type setOp struct {
	op   btpb.Mutation
	kind btpb.Mutation_SetCell_
	set  btpb.Mutation_SetCell
}

type deleteOp struct {
	op     btpb.Mutation
	kind   btpb.Mutation_DeleteFromColumn_
	delete btpb.Mutation_DeleteFromColumn
}

// Build lays out blind ops as one mutation. more is how many like it will follow.
func (b *Batch) Build(ops []Op, more int) (*bigtable.Mutation, error) {
	b.reserve(ops, more)
	for i := range ops {
		b.add(&ops[i])
	}
	return b.finish()
}

// reserve makes room for what most ops need. Running out is only slower.
func (b *Batch) reserve(ops []Op, more int) {
	var sets, deletes, others, size int
	for i := range ops {
		op := &ops[i]
		if op.Kind != Put || op.Aggregates {
			others++
			continue
		}
		cells := 1
		if op.Family.Sidecar {
			cells = 2
			size += len(btformat.SidecarPrefix) + len(op.Qualifier) + btformat.SidecarSize
		}
		sets += cells
		if op.Family.Versions == btformat.KeepLatest {
			deletes += cells
		} else if op.Family.Sidecar {
			deletes++
		}
	}
	const opsAtOnce = 4096 // bounds the waste where one entry is larger than the rest
	times := 1 + min(more, opsAtOnce/(len(ops)+1))
	b.ops = roomFor(b.ops, sets+deletes+others, times)
	if b.previous == nil { // later ones share many
		b.sets, b.deletes = roomFor(b.sets, sets, 1), roomFor(b.deletes, deletes, 1)
	}
	b.mutations = roomFor(b.mutations, 1, times)
	b.bytes = roomFor(b.bytes, size, times)
}

func (b *Batch) add(op *Op) {
	switch {
	case op.Kind == Pass:
		b.ops = append(b.ops, op.Raw)
	case op.Aggregates:
		b.ops = append(b.ops, rebucket(op.Raw, op.Stored))
	case op.Kind == Put:
		b.put(op.Family, op.Qualifier, &Version{Stored: op.Stored, Written: op.Written, ByCaller: op.ByCaller, Recorded: true, Value: op.Value})
	case op.Kind == DeleteColumn:
		b.deleteBoth(op.Family, op.Qualifier, nil)
	default:
		b.deleteRange(op.Family, op.Qualifier, op.Start, op.End)
	}
}

// put stores a version, and its sidecar if the write time is to be recorded.
func (b *Batch) put(f *btformat.Family, qualifier []byte, v *Version) {
	var sidecar []byte
	if f.Sidecar {
		sidecar = b.sidecarQualifier(qualifier)
	}
	switch {
	case f.Versions == btformat.KeepLatest:
		b.delete(f, qualifier, nil)
		if f.Sidecar {
			b.delete(f, sidecar, nil)
		}
	case f.Sidecar, f.IsManaged() && len(v.Value) >= btformat.LargeValue:
		b.unmark(f, qualifier)
	}
	b.set(f, qualifier, v.Stored, v.Value)
	if f.Sidecar && v.Recorded {
		b.bytes = btformat.AppendSidecar(b.bytes, v.Written, v.ByCaller)
		value := cut(&b.bytes)
		if like := b.like(); sameSet(like.GetSetCell(), f, sidecar, v.Stored, value) {
			b.ops = append(b.ops, like)
		} else {
			b.set(f, sidecar, v.Stored, value)
		}
	}
}

// like returns the previous mutation's operation at the place of the next, or nil.
func (b *Batch) like() *btpb.Mutation {
	if len(b.ops) < len(b.previous) {
		return b.previous[len(b.ops)]
	}
	return nil
}

func sameSet(s *btpb.Mutation_SetCell, f *btformat.Family, qualifier []byte, ts bigtable.Timestamp, value []byte) bool {
	return s != nil && s.TimestampMicros == int64(ts) && s.FamilyName == f.Name && bytes.Equal(s.ColumnQualifier, qualifier) && bytes.Equal(s.Value, value)
}

func sameDelete(d *btpb.Mutation_DeleteFromColumn, f *btformat.Family, qualifier []byte, times *btpb.TimestampRange) bool {
	return d != nil && d.TimeRange == times && d.FamilyName == f.Name && bytes.Equal(d.ColumnQualifier, qualifier)
}

// deleteRange deletes the versions with stored timestamps in [start, end).
func (b *Batch) deleteRange(f *btformat.Family, qualifier []byte, start, end bigtable.Timestamp) {
	b.unmark(f, qualifier)
	b.deleteBoth(f, qualifier, timeRange(start, end))
}

func (b *Batch) deleteBoth(f *btformat.Family, qualifier []byte, times *btpb.TimestampRange) {
	b.delete(f, qualifier, times)
	if f.Sidecar {
		b.delete(f, b.sidecarQualifier(qualifier), times)
	}
}

var markerTimes = timeRange(btformat.FirstMarker, btformat.EndOfMarkers)

func timeRange(start, end bigtable.Timestamp) *btpb.TimestampRange {
	return &btpb.TimestampRange{StartTimestampMicros: int64(start), EndTimestampMicros: int64(end)}
}

func (b *Batch) unmark(f *btformat.Family, qualifier []byte) {
	if b.unmarked.family == f && bytes.Equal(b.unmarked.qualifier, qualifier) {
		return
	}
	b.unmarked.family, b.unmarked.qualifier = f, qualifier
	b.delete(f, qualifier, markerTimes)
}

func (b *Batch) set(f *btformat.Family, qualifier []byte, ts bigtable.Timestamp, value []byte) {
	n := b.sets.next()
	n.op.Mutation, n.kind.SetCell = &n.kind, &n.set
	n.set.FamilyName, n.set.ColumnQualifier, n.set.TimestampMicros, n.set.Value = f.Name, qualifier, int64(ts), value
	b.ops = append(b.ops, &n.op)
}

func (b *Batch) delete(f *btformat.Family, qualifier []byte, times *btpb.TimestampRange) {
	if like := b.like(); sameDelete(like.GetDeleteFromColumn(), f, qualifier, times) {
		b.ops = append(b.ops, like)
		return
	}
	n := b.deletes.next()
	n.op.Mutation, n.kind.DeleteFromColumn = &n.kind, &n.delete
	n.delete.FamilyName, n.delete.ColumnQualifier, n.delete.TimeRange = f.Name, qualifier, times
	b.ops = append(b.ops, &n.op)
}

func (b *Batch) sidecarQualifier(qualifier []byte) []byte {
	b.bytes = append(append(b.bytes, btformat.SidecarPrefix...), qualifier...)
	return cut(&b.bytes)
}

// rebucket returns an AddToCell or MergeToCell with another timestamp.
func rebucket(raw *btpb.Mutation, stored bigtable.Timestamp) *btpb.Mutation {
	ts := &btpb.Value{Kind: &btpb.Value_RawTimestampMicros{RawTimestampMicros: int64(stored)}}
	if add := raw.GetAddToCell(); add != nil {
		return &btpb.Mutation{Mutation: &btpb.Mutation_AddToCell_{AddToCell: &btpb.Mutation_AddToCell{
			FamilyName: add.FamilyName, ColumnQualifier: add.ColumnQualifier, Timestamp: ts, Input: add.Input,
		}}}
	}
	merge := raw.GetMergeToCell()
	return &btpb.Mutation{Mutation: &btpb.Mutation_MergeToCell_{MergeToCell: &btpb.Mutation_MergeToCell{
		FamilyName: merge.FamilyName, ColumnQualifier: merge.ColumnQualifier, Timestamp: ts, Input: merge.Input,
	}}}
}

// truncate forgets all but the first n operations of the mutation being built.
func (b *Batch) truncate(n int) {
	b.ops = b.ops[:n]
	b.unmarked.family = nil
}

func (b *Batch) checkSize() error {
	if len(b.ops) > maxOperations {
		return refusal.Errorf("%w: with its deletes and sidecars the mutation has %d operations, and Bigtable takes %d; split it",
			expiry.ErrUnsupported, len(b.ops), maxOperations)
	}
	return nil
}

// finish ends the mutation being built.
func (b *Batch) finish() (*bigtable.Mutation, error) {
	defer b.truncate(0)
	if err := b.checkSize(); err != nil {
		return nil, err
	}
	b.mutations = roomFor(b.mutations, 1, 1)
	m := b.mutations.next()
	m.Ops = cut(&b.ops)
	b.previous = m.Ops
	return m.Seal(), nil
}
