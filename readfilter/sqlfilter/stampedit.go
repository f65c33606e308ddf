package sqlfilter

import (
	"slices"
	"strings"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// This file puts the stamps that stamp.go chooses into each form of statement.

// put makes text the value of a column. added is what comes before it, at an
// offset, where the statement does not have the column.
func (s *stamping) put(given value, text string, at int, added string) {
	if given.span.IsEmpty() {
		s.edits.insert(at, added+text)
	} else if text != given.text {
		s.edits.replace(given.span, text)
	}
}

// assign makes text the value of a column in SET.
func (s *stamping) assign(column string, given value, text string) {
	s.put(given, text, s.setEnd, ", "+s.dialect.Quote(column)+" = ")
}

func (s *stamping) update() error {
	t, r := s.table, s.rows[0]
	given, sidecar := s.given(r, t.Expiry), s.given(r, t.Sidecar)
	keep := s.keeping(s.qualifier)
	st, _ := keep(nil)
	sets := s.gives(given) || s.x.Restamps()
	if sets = sets && !s.isStored(given, t.Expiry); sets {
		var err error
		st, _, err = s.forEachCustomer(s.customerOf(r), func(customer string) (stamp, error) {
			return s.decide(customer, given, keep, !s.x.Restamps())
		})
		if err != nil {
			return err
		}
	}
	if sets || !given.span.IsEmpty() {
		s.assign(t.Expiry, given, st.expiry)
	}
	if t.Sidecar != "" && (sets || !sidecar.span.IsEmpty()) {
		s.assign(t.Sidecar, sidecar, s.sidecar(sidecar, st))
	}
	return nil
}

func (s *stamping) insertValues() error {
	customers, err := s.customersOfValues()
	if err != nil {
		return err
	}
	for i, r := range s.rows {
		var keep keeper
		if s.updatesOnConflict() {
			keep = s.keepingStored(i)
		}
		st, err := s.decide(customers[i], s.given(r, s.table.Expiry), keep, false)
		if err != nil {
			return err
		}
		s.stampRow(r, st)
	}
	return s.finishInsert(customers)
}

func (s *stamping) insertQuery() error {
	r := s.rows[0]
	customer, err := s.customerOfQuery(r)
	if err != nil {
		return err
	}
	var keep keeper
	if s.updatesOnConflict() {
		keep = s.keepingInQuery(r)
	}
	st, customers, err := s.forEachCustomer(customer, func(customer string) (stamp, error) {
		return s.decide(customer, s.given(r, s.table.Expiry), keep, false)
	})
	if err != nil {
		return err
	}
	s.stampRow(r, st)
	return s.finishInsert(customers)
}

func (s *stamping) stampRow(r row, st stamp) {
	end := r[len(r)-1].span.End
	s.put(s.given(r, s.table.Expiry), st.expiry, end, ", ")
	if s.table.Sidecar != "" {
		given := s.given(r, s.table.Sidecar)
		s.put(given, s.sidecar(given, st), end, ", ")
	}
}

// finishInsert lists the columns that were added, and stamps the row that ON CONFLICT changes.
func (s *stamping) finishInsert(customers []string) error {
	var added strings.Builder
	added.WriteString(s.newColumns)
	for _, column := range [...]string{s.table.Expiry, s.table.Sidecar} {
		if column != "" && !s.lists(column) {
			added.WriteString(", " + s.dialect.Quote(column))
		}
	}
	if s.newColumns != "" {
		added.WriteString(")")
	}
	s.edits.insert(s.columnsEnd, added.String())
	if s.verb != syntax.InsertOnConflict {
		return nil
	}
	return s.stampOnConflict(customers)
}

func (w *Write) lists(column string) bool {
	_, ok := w.position[fold(column)]
	return ok
}

// stampOnConflict gives the stored row the stamp of the proposed one, unless the
// statement gives an expiry and leaves it out of SET, or sets another.
func (s *stamping) stampOnConflict(customers []string) error {
	t := s.table
	keep := s.keeping("excluded")
	st, _ := keep(nil)
	given, sets := s.set[fold(t.Expiry)]
	switch {
	case s.isStored(given, t.Expiry): // NULL too
		st, _ = s.keeping(s.qualifier)(nil)
	case !s.isExcluded(given, t.Expiry) && s.gives(given):
		owner := s.qualifier
		if v, ok := s.set[fold(t.Customer)]; ok && !s.isStored(v, t.Customer) {
			owner = "excluded"
		}
		var err error
		st, err = s.byCustomer(s.asText(s.columnOf(owner, t.Customer)), customers, s.from == "" || t.Customer == "", func(customer string) (stamp, error) {
			return s.decide(customer, given, keep, true)
		})
		if err != nil {
			return err
		}
	}
	if sets = sets || slices.ContainsFunc(s.rows, func(r row) bool { return !s.gives(s.given(r, t.Expiry)) }); sets {
		s.assign(t.Expiry, given, st.expiry)
	}
	sidecar, ok := s.set[fold(t.Sidecar)]
	if t.Sidecar != "" && !s.isExcluded(sidecar, t.Sidecar) && (ok || sets || !s.lists(t.Sidecar)) {
		s.assign(t.Sidecar, sidecar, s.sidecar(sidecar, st))
	}
	return nil
}
