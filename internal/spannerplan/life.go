package spannerplan

import (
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
	Key         []*structpb.Value
}

// LifeColumns returns the columns of a row itself that [LifeOf] needs.
func LifeColumns(t *table) []string {
	return spannerschema.ColumnNames(append(keyColumns(t), stampColumns(t)...))
}

// stampColumns returns those that t has of its policy's, sidecar and customer
// columns. A key column is not repeated.
func stampColumns(t *table) []*column {
	var columns []*column
	for _, c := range []*column{policyColumn(t), t.Sidecar, t.Customer} {
		if c != nil && !t.IsKey(c) {
			columns = append(columns, c)
		}
	}
	return columns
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
		switch c {
		case policyColumn(t):
			s.Stamp = v
		case t.Sidecar:
			s.Sidecar = v
		case t.Customer:
			s.Customer = v
		}
	}
	return s
}

// LifeQuery selects, for the rows of a key set, [LifeColumns] and then the
// policy's column of each row that they would be cascade-deleted with.
func (p *Planner) LifeQuery(t *table, keys *spannerpb.KeySet) (Statement, error) {
	set, ok := parseKeySet(t.Key, len(t.Key), keys)
	if !ok {
		return Statement{}, ErrInvalid
	}
	b := p.builder(time.Time{})
	columns := b.columns(rowAlias, append(keyColumns(t), stampColumns(t)...))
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
	more := stampColumns(t)
	row := storedOf(t, more, values)
	life := Life{Own: expiryOf(t, row.Stamp), Customer: row.Customer.GetStringValue(), Key: row.Key}
	life.Written, _ = Time(row.Sidecar)
	life.Expires = life.Own
	for i, path := range ancestors(t) {
		if above := expiryOf(path[len(path)-1].Parent, values[len(t.Key)+len(more)+i]); expiry.Compare(above, life.Expires) < 0 {
			life.Expires = above
		}
	}
	return life
}

// expiryOf returns the expiry that a value of t's policy's column stands for.
func expiryOf(t *table, stamp *structpb.Value) time.Time {
	if stamp == nil || isNull(stamp) {
		return time.Time{}
	}
	stored, _ := Time(stamp)
	return t.Policy.Shift.Expiry(stored)
}
