package sqlfilter

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

// A storedRow is what stamping reads of the live row that an upsert meets.
type storedRow struct{ customer, expiry, written string }

// lookupsPerQuery keeps a query within Spanner's limits on unions and operators.
const lookupsPerQuery = 50

// lookUp runs a SELECT for each of some rows of VALUES. Each has the row's number
// as its first column, which keys the answers.
func (s *stamping) lookUp(selects []string) (map[int][]string, error) {
	answers := make(map[int][]string, len(selects))
	for chunk := range slices.Chunk(selects, lookupsPerQuery) {
		rows, err := s.x.Query(strings.Join(chunk, " UNION ALL "))
		if err != nil {
			return nil, err
		}
		for _, r := range rows {
			i, err := strconv.Atoi(r[0])
			if err != nil {
				return nil, err
			}
			answers[i] = r[1:]
		}
	}
	return answers, nil
}

// readStored reads the live rows that an upsert's VALUES meet, once.
func (s *stamping) readStored() error {
	if s.stored != nil {
		return nil
	}
	t := s.table
	customer, written := "''", "''"
	if t.Customer != "" {
		customer = s.asText(s.columnOf(rowAlias, t.Customer))
	}
	if t.Sidecar != "" {
		written = s.columnOf(rowAlias, t.Sidecar)
	}
	var selects []string
	for i, r := range s.rows {
		from, known := s.storedRow(r)
		if !known {
			return s.errStoredRow()
		}
		if from != "" {
			selects = append(selects, "SELECT "+strconv.Itoa(i)+", "+customer+", "+s.columnOf(rowAlias, t.Expiry)+", "+written+" "+from)
		}
	}
	answers, err := s.lookUp(selects)
	if err != nil {
		return err
	}
	s.stored = make(map[int]storedRow, len(answers))
	for i, a := range answers {
		s.stored[i] = storedRow{a[0], a[1], a[2]}
	}
	return nil
}

func (w *Write) errStoredRow() error {
	return refusal.Errorf("%w: the upsert into %s needs the row that it would change, whose key is not known before it runs; bind the key as a parameter",
		expiry.ErrUnsupported, w.Table)
}

// customersOfValues returns the customer that each row of VALUES will have.
func (s *stamping) customersOfValues() ([]string, error) {
	customers := make([]string, len(s.rows))
	var selects []string
	for i, r := range s.rows {
		keeps, err := s.keepsCustomer(r)
		if keeps {
			err = s.readStored()
		}
		if err != nil {
			return nil, err
		}
		v := s.customerOf(r)
		if stored, ok := s.stored[i]; ok && keeps {
			customers[i] = stored.customer
		} else if name, ok := s.known(v); ok {
			customers[i] = name
		} else if v.kind == volatile {
			return nil, s.errCustomer()
		} else {
			selects = append(selects, "SELECT "+strconv.Itoa(i)+", "+s.asText(v.text))
		}
	}
	if len(selects) == 0 {
		return customers, nil
	}
	answers, err := s.lookUp(selects)
	for i, a := range answers {
		customers[i] = a[0]
	}
	return customers, err
}

// keepingStored is the keeper for the ith row of an upsert's VALUES. The stored
// values are written back: PostgreSQL's upserts must set each column that they list.
func (s *stamping) keepingStored(i int) keeper {
	return func(fallback func() (stamp, error)) (stamp, error) {
		if err := s.readStored(); err != nil {
			return stamp{}, err
		}
		stored, ok := s.stored[i]
		if !ok {
			return fallback()
		}
		st := stamp{expiry: s.bindTime(stored.expiry)}
		if s.table.Sidecar != "" {
			st.written = s.bindTime(stored.written)
		}
		return st, nil
	}
}

// keepingInQuery is the keeper for the rows of an upsert's query.
func (s *stamping) keepingInQuery(r row) keeper {
	return func(fallback func() (stamp, error)) (stamp, error) {
		from, known := s.storedRow(r)
		if !known {
			return stamp{}, s.errStoredRow()
		}
		st, err := fallback()
		if from == "" {
			return st, err
		}
		st, err = s.orFailure(st, err, "(SELECT 1 "+from+")")
		pick := func(column, otherwise string) string {
			return "CASE WHEN EXISTS (SELECT 1 " + from + ") THEN (SELECT " + s.columnOf(rowAlias, column) + " " + from + ") ELSE " + otherwise + " END"
		}
		return stamp{pick(s.table.Expiry, st.expiry), pick(s.table.Sidecar, st.written)}, err
	}
}
