package spannerschema

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/spanner/apiv1/spannerpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// A Setup is what a configuration says about one table.
type Setup struct {
	Column, CustomerColumn, Sidecar string
	AllowMissingPolicy, NoReclaim   bool
}

// A Mismatch is one way in which a table and its Setup disagree.
type Mismatch struct {
	Kind    MismatchKind
	Problem string
	DDL     string // mends it; empty where no statement can
}

// A MismatchKind tells the mismatches that DDL can mend from the others.
type MismatchKind uint8

// The kinds.
const (
	Unusable      MismatchKind = iota // the configuration must change
	MissingColumn                     // mending it loses nothing
	MissingPolicy                     // mending it starts deletion
	WrongPolicy                       // mending it re-times stored rows
)

// Configure returns a copy of s in which the tables know their setups, and one
// that may lack a policy and does has a Pending one.
//
// The error joins the Err of each configured table; a mismatch matches
// [expiry.ErrSchemaMismatch] and gives the DDL that mends it. The copy comes with
// the error too, so that a running client can go on serving the other tables.
func (s *Schema) Configure(setups map[string]Setup) (*Schema, error) {
	tables, copyOf := s.copyTables()
	var errs []error
	all := s.CompareAll(setups)
	for _, name := range slices.Sorted(maps.Keys(setups)) {
		setup, original := setups[name], s.Table(name)
		t, mismatches := copyOf[original], all[name]
		if t == nil {
			errs = append(errs, mismatchError(name, mismatches))
			continue
		}
		t.ConfigName, t.NoReclaim = name, setup.NoReclaim
		t.Customer, t.Sidecar = original.Column(setup.CustomerColumn), original.Column(setup.Sidecar)
		switch {
		case len(mismatches) > 0:
			t.Err, t.refused = mismatchError(name, mismatches), true
		case t.Policy == nil:
			t.Policy = &Policy{Column: original.Column(setup.Column), Pending: true}
		}
	}
	c := New(s.Dialect, tables, s.Views, s.Graphs)
	c.Digest, c.rules = s.Digest, s.rules
	for _, t := range tables {
		if t.ConfigName != "" && t.Err != nil && !slices.Contains(errs, t.Err) {
			errs = append(errs, t.Err)
		}
	}
	return c, errors.Join(errs...)
}

func mismatchError(table string, mismatches []Mismatch) error {
	texts := make([]string, len(mismatches))
	for i, m := range mismatches {
		if texts[i] = m.Problem; m.DDL != "" {
			texts[i] += "; to mend it: " + m.DDL
		}
	}
	return refusal.Errorf("%w: table %s: %s", expiry.ErrSchemaMismatch, table, strings.Join(texts, "; and "))
}

// copyTables copies all that [New] writes to. Columns are shared.
func (s *Schema) copyTables() ([]*Table, map[*Table]*Table) {
	copies := make(map[*Table]*Table, len(s.Tables))
	copyOf := func(t *Table) *Table {
		if copies[t] == nil {
			c := *t
			c.Indexes, c.References, c.ReferencedBy, c.Owners, c.Expires, c.columns = nil, nil, nil, nil, false, names[*Column]{}
			copies[t] = &c
		}
		return copies[t]
	}
	tables := make([]*Table, len(s.Tables))
	for i, t := range s.Tables {
		tables[i] = copyOf(t)
		for _, ix := range t.Indexes {
			tables[i].Indexes = append(tables[i].Indexes, new(*ix))
		}
		for _, l := range t.References {
			l = new(*l)
			l.Parent = copyOf(l.Parent)
			tables[i].References = append(tables[i].References, l)
		}
	}
	return tables, copies
}

// CompareAll returns, for each name, the ways in which its table and its setup
// disagree, in the order in which to mend them.
func (s *Schema) CompareAll(setups map[string]Setup) map[string][]Mismatch {
	all, nameOf := make(map[string][]Mismatch, len(setups)), map[*Table]string{}
	for _, name := range slices.Sorted(maps.Keys(setups)) {
		t := s.Table(name)
		if first, twice := nameOf[t]; twice && t != nil {
			const problem = "it is also configured as %s; configure it once"
			all[first], all[name] = unusable(problem, name), unusable(problem, first)
		} else {
			nameOf[t], all[name] = name, s.compare(t, setups[name])
		}
	}
	return all
}

