package spannerplan

import (
	"slices"
	"strconv"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// A Life is what a stored row says about its expiry.
type Life struct {
	expiry.Info           // Expires is the earliest of its own and its ancestors'
	Own         time.Time // by its own column; zero for never
	Customer    string
}

// LifeColumns returns the columns of a row itself that [LifeOf] needs.
func LifeColumns(t *table) []string { return spannerschema.ColumnNames(lifeColumns(t)) }

// lifeColumns has some column even for a table with none that matters, to show
// whether the row exists.
func lifeColumns(t *table) []*column {
	columns := slices.DeleteFunc([]*column{policyColumn(t), t.Sidecar, t.Customer}, func(c *column) bool { return c == nil })
	if len(columns) == 0 {
		return t.Columns[:min(1, len(t.Columns))]
	}
	return columns
}

// stampColumns returns those that t has of its policy's, sidecar and customer
// columns. A key column is not repeated.
func stampColumns(t *table) []*column {
	return slices.DeleteFunc([]*column{policyColumn(t), t.Sidecar, t.Customer}, func(c *column) bool { return c == nil || t.IsKey(c) })
}

func policyColumn(t *table) *column {
	if t.Policy == nil {
		return nil
	}
	return t.Policy.Column
}

// A Stored is a row of the database, as far as expiry cares.
type Stored struct {
	Table   *table
	Key     []*structpb.Value
	Expired bool
	// These are nil where the table lacks the column, or it was not read.
	Stamp, Sidecar, Customer *structpb.Value
}

// storedOf reads the values of t's key and then of the columns in more.
func storedOf(t *table, more []*column, values tuple) *Stored {
	s := &Stored{Table: t, Key: values[:len(t.Key)]}
	for i, v := range values[:len(t.Key)+len(more)] {
		var c *column
		if i < len(t.Key) {
			c = t.Key[i].Column
		} else {
			c = more[i-len(t.Key)]
		}
		s.set(c, v)
	}
	return s
}

func (s *Stored) set(c *column, v *structpb.Value) {
	switch c {
	case policyColumn(s.Table):
		s.Stamp = v
	case s.Table.Sidecar:
		s.Sidecar = v
	case s.Table.Customer:
		s.Customer = v
	}
}

// LifeQuery selects, for the rows of a key set, [LifeColumns] and then the
// policy's column of each row that they would be cascade-deleted with.
func (p *Planner) LifeQuery(t *table, keys *spannerpb.KeySet) (Statement, error) {
	set, ok := parseKeySet(t.Key, len(t.Key), keys)
	if !ok {
		return Statement{}, ErrInvalid
	}
	b := p.builder(time.Time{})
	columns := b.columns(rowAlias, lifeColumns(t))
	for _, path := range ancestors(t) {
		aliases := []string{rowAlias}
		for i := range path {
			aliases = append(aliases, "cloudttl_up"+strconv.Itoa(i))
		}
		expr := b.column(aliases[len(path)], path[len(path)-1].Parent.Policy.Column)
		for i := len(path) - 1; i >= 0; i-- {
			expr = "(" + scan{b.item(path[i].Parent, aliases[i+1]), b.tied(path[i], aliases[i], aliases[i+1])}.sql([]string{expr}) + ")"
		}
		columns = append(columns, expr)
	}
	return b.finish(b.scans(set, b.item(t, rowAlias), rowAlias)[0].sql(columns))
}

// ancestors returns each path of cascades from t up to a table with a policy.
func ancestors(t *table) [][]*link {
	var paths [][]*link
	for _, l := range t.Owners {
		if l.Parent.Policy != nil {
			paths = append(paths, []*link{l})
		}
		for _, above := range ancestors(l.Parent) {
			paths = append(paths, append([]*link{l}, above...))
		}
	}
	return paths
}

// LifeOf reads a row of [Planner.LifeQuery], or of [LifeColumns] where the table
// has no Owners.
func LifeOf(t *table, values []*structpb.Value) Life {
	own, row := lifeColumns(t), Stored{Table: t}
	for i, c := range own {
		row.set(c, values[i])
	}
	life := Life{Own: expiryOf(t, row.Stamp), Customer: row.Customer.GetStringValue()}
	life.Written, _ = Time(row.Sidecar)
	life.Expires = life.Own
	for i, path := range ancestors(t) {
		if above := expiryOf(path[len(path)-1].Parent, values[len(own)+i]); expiry.Compare(above, life.Expires) < 0 {
			life.Expires = above
		}
	}
	return life
}

// expiryOf returns the expiry that a value of t's policy's column stands for.
func expiryOf(t *table, stamp *structpb.Value) time.Time {
	if stamp == nil || IsNull(stamp) {
		return time.Time{}
	}
	stored, _ := Time(stamp)
	return t.Policy.Shift.Expiry(stored)
}
