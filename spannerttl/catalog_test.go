package spannerttl_test

import (
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannerschema/schematest"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/spannerttl"
)

// These tests have schemas that the emulator cannot hold or show.

// onCatalog returns a client of a server on which every key read finds one expired row.
func onCatalog(t *testing.T, catalog *schematest.Catalog, configured tables) (*spannertest.Stub, *spannerttl.Client) {
	t.Helper()
	stub := spannertest.NewStub(t, catalog, canned{rows: 1, deadOf: 10}.answer())
	c, err := spannerttl.NewClient(t.Context(), spannertest.Database, spannerttl.Config{Tables: configured}, stub.ClientOptions()...)
	must(t, err)
	t.Cleanup(c.Close)
	return stub, c
}

// committed returns the mutations that reach the server.
func committed(t *testing.T, stub *spannertest.Stub, c *spannerttl.Client, ms ...*spanner.Mutation) []*spannerpb.Mutation {
	t.Helper()
	calls := stub.During(func() { must(t, apply(t.Context(), c.Client, ms)) })
	return calls[len(calls)-1].Request.(*spannerpb.CommitRequest).GetMutations()
}

func TestSynonymIsItsTable(t *testing.T) {
	stub, c := onCatalog(t, schematest.FromDDL(t, `CREATE TABLE docs (id INT64, expires TIMESTAMP, SYNONYM (papers)) PRIMARY KEY (id)`+byExpires),
		stampedHourly("docs").Tables)
	_, err := c.Single().ReadRow(t.Context(), "papers", spanner.Key{7}, idColumn)
	refused(t, err, spanner.ErrRowNotFound)
	sent := committed(t, stub, c, spanner.InsertMap("papers", fields{"id": 7}))
	check(t, "the table of the delete", sent[0].GetDelete().GetTable(), "docs")
	check(t, "the columns of the insert", sent[len(sent)-1].GetInsert().GetColumns(), []string{"id", "expires"})
}

func TestInterleaveWithoutParentOutlivesIt(t *testing.T) {
	stub, c := onCatalog(t, schematest.FromDDL(t, `CREATE TABLE docs (id INT64, expires TIMESTAMP) PRIMARY KEY (id)`+byExpires,
		`CREATE TABLE notes (id INT64, id2 INT64) PRIMARY KEY (id, id2), INTERLEAVE IN docs`), nil)
	calls := stub.During(func() {
		_, err := c.Single().ReadRow(t.Context(), "notes", spanner.Key{7, 7}, idColumn)
		must(t, err)
		must(t, apply(t.Context(), c.Client, []*spanner.Mutation{spanner.InsertMap("notes", fields{"id": 7, "id2": 8})}))
	})
	check(t, "calls", spannertest.Methods(calls), []string{"StreamingRead", "BeginTransaction", "Commit"})
}

func TestRowsThatCannotBeJudgedAreRefused(t *testing.T) {
	catalog := schematest.FromDDL(t, append(stubDDL(),
		`CREATE TABLE tree (id INT64, up INT64, expires TIMESTAMP, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE) PRIMARY KEY (id)`+byExpires)...)
	for table, c := range map[string]struct {
		catalog *schematest.Catalog
		want    error
	}{
		"level2": {catalog.Without("level1"), expiry.ErrSchemaMismatch},
		"docs":   {catalog.Without("docs", "expires"), expiry.ErrSchemaMismatch},
		"tree":   {catalog, expiry.ErrUnsupported},
	} {
		stub, client := onCatalog(t, c.catalog, nil)
		calls := stub.During(func() {
			_, err := rowTexts(client.Single().Read(t.Context(), table, spanner.AllKeys(), bodyOnly))
			refused(t, err, c.want, table)
			refused(t, apply(t.Context(), client.Client, []*spanner.Mutation{spanner.InsertMap(table, nil)}), c.want, table)
		})
		check(t, "calls on "+table, spannertest.Methods(calls), nil)
	}
}

func TestHoldKnowsEachSpellingOfACustomer(t *testing.T) {
	const uuid = "0b8e6a3c-5f1d-4c7a-9e2b-d4f6a8c0e1f3"
	policy := expiry.PerCustomer{Default: expiry.After(time.Hour), Customers: map[string]expiry.Lifetime{uuid: expiry.Hold(), "7": expiry.Hold()}}
	for _, c := range []struct {
		kind, customer string
		held           bool
	}{
		{"UUID", strings.ToUpper(uuid), true},
		{"UUID", "{" + strings.ReplaceAll(uuid, "-", "") + "}", true},
		{"INT64", "007", true},
		{"INT64", "70", false},
		{"STRING(9)", "007", false},
	} {
		stub, client := onCatalog(t, schematest.FromDDL(t, `CREATE TABLE docs (id INT64, customer `+c.kind+`, expires TIMESTAMP) PRIMARY KEY (id)`+byExpires),
			tables{"docs": {Column: "expires", CustomerColumn: "customer", Policy: policy, NoReclaim: true}})
		row := committed(t, stub, client, spanner.InsertMap("docs", fields{"id": 1, "customer": c.customer}))[0].GetInsert().GetValues()[0].GetValues()
		check(t, c.kind+" "+c.customer+" is held", valueText(row[2]) == "NULL", c.held)
	}
}
