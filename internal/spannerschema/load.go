package spannerschema

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/spanner"
	"google.golang.org/protobuf/types/known/structpb"
)

// A Querier runs one query in a strong, single-use, read-only transaction. The
// query has no parameters and only text columns; NULL reads as "".
type Querier func(ctx context.Context, sql string) ([][]string, error)

// ClientQuerier returns a Querier that uses c.
func ClientQuerier(c *spanner.Client) Querier {
	return func(ctx context.Context, sql string) (rows [][]string, err error) {
		err = c.Single().Query(ctx, spanner.NewStatement(sql)).Do(func(r *spanner.Row) error {
			row := make([]string, r.Size())
			for i := range row {
				row[i] = r.ColumnValue(i).GetStringValue()
			}
			rows = append(rows, row)
			return nil
		})
		return rows, err
	}
}

// ServerTime asks Spanner for the time.
func ServerTime(ctx context.Context, c *spanner.Client) (now time.Time, err error) {
	err = c.Single().Query(ctx, spanner.NewStatement("SELECT CURRENT_TIMESTAMP")).
		Do(func(r *spanner.Row) error { return r.Column(0, &now) })
	return now, err
}

// Strings converts the rows of a result set for a [Querier].
func Strings(rows []*structpb.ListValue) [][]string {
	out := make([][]string, len(rows))
	for i, r := range rows {
		for _, v := range r.GetValues() {
			out[i] = append(out[i], v.GetStringValue())
		}
	}
	return out
}

// Load reads the schema in two round trips. The first learns the dialect and how
// to ask; the second is one statement, so the answer is of one instant.
func Load(ctx context.Context, q Querier) (*Schema, error) {
	probe, err := q(ctx, probeQuery)
	if err != nil {
		return nil, err
	}
	d, has := readProbe(probe)
	facts, err := readFacts(ctx, q, unionQuery(d, allSections(d, has)))
	if err != nil {
		return nil, err
	}
	s := build(d, facts)
	s.Digest = digest(facts)
	s.rules = digest(slices.DeleteFunc(facts, func(f fact) bool { return f[0] != factTable && f[0] != factForeignKey }))
	return s, nil
}

var rulesQuery = [...]string{
	GoogleSQL:  unionQuery(GoogleSQL, ruleSections),
	PostgreSQL: unionQuery(PostgreSQL, ruleSections),
}

// RulesChanged is the fresh look before a delete. In one small query it finds
// whether the tables, deletion policies, interleaving or delete rules differ from
// those of s. If so, [Load] again.
func (s *Schema) RulesChanged(ctx context.Context, q Querier) (bool, error) {
	facts, err := readFacts(ctx, q, rulesQuery[s.Dialect])
	if err != nil {
		return false, err
	}
	return digest(facts) != s.rules, nil
}

type fact [factWidth]string

// readFacts returns the query's rows, sorted.
func readFacts(ctx context.Context, q Querier, sql string) ([]fact, error) {
	rows, err := q(ctx, sql)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, slices.Compare)
	facts := make([]fact, len(rows))
	for i, r := range rows {
		if len(r) != factWidth {
			return nil, fmt.Errorf("INFORMATION_SCHEMA answered with %d columns, not %d", len(r), factWidth)
		}
		facts[i] = fact(r)
	}
	return facts, nil
}

// A Digest identifies the content of a schema.
type Digest [sha256.Size]byte

func digest(facts []fact) Digest {
	h := sha256.New()
	for _, f := range facts {
		fmt.Fprintf(h, "%q", f)
	}
	return Digest(h.Sum(nil))
}
