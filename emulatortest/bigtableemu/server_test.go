package bigtableemu_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/bttest"
	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// start is long past, so a collector that went by the wall clock would take everything.
var start = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func newServer(t *testing.T, families bigtableemu.Families) (*bigtableemu.Server, *emulatortest.Clock) {
	t.Helper()
	clock := emulatortest.NewClock(start)
	return bigtableemu.New(t, bigtableemu.Options{Clock: clock, Families: families}), clock
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("got %v, want %v", err, want)
	}
}

func set(family, column string, at time.Time, value string) *bigtable.Mutation {
	m := bigtable.NewMutation()
	m.Set(family, column, bigtable.Time(at), []byte(value))
	return m
}

// wantCells compares a table with lines of "row column age-at-start value".
func wantCells(t *testing.T, table *bigtable.Table, want ...string) {
	t.Helper()
	var got []string
	must(t, table.ReadRows(t.Context(), bigtable.InfiniteRange(""), func(row bigtable.Row) bool {
		for _, family := range slices.Sorted(maps.Keys(row)) {
			for _, c := range row[family] {
				got = append(got, fmt.Sprintf("%s %s %v %s", c.Row, c.Column, c.Timestamp.Time().Sub(start), c.Value))
			}
		}
		return true
	}))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("cells (-want +got):\n%s", diff)
	}
}

func TestEveryEmulatorFollowsTheClock(t *testing.T) {
	running, err := bttest.NewServer("127.0.0.1:0")
	must(t, err)
	t.Cleanup(running.Close)
	for name, emulator := range map[string]string{
		"bttest": bigtableemu.InProcess, "gcloud": bigtableemu.Gcloud, "running": running.Addr, "running too": running.Addr,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, clock := t.Context(), emulatortest.NewClock(start.Add(1500*time.Microsecond))
			s := bigtableemu.New(t, bigtableemu.Options{Clock: clock, Emulator: emulator, Families: bigtableemu.Families{
				"f": bigtable.MaxAgePolicy(time.Hour), "sum": bigtableemu.Sum(nil),
			}})
			m := set("f", "late", start.Add(time.Hour), "a")
			m.Set("f", "set", bigtable.ServerTime, []byte("v"))
			m.AddIntToCell("sum", "n", bigtable.Time(start), 'A')
			m.AddIntToCell("sum", "n", bigtable.Time(start), 1)
			must(t, s.Table.Apply(ctx, "r", m))

			clock.Set(start.Add(time.Minute))
			rmw := bigtable.NewReadModifyWrite()
			rmw.AppendValue("f", "set", []byte("w"))
			rmw.AppendValue("f", "late", []byte("b"))
			rmw.AppendValue("f", "late", []byte("c"))
			row, err := s.Table.ApplyReadModifyWrite(ctx, "r", rmw)
			must(t, err)
			if got := row["f"]; len(got) != 2 || string(got[0].Value) != "abc" || string(got[1].Value) != "vw" {
				t.Errorf("ApplyReadModifyWrite = %v", row)
			}
			const sum = "r sum:n 0s \x00\x00\x00\x00\x00\x00\x00B"
			wantCells(t, s.Table, "r f:late 1h0m0s abc", "r f:set 1m0s vw", "r f:set 1ms v", sum)

			clock.Advance(time.Hour)
			if n, err := s.Collect(ctx); n != 2 || err != nil {
				t.Errorf("Collect = %d, %v; want 2", n, err)
			}
			wantCells(t, s.Table, "r f:late 1h0m0s abc", sum)
		})
	}
}

func TestRunningEmulatorSeesNoRuleAndKeepsNoTable(t *testing.T) {
	ctx := t.Context()
	running, err := bttest.NewServer("127.0.0.1:0")
	must(t, err)
	defer running.Close()
	t.Setenv("CLOUDTTL_TEST_BIGTABLE_INSTANCE", "")
	t.Setenv("CLOUDTTL_BIGTABLE_EMULATOR", running.Addr)
	rule := bigtable.MaxAgePolicy(time.Hour)
	s, _ := newServer(t, bigtableemu.Families{"a": rule, "b": nil})
	must(t, s.Admin.SetGCPolicy(ctx, s.TableName, "b", rule))
	must(t, s.Admin.CreateColumnFamilyWithConfig(ctx, s.TableName, "c", bigtable.Family{GCPolicy: rule}))

	t.Setenv("BIGTABLE_EMULATOR_HOST", running.Addr)
	direct, err := bigtable.NewAdminClient(ctx, bigtableemu.Project, bigtableemu.Instance)
	must(t, err)
	defer direct.Close()
	for admin, want := range map[*bigtable.AdminClient]string{s.Admin: rule.String(), direct: "<never>"} {
		tables, err := admin.Tables(ctx)
		must(t, err)
		info, err := admin.TableInfo(ctx, tables[0])
		must(t, err)
		if len(info.FamilyInfos) != 3 {
			t.Errorf("families = %v, want 3", info.FamilyInfos)
		}
		for _, f := range info.FamilyInfos {
			if f.GCPolicy != want {
				t.Errorf("table %s, family %s has rule %q, want %q", tables[0], f.Name, f.GCPolicy, want)
			}
		}
	}
	must(t, direct.CreateTable(ctx, "theirs"))
	wantCode(t, s.Admin.DeleteTable(ctx, "theirs"), codes.NotFound)
	must(t, s.Close())
	if tables, err := direct.Tables(ctx); err != nil || !slices.Equal(tables, []string{"theirs"}) {
		t.Errorf("tables after Close = %v, %v", tables, err)
	}
}