func (s *Schema) compare(t *Table, setup Setup) []Mismatch {
	if t == nil {
		return []Mismatch{{Problem: "there is no such table, or the database role cannot see it"}}
	}
	found := s.compareTimestamp(t, setup.Column, true)
	if setup.Sidecar != "" {
		found = append(found, s.compareTimestamp(t, setup.Sidecar, false)...)
	}
	if setup.CustomerColumn != "" {
		found = append(found, compareCustomer(t, setup.CustomerColumn)...)
	}
	if slices.ContainsFunc(found, func(m Mismatch) bool { return m.Kind == Unusable }) {
		return found // a policy on the wrong column is no advice
	}
	return append(found, s.comparePolicy(t, setup)...)
}

func unusable(format string, args ...any) []Mismatch {
	return []Mismatch{{Kind: Unusable, Problem: fmt.Sprintf(format, args...)}}
}

func (s *Schema) compareTimestamp(t *Table, name string, holdsExpiry bool) []Mismatch {
	switch c := t.Column(name); {
	case c == nil:
		return []Mismatch{{MissingColumn, "it has no column " + name + " that the database role can see", s.Dialect.AddTimestampColumn(t.Name, name)}}
	case c.Code != spannerpb.TypeCode_TIMESTAMP:
		return unusable("column %s is %s; configure a timestamp column", c.Name, c.Type)
	case c.Generated != "":
		return unusable("column %s is generated, so no write can set it; configure a plain timestamp column", c.Name)
	case holdsExpiry && c.CommitTimestamp:
		return unusable("column %s is a commit-timestamp column, which refuses future times; configure a plain timestamp column", c.Name)
	case holdsExpiry && t.IsKey(c):
		return unusable("column %s is part of the primary key, so it could never change; configure another column", c.Name)
	}
	return nil
}

var customerTypes = []spannerpb.TypeCode{spannerpb.TypeCode_STRING, spannerpb.TypeCode_INT64, spannerpb.TypeCode_UUID}

func compareCustomer(t *Table, name string) []Mismatch {
	switch c := t.Column(name); {
	case c == nil:
		return unusable("it has no customer column %s that the database role can see", name)
	case !slices.Contains(customerTypes, c.Code):
		return unusable("customer column %s is %s; configure one that holds text, an integer or a UUID", c.Name, c.Type)
	}
	return nil
}

func (s *Schema) comparePolicy(t *Table, setup Setup) []Mismatch {
	column := setup.Column
	if c := t.Column(column); c != nil {
		column = c.Name // PostgreSQL wants its own spelling
	}
	switch p := t.Policy; {
	case p == nil && (setup.AllowMissingPolicy || t.refused):
		return nil
	case p == nil:
		return []Mismatch{{
			MissingPolicy,
			"it has no row deletion policy, as after a restore from backup (if it had one, use that interval: a shorter one deletes live rows)",
			s.Dialect.AddPolicy(t.Name, column, 0),
		}}
	case !sameName(p.Column.Name, column):
		return []Mismatch{{
			WrongPolicy,
			fmt.Sprintf("its row deletion policy names column %s, not %s (which must hold each row's expiry before the policy moves)", p.Column.Name, column),
			s.Dialect.ReplacePolicy(t.Name, column, 0),
		}}
	case setup.AllowMissingPolicy && p.Shift != 0:
		return unusable("its row deletion policy has an interval of %d days, but AllowMissingPolicy stores expiries for one of 0; unset AllowMissingPolicy if the rows were stamped for that interval, else run: %s",
			p.Shift/Day, s.Dialect.ReplacePolicy(t.Name, column, 0))
	}
	return nil
}

// Obstacle returns why no tool should run a mismatch's DDL, whatever t stores,
// and the way out. It returns "" if there is no such reason.
func (s *Schema) Obstacle(t *Table, m Mismatch) string {
	switch m.Kind {
	case Unusable:
		return m.Problem
	case WrongPolicy:
		return m.Problem + "; moving it would re-time every row, so run " + s.Dialect.DropPolicy(t.Name) + " and adopt the table in stages"
	case MissingPolicy:
		for _, l := range t.Descent() {
			if l.Blocks() {
				return l.String() + " does not cascade, so expired rows could not be deleted; if its rows may go with them, run: " + s.Dialect.MakeCascade(l)
			}
			if l.Cascade && slices.Contains(l.Child.Cascade(), l.Parent) {
				return l.String() + " closes a cycle of cascades, so no query could tell which rows are expired; drop ON DELETE CASCADE from a foreign key of the cycle"
			}
		}
	}
	return ""
}
