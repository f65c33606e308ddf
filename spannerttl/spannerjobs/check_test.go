package spannerjobs_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannerschema/schematest"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/spannerttl"
	"github.com/cloudttl/cloudttl/spannerttl/spannerjobs"
)

// finds checks that each finding, as "severity object: problem", starts as wanted.
func finds(t *testing.T, j *spannerjobs.Jobs, want ...string) []jobs.Finding {
	t.Helper()
	findings, err := j.Check(t.Context())
	must(t, err)
	got := make([]string, len(findings))
	for i, f := range findings {
		if got[i] = fmt.Sprintf("%s %s: %s", f.Severity, f.Object, f.Problem); i < len(want) && strings.HasPrefix(got[i], want[i]) {
			got[i] = want[i]
		}
	}
	check(t, "findings", got, want)
	return findings
}

func TestCheckAndItsFixes(t *testing.T) {
	ddl := []string{clicks, strings.Replace(notes, "CASCADE", "NO ACTION", 1), "CREATE INDEX by_page ON clicks (page)", "CREATE INDEX by_expiry ON clicks (expires)"}
	dialects(t, ddl, func(t *testing.T, f *fixture) {
		f.needsEmulator("it has no collector")
		const (
			blocked  = "drift notes: the interleaving of notes in clicks does not cascade"
			hotSpot  = "warning by_expiry: the index starts with expires"
			unstored = "warning by_page: the index does not store expires"
			emulated = "note : the collector's state is not known"
		)
		f.allowMissingPolicy(true)
		finds(t, f.jobs("clicks"), blocked, hotSpot, unstored, "warning : deletion is not switched on")

		f.allowMissingPolicy(false)
		j := f.jobs("clicks")
		found := finds(t, j, "drift : it has no row deletion policy", blocked)
		_, err := j.Purge(f.ctx, execute)
		fails(t, err, expiry.ErrSchemaMismatch, found[0].Fix)

		must(t, f.UpdateDDL(f.ctx, found[1].Fix, found[0].Fix))
		found = finds(t, j, hotSpot, unstored, emulated)
		must(t, f.UpdateDDL(f.ctx, found[1].Fix, "DROP INDEX by_expiry"))
		finds(t, j, emulated)

		f.configure("absent", spannerttl.Table{})
		finds(t, f.jobs("absent"), "drift : there is no such table")
		_, err = f.jobs("absent").Report(f.ctx, jobs.Options{})
		fails(t, err, expiry.ErrSchemaMismatch, "no such table")
	})
}

// onStub opens the jobs of table clicks on a server that only describes a schema.
func onStub(t *testing.T, catalog *schematest.Catalog, cfg spannerttl.Config, answer func(proto.Message) spannertest.Result) *spannerjobs.Jobs {
	t.Helper()
	stub := spannertest.NewStub(t, catalog, answer)
	t.Setenv("SPANNER_EMULATOR_HOST", stub.Addr())
	db, err := spannerjobs.Open(t.Context(), spannertest.Database, cfg)
	must(t, err)
	t.Cleanup(db.Close)
	j, err := db.Table("clicks")
	must(t, err)
	return j
}

func TestCheckAsksAfterTheCollector(t *testing.T) {
	catalog := schematest.FromDDL(t, clicks+ttl(0),
		"CREATE TABLE near (customer STRING(MAX), id INT64) PRIMARY KEY (customer, id), INTERLEAVE IN clicks")
	at := func(n int) *structpb.Value { return structpb.NewStringValue(on(n).Format(time.RFC3339)) }
	var state []*structpb.Value
	timestamp := spannertest.Field("", spannerpb.TypeCode_TIMESTAMP)
	j := onStub(t, catalog, spannerttl.Config{Tables: map[string]spannerttl.Table{"clicks": {Column: "expires"}}}, func(proto.Message) spannertest.Result {
		return spannertest.Result{
			Fields: []*spannerpb.StructType_Field{timestamp, spannertest.Field("", spannerpb.TypeCode_INT64), timestamp, timestamp},
			Values: spannertest.Messages(state),
		}
	})
	const loose = "warning near: the interleaving of near in clicks is not enforced"
	null, none := structpb.NewNullValue(), structpb.NewStringValue("0")
	state = []*structpb.Value{null, none, null, at(0)}
	finds(t, j, loose, "note : the collector has not yet been")
	state = []*structpb.Value{at(-1), none, null, at(0)}
	finds(t, j, loose, "note : the collector's watermark is 2024-02-29")
	state = []*structpb.Value{at(-4), structpb.NewStringValue("12"), at(-9), at(0)}
	finds(t, j, loose, "drift : Spanner cannot delete 12 expired rows, the oldest stamped 2024-02-21", "warning : the collector's watermark, 2024-02-26")
}
