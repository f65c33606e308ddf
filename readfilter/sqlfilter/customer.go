package sqlfilter

import (
	"errors"
	"slices"
	"strings"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

func (w *Write) errCustomer() error {
	return refusal.Errorf("%w: the customer of a row of %s cannot be known before the statement runs; bind %s, and the key of an upsert, as parameters",
		expiry.ErrUnsupported, w.Table, w.table.Customer)
}

func (w *Write) asText(expr string) string {
	text, _ := w.dialect.Types()
	return "COALESCE(" + w.dialect.Cast(expr, text) + ", '')"
}

// customerOf returns the customer that a row is written with. A value that is
// new, such as a UUID, names nobody.
func (w *Write) customerOf(r row) value {
	if w.table.Customer == "" {
		return value{}
	}
	if v := w.written(r, w.table.Customer); v.kind != fresh {
		return v
	}
	return value{}
}

// keepsCustomer reports whether the row that an upsert meets stays with its stored customer.
func (s *stamping) keepsCustomer(r row) (bool, error) {
	column := s.table.Customer
	if column == "" || !s.updatesOnConflict() || s.overwrites(r, column) {
		return false, nil
	}
	v, assigned := s.set[fold(column)]
	if !assigned || s.isStored(v, column) {
		return true, nil
	}
	updated, ok := s.known(v)
	if inserted, known := s.known(s.customerOf(r)); ok && known && updated == inserted {
		return false, nil
	}
	return false, refusal.Errorf("%w: the upsert into %s may give a new row one customer and a stored row another; write SET %s = excluded.%[3]s",
		expiry.ErrUnsupported, s.Table, column)
}

// customerOfQuery returns the customer of the rows that a query inserts or updates.
func (s *stamping) customerOfQuery(r row) (value, error) {
	v := s.customerOf(r)
	if keeps, err := s.keepsCustomer(r); !keeps {
		return v, err
	}
	from, known := s.storedRow(r)
	if !known {
		return v, s.errCustomer()
	}
	if from != "" {
		inserted := "''"
		if v.kind != absent {
			inserted = s.asText(v.text)
		}
		v = value{kind: max(computed, v.kind), text: "COALESCE((SELECT " + s.asText(s.columnOf(rowAlias, s.table.Customer)) + " " + from + "), " + inserted + ")"}
	}
	return v, nil
}

// forEachCustomer returns a stamp for the rows of the statement's FROM clause,
// and their customers. It reads those if it must.
func (s *stamping) forEachCustomer(customer value, decide func(string) (stamp, error)) (stamp, []string, error) {
	if name, ok := s.known(customer); ok {
		st, err := decide(name)
		return st, []string{name}, err
	}
	if customer.kind == volatile {
		return stamp{}, nil, s.errCustomer()
	}
	text := s.asText(customer.text)
	rows, err := s.x.Query("SELECT DISTINCT " + text + " FROM " + s.from)
	if err != nil {
		return stamp{}, nil, err
	}
	customers := slices.Concat(rows...)
	slices.Sort(customers) // a retry must send the same request
	st, err := s.byCustomer(text, customers, false, decide)
	return st, customers, err
}

// byCustomer returns a stamp that depends on a row's customer. Unless the list is
// sure to be complete, a row of any other customer fails the statement.
func (s *stamping) byCustomer(customer string, customers []string, complete bool, decide func(string) (stamp, error)) (stamp, error) {
	var stamps []stamp
	groups := make(map[stamp][]string)
	for _, name := range customers {
		st, err := decide(name)
		if err != nil {
			return stamp{}, err
		}
		if groups[st] == nil {
			stamps = append(stamps, st)
		}
		groups[st] = append(groups[st], name)
	}
	if complete && len(stamps) == 1 {
		return stamps[0], nil
	}
	other := stamp{s.failure("the customers changed while the statement ran; run it again", customer), s.Now}
	if len(stamps) == 0 {
		return other, nil
	}
	var expires, written strings.Builder
	for _, st := range stamps {
		when := " WHEN " + s.dialect.In(customer, s.bind(Binding{Customers: groups[st]})) + " THEN "
		expires.WriteString(when + st.expiry)
		if st.written != s.Now {
			written.WriteString(when + st.written)
		}
	}
	other.expiry = "CASE" + expires.String() + " ELSE " + other.expiry + " END"
	if written.Len() > 0 {
		other.written = "CASE" + written.String() + " ELSE " + s.Now + " END"
	}
	return other, nil
}

// failure returns a TIMESTAMP expression that raises an error with a message. It
// depends on another, of text, so that it is not evaluated ahead of need.
func (s *stamping) failure(message, on string) string {
	_, timestamp := s.dialect.Types()
	return s.dialect.Cast("'cloudttl: "+message+"' || SUBSTR("+on+", 1, 0)", timestamp)
}

// orFailure puts off the lack of a lifetime until a row turns out to need one.
func (s *stamping) orFailure(st stamp, err error, on string) (stamp, error) {
	if errors.Is(err, expiry.ErrNoLifetime) {
		return stamp{s.failure("no lifetime for a row; set a Policy, or use expiry.WithLifetime", s.asText(on)), s.Now}, nil
	}
	return st, err
}
