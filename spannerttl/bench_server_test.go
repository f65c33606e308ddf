package spannerttl_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/spanner"
	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/spannerschema/schematest"
	"github.com/cloudttl/cloudttl/internal/spannertest"
	"github.com/cloudttl/cloudttl/spannerttl"
)

const (
	wideColumns = 100
	depth       = 6 // of the deepest interleaving
	byExpires   = `, ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`
)

// numbered returns the names that are prefix followed by 1 to n.
func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i+1)
	}
	return names
}

// stubDDL has level1, which expires, with level2 interleaved in it, and so on.
func stubDDL() []string {
	ddl := []string{
		`CREATE TABLE plain (id INT64 NOT NULL, body STRING(MAX)) PRIMARY KEY (id)`,
		`CREATE TABLE docs (id INT64 NOT NULL, customer STRING(MAX), body STRING(MAX), expires TIMESTAMP) PRIMARY KEY (id)` + byExpires,
		`CREATE INDEX covering ON docs (body) STORING (expires)`,
		`CREATE INDEX narrow ON docs (body)`,
		`CREATE TABLE logins (id INT64 NOT NULL, body STRING(MAX), expires TIMESTAMP) PRIMARY KEY (id)` + byExpires,
		`CREATE UNIQUE INDEX logins_by_body ON logins (body)`,
		`CREATE TABLE wide (id INT64 NOT NULL, ` + strings.Join(numbered("c", wideColumns), " STRING(MAX), ") + ` STRING(MAX), expires TIMESTAMP) PRIMARY KEY (id)` + byExpires,
	}
	for level := 1; level <= depth; level++ {
		key, tail := numbered("id", level), fmt.Sprintf(", INTERLEAVE IN PARENT level%d ON DELETE CASCADE", level-1)
		if level == 1 {
			tail = byExpires
		}
		ddl = append(ddl, fmt.Sprintf(`CREATE TABLE level%d (%s INT64 NOT NULL, body STRING(MAX), expires TIMESTAMP) PRIMARY KEY (%s)%s`,
			level, strings.Join(key, " INT64 NOT NULL, "), strings.Join(key, ", "), tail))
	}
	return ddl
}

// A stubbed is two clients of a server that does no work: ours, and a bare one.
type stubbed struct {
	*spannertest.Stub
	ours *spannerttl.Client
	bare *spanner.Client
}

func newStubbed(tb testing.TB, cfg spannerttl.Config, answer func(proto.Message) spannertest.Result) stubbed {
	tb.Helper()
	s := stubbed{Stub: spannertest.NewStub(tb, schematest.FromDDL(tb, stubDDL()...), answer)}
	var err error
	s.ours, err = spannerttl.NewClient(tb.Context(), spannertest.Database, cfg, s.ClientOptions()...)
	must(tb, err)
	tb.Cleanup(s.ours.Close)
	s.bare, err = spanner.NewClient(tb.Context(), spannertest.Database, s.ClientOptions()...)
	must(tb, err)
	tb.Cleanup(s.bare.Close)
	return s
}

func stampedHourly(names ...string) spannerttl.Config {
	cfg := spannerttl.Config{Tables: tables{}}
	for _, name := range names {
		cfg.Tables[name] = spannerttl.Table{Column: "expires", Policy: expiry.After(time.Hour)}
	}
	return cfg
}

// A canned answers every read with the same rows.
type canned struct {
	rows    int
	body    string   // of each text column
	deadOf  int      // how many rows in ten are expired
	queried []string // the columns of the answer to a query
}

func (c canned) answer() func(proto.Message) spannertest.Result {
	const messageBytes = 1 << 20
	stamp := func(d time.Duration) *structpb.Value {
		return structpb.NewStringValue(time.Now().Add(d).UTC().Format(time.RFC3339Nano))
	}
	live, dead, id, body := stamp(day), stamp(-day), structpb.NewStringValue("7"), structpb.NewStringValue(c.body)
	return func(req proto.Message) (r spannertest.Result) {
		columns := c.queried
		if read, ok := req.(*spannerpb.ReadRequest); ok {
			columns = read.GetColumns()
		}
		row := make([]*structpb.Value, len(columns))
		for i, name := range columns {
			code := spannerpb.TypeCode_STRING
			switch row[i] = body; {
			case name == "expires":
				code, row[i] = spannerpb.TypeCode_TIMESTAMP, live
			case strings.HasPrefix(name, "id"):
				code, row[i] = spannerpb.TypeCode_INT64, id
			}
			r.Fields = append(r.Fields, spannertest.Field(name, code))
		}
		at, each := slices.Index(columns, "expires"), max(1, messageBytes/(len(row)*(len(c.body)+30)+1))
		r.Values = func(yield func([]*structpb.Value) bool) {
			for first := 0; first < c.rows; first += each {
				n := min(each, c.rows-first)
				values := slices.Repeat(row, n)
				for i := range n {
					if at >= 0 && (first+i)%10 < c.deadOf {
						values[i*len(row)+at] = dead
					}
				}
				if !yield(values) {
					return
				}
			}
		}
		return r
	}
}
