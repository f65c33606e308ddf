package bigtablejobs

import (
	"context"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/internal/btformat"
	"github.com/cloudttl/cloudttl/internal/btschema"
	"github.com/cloudttl/cloudttl/jobs"
)

// Check holds the Config against the table's families and GC rules. It reads no data.
func (j *Jobs) Check(ctx context.Context) ([]jobs.Finding, error) {
	actual, exists, err := j.readFamilies(ctx)
	if err != nil {
		return nil, err
	}
	if !exists {
		return []jobs.Finding{{Table: j.schema.ID, Severity: jobs.Drift, Problem: "the table does not exist", Fix: "create it with `cloudttl apply`"}}, nil
	}
	var findings []jobs.Finding
	for _, name := range j.names {
		if problem := mismatch(j.families[name], actual[name]); problem != "" {
			problem, fix, _ := strings.Cut(problem, "; ")
			findings = append(findings, jobs.Finding{Table: j.schema.ID, Object: name, Severity: jobs.Drift, Problem: "the family " + problem, Fix: fix})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(actual)) {
		if j.families[name] == nil {
			findings = append(findings, jobs.Finding{
				Table: j.schema.ID, Object: name, Severity: jobs.Note,
				Problem: "the family is not configured, so no policy, hold or job applies to it; its GC rule is " + btschema.Describe(actual[name].GetGcRule()),
			})
		}
	}
	return findings, nil
}

// mismatch returns what [btschema.Check] says after the family's name, or "".
func mismatch(f *btformat.Family, actual *adminpb.ColumnFamily) string {
	err := btschema.Check(f, actual)
	if err == nil {
		return ""
	}
	_, problem, _ := strings.Cut(err.Error(), `"`+f.Name+`" `)
	return problem
}

func (j *Jobs) readFamilies(ctx context.Context) (families map[string]*adminpb.ColumnFamily, tableExists bool, err error) {
	families, err = j.schema.Families(ctx)
	if status.Code(err) == codes.NotFound {
		return nil, false, nil
	}
	return families, err == nil, err
}
