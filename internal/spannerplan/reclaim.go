package spannerplan

import (
	"slices"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"
)

// A rowID names a row by its table and the result of appendID.
type rowID struct {
	table *table
	id    string
}

// A Clear is some primary keys under which a transaction has found no expired row.
// Where the table has Owners, it has found a live one under each.
type Clear struct {
	Table *table
	Keys  []*structpb.ListValue
}

// Trust spares the Batch the probes for keys that are known to be clear. Those
// that were judged by another schema do not count.
func (b *Batch) Trust(reads []Clear) {
	for _, read := range reads {
		columns := keyColumns(read.Table)
		for _, key := range read.Keys {
			if len(key.GetValues()) != len(columns) {
				continue
			}
			if b.trusted == nil {
				b.trusted = map[rowID]bool{}
			}
			id, ok := appendID(nil, columns, key.GetValues())
			b.trusted[rowID{read.Table, string(id)}] = ok
			if h := b.hazards[read.Table]; ok && h != nil && h.root != nil {
				b.trusted[h.rootID(key.GetValues())] = true
			}
		}
	}
}

// rootID names the ancestor that decides the fate of the row with a key.
func (h *hazards) rootID(key tuple) rowID {
	id, _ := appendID(nil, h.root.Columns, key[:len(h.root.Columns)])
	return rowID{h.root.Parent, string(id)}
}

// metExpired reports whether the probes found that an entry's own row is expired.
func (b *Batch) metExpired(e *Entry) bool {
	if e.hazards.root == nil {
		return e.hazards.own && e.stored != nil && e.stored.Expired
	}
	_, key, _ := b.identify(e)
	return key != nil && b.noted[e.hazards.rootID(key)]
}

// note records a row that a search found for one of its tuples.
func (b *Batch) note(s *search, tuple int, row *Stored) {
	if s.deleted == nil && s.kind == sameKey {
		e := &b.Entries[s.entries[tuple]]
		if e.stored = row; !e.hazards.own {
			b.SawExpired = b.SawExpired || row.Expired
			return
		}
	}
	if !row.Expired {
		return
	}
	id, _ := appendID(nil, keyColumns(row.Table), row.Key)
	if b.noted == nil {
		b.noted = map[rowID]bool{}
	}
	if key := (rowID{row.Table, string(id)}); !b.noted[key] {
		b.noted[key], b.expired, b.SawExpired = true, append(b.expired, row), true
	}
}

// Expired returns the expired rows that the probes found in the Batch's way.
func (b *Batch) Expired() []*Stored { return b.expired }

// Deletes returns mutations that delete rows, one for each table.
func Deletes(rows []*Stored) []*spannerpb.Mutation {
	var mutations []*spannerpb.Mutation
	sets := map[*table]*spannerpb.KeySet{}
	for _, row := range rows {
		set := sets[row.Table]
		if set == nil {
			set = new(spannerpb.KeySet)
			sets[row.Table] = set
			mutations = append(mutations, &spannerpb.Mutation{Operation: &spannerpb.Mutation_Delete_{
				Delete: &spannerpb.Mutation_Delete{Table: row.Table.Name, KeySet: set},
			}})
		}
		set.Keys = append(set.Keys, &structpb.ListValue{Values: row.Key})
	}
	return mutations
}

// DeleteStatements is [Deletes] in DML, whose effect the transaction's later
// statements see.
func (p *Planner) DeleteStatements(rows []*Stored) []*spannerpb.ExecuteBatchDmlRequest_Statement {
	var statements []*spannerpb.ExecuteBatchDmlRequest_Statement
	for _, row := range rows {
		b, key := p.builder(time.Time{}), keyColumns(row.Table)
		where := and(equal(b.columns(rowAlias, key), b.source(key, []tuple{row.Key}).values))
		statements = append(statements, &spannerpb.ExecuteBatchDmlRequest_Statement{
			Sql: "DELETE FROM " + b.item(row.Table, rowAlias) + " WHERE " + where, Params: b.Params, ParamTypes: b.Types,
		})
	}
	return statements
}

// cascadesByForeignKey reports whether a delete from t can reach rows through a foreign key.
func cascadesByForeignKey(t *table) bool {
	return slices.ContainsFunc(t.ReferencedBy, func(l *link) bool {
		return l.Cascade && (!l.Interleaved || cascadesByForeignKey(l.Child))
	})
}