func TestUnknownEmulator(t *testing.T) {
	_, err := bigtableemu.Start(t.Context(), bigtableemu.Options{Emulator: "gcloud"})
	if err == nil || !strings.Contains(err.Error(), "cbtemulator") {
		t.Errorf("Start = %v, want an error that lists the choices", err)
	}
}

func TestClientsNeedNoCredentialsOrMetadata(t *testing.T) {
	metadata := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("a client asked the metadata server for %s", r.URL)
	}))
	defer metadata.Close()
	t.Setenv("GCE_METADATA_HOST", metadata.Listener.Addr().String())
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(t.TempDir(), "missing.json"))
	s := bigtableemu.New(t, bigtableemu.Options{Emulator: bigtableemu.InProcess, Families: bigtableemu.Families{"f": nil}})
	must(t, s.Table.Apply(t.Context(), "r", set("f", "c", start, "v")))
}

func TestAddrServesAnOrdinaryClient(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil})
	t.Setenv("BIGTABLE_EMULATOR_HOST", s.Addr)
	c, err := bigtable.NewClient(t.Context(), bigtableemu.Project, bigtableemu.Instance)
	must(t, err)
	defer c.Close()
	must(t, c.Open(s.TableName).Apply(t.Context(), "r", set("f", "c", start, "v")))
	wantCells(t, s.Table, "r f:c 0s v")
}

func TestWriteFromInsideRead(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil})
	large := strings.Repeat("x", 1<<20) // more in all than flow control buffers
	for i := range 40 {
		must(t, s.Table.Apply(t.Context(), fmt.Sprint(i), set("f", "c", start, large)))
	}
	must(t, s.Table.ReadRows(t.Context(), bigtable.InfiniteRange(""), func(row bigtable.Row) bool {
		m := bigtable.NewMutation()
		m.DeleteRow()
		must(t, s.Table.Apply(t.Context(), row.Key(), m))
		return true
	}))
	wantCells(t, s.Table)
}

func TestConcurrentIncrements(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil})
	rmw := bigtable.NewReadModifyWrite()
	rmw.Increment("f", "n", 1)
	var wg sync.WaitGroup
	for range 8 {
		c, err := s.NewClient(t.Context(), "")
		must(t, err)
		wg.Go(func() {
			for range 20 {
				if _, err := c.Open(s.TableName).ApplyReadModifyWrite(t.Context(), "r", rmw); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	wantCells(t, s.Table, "r f:n 0s "+string(binary.BigEndian.AppendUint64(nil, 160)))

	must(t, s.Table.Apply(t.Context(), "text", set("f", "n", start, "abc")))
	_, err := s.Table.ApplyReadModifyWrite(t.Context(), "text", rmw)
	wantCode(t, err, codes.FailedPrecondition)
}

func TestRouting(t *testing.T) {
	for _, c := range []struct {
		multiCluster bool
		profile      string
		want         codes.Code
	}{
		{false, "", codes.OK},
		{false, bigtableemu.MultiClusterProfile, codes.FailedPrecondition},
		{true, "", codes.FailedPrecondition},
		{true, bigtableemu.SingleClusterProfile, codes.OK},
	} {
		s := bigtableemu.New(t, bigtableemu.Options{MultiCluster: c.multiCluster, Families: bigtableemu.Families{"f": nil}})
		client, err := s.NewClient(t.Context(), c.profile)
		must(t, err)
		table, m := client.Open(s.TableName), set("f", "c", start, "v")
		must(t, table.Apply(t.Context(), "r", m))
		wantCode(t, table.Apply(t.Context(), "r", bigtable.NewCondMutation(nil, m, nil)), c.want)
		rmw := bigtable.NewReadModifyWrite()
		rmw.Increment("f", "n", 1)
		_, err = table.ApplyReadModifyWrite(t.Context(), "r", rmw)
		wantCode(t, err, c.want)
	}
}
