package spannerplan

import (
	"errors"
	"slices"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// An Op is a kind of mutation.
type Op uint8

// The kinds of mutation.
const (
	Insert Op = iota
	Update
	Upsert
	Replace
	Delete
)

// A Batch is the mutations of one commit.
type Batch struct {
	*Planner
	// Entries has each row written to a table that needs care, and each other
	// mutation whole, in the caller's order.
	Entries []Entry
	// Table is the first table that needs care. It is nil where the mutations can
	// go as they are.
	Table *table
	// Unknown is set where a table or column is not in the schema.
	Unknown bool
	// SawExpired is set once a probe has found an expired row.
	SawExpired bool

	shapes   []*Shape // the latest of each table and Op
	careless string   // the last table that was found to need no care
	expired  []*Stored
	noted    map[rowID]bool // what expired holds
	trusted  map[rowID]bool // no expired row has these keys
}

// An Entry is one written row, or else one mutation that passes unchanged.
type Entry struct {
	*Shape                     // nil for a mutation that needs no care
	Values []*structpb.Value   // of a written row
	Whole  *spannerpb.Mutation // otherwise
	// For a row of a configured table the caller sets one of these two, before
	// it asks for probes. LookUp puts the decision off until the stored row is known.
	Decided Stamp
	LookUp  bool

	stored *Stored // what the probes found under its key
}

// A Shape is what consecutive rows of a commit usually share.
type Shape struct {
	Op    Op
	Table *table
	// These are indexes into a row's values, or -1 where the write omits the column.
	Stamp, Sidecar, Customer int

	name    string
	names   []string
	columns []*column // nil where the schema lacks the name
	hazards *hazards
	queries []*question // derived on demand
	latest  layout      // of the last row written out, with its names
	stamped []string
}

// Value returns the row's value at one of its Shape's indexes, or nil.
func (e *Entry) Value(index int) *structpb.Value {
	if index < 0 {
		return nil
	}
	return e.Values[index]
}

// Parse takes mutations apart. It does not change them, and neither does the Batch.
func (p *Planner) Parse(mutations []*spannerpb.Mutation) (*Batch, error) {
	b := &Batch{Planner: p}
	return b, b.Reuse(mutations)
}

// Reuse makes b the Batch of other mutations. It keeps what it knows of their
// shapes, which pays where there are many small commits.
func (b *Batch) Reuse(mutations []*spannerpb.Mutation) error {
	*b = Batch{Planner: b.Planner, Entries: b.Entries[:0], shapes: b.shapes}
	for i, m := range mutations {
		op, w, err := writeOf(m)
		if err != nil {
			return err
		}
		var s *Shape
		if w != nil {
			s = b.shapeOf(op, w)
		}
		if s != nil && b.Table == nil {
			b.Table, b.Entries = s.Table, slices.Grow(b.Entries, len(mutations))
			for _, earlier := range mutations[:i] {
				b.Entries = append(b.Entries, Entry{Whole: earlier})
			}
		}
		if b.Table != nil {
			if err := b.add(s, m, w); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Batch) add(s *Shape, m *spannerpb.Mutation, w *spannerpb.Mutation_Write) error {
	if s == nil || s.Op == Delete {
		b.Entries = append(b.Entries, Entry{Shape: s, Whole: m})
		return nil
	}
	if s.Table.Err != nil {
		return s.Table.Err
	}
	for _, row := range w.GetValues() {
		if len(row.GetValues()) != len(s.names) {
			return status.Errorf(codes.InvalidArgument, "a mutation of table %s has %d columns and %d values", s.Table.Name, len(s.names), len(row.GetValues()))
		}
		b.Entries = append(b.Entries, Entry{Shape: s, Values: row.GetValues()})
	}
	return nil
}

var errUnknownKind = errors.New("the commit holds a kind of mutation that this version does not know, and that could write rows; upgrade cloudttl, or send it with a bare client")

// writeOf returns a delete as a write with no rows, and nil for a queue's messages.
func writeOf(m *spannerpb.Mutation) (Op, *spannerpb.Mutation_Write, error) {
	switch o := m.GetOperation().(type) {
	case *spannerpb.Mutation_Insert:
		return Insert, o.Insert, nil
	case *spannerpb.Mutation_Update:
		return Update, o.Update, nil
	case *spannerpb.Mutation_InsertOrUpdate:
		return Upsert, o.InsertOrUpdate, nil
	case *spannerpb.Mutation_Replace:
		return Replace, o.Replace, nil
	case *spannerpb.Mutation_Delete_:
		return Delete, &spannerpb.Mutation_Write{Table: o.Delete.GetTable()}, nil
	case *spannerpb.Mutation_Send_, *spannerpb.Mutation_Ack_:
		return 0, nil, nil
	default:
		return 0, nil, refusal.Errorf("%w: %w", expiry.ErrUnsupported, errUnknownKind)
	}
}

// Mutation returns the mutation that makes a write.
func (op Op) Mutation(w *spannerpb.Mutation_Write) *spannerpb.Mutation {
	switch op { //nolint:exhaustive // a delete is not a write
	case Insert:
		return &spannerpb.Mutation{Operation: &spannerpb.Mutation_Insert{Insert: w}}
	case Update:
		return &spannerpb.Mutation{Operation: &spannerpb.Mutation_Update{Update: w}}
	case Upsert:
		return &spannerpb.Mutation{Operation: &spannerpb.Mutation_InsertOrUpdate{InsertOrUpdate: w}}
	default:
		return &spannerpb.Mutation{Operation: &spannerpb.Mutation_Replace{Replace: w}}
	}
}

// shapeOf returns nil for a table that needs no care.
func (b *Batch) shapeOf(op Op, w *spannerpb.Mutation_Write) *Shape {
	if b.careless != "" && b.careless == w.GetTable() {
		return nil
	}
	latest := slices.IndexFunc(b.shapes, func(s *Shape) bool { return s.Op == op && s.name == w.GetTable() })
	if latest >= 0 && slices.Equal(b.shapes[latest].names, w.GetColumns()) {
		return b.shapes[latest]
	}
	t := b.schema.Table(w.GetTable())
	b.Unknown = b.Unknown || t == nil
	h := b.hazards[t]
	if h == nil {
		b.careless = w.GetTable()
		return nil
	}
	s := &Shape{Op: op, Table: t, name: w.GetTable(), names: w.GetColumns(), columns: make([]*column, len(w.GetColumns())), hazards: h}
	for i, name := range s.names {
		s.columns[i] = t.Column(name)
		b.Unknown = b.Unknown || s.columns[i] == nil
	}
	s.Stamp, s.Sidecar, s.Customer = s.index(policyColumn(t)), s.index(t.Sidecar), s.index(t.Customer)
	if latest >= 0 {
		b.shapes[latest] = s
	} else {
		b.shapes = append(b.shapes, s)
	}
	return s
}

func (s *Shape) index(c *column) int {
	if c == nil {
		return -1
	}
	return slices.Index(s.columns, c)
}

// LooksUp reports whether any entry asks to LookUp.
func (b *Batch) LooksUp() bool { return len(b.lookUps()) > 0 }

// lookUps returns the tables whose live rows are wanted. All their written rows
// are looked up, since one entry can build on another.
func (b *Batch) lookUps() (tables []*table) {
	for i := range b.Entries {
		if e := &b.Entries[i]; e.LookUp && !slices.Contains(tables, e.Table) {
			tables = append(tables, e.Table)
		}
	}
	return tables
}
