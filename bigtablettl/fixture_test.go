package bigtablettl_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
)

const (
	day           = 24 * time.Hour
	sidecarPrefix = "\xff\xffttl:"
)

var start = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

type families = map[string]bigtablettl.Family

// A mode is one way to configure a family. All give a default lifetime of an hour.
type mode struct {
	name string
	bigtablettl.Family
}

func allModes() []mode {
	var modes []mode
	for _, strategy := range []mode{
		{"expiry", bigtablettl.Family{Strategy: bigtablettl.ExpiryTimestamp, Policy: expiry.After(time.Hour)}},
		{"offset", bigtablettl.Family{Strategy: bigtablettl.Offset, MaxAge: time.Hour}},
	} {
		for _, v := range []mode{
			{"latest", bigtablettl.Family{Versions: bigtablettl.KeepLatest}},
			{"latest+sidecar", bigtablettl.Family{Versions: bigtablettl.KeepLatest, Sidecar: true}},
			{"perExpiry", bigtablettl.Family{Versions: bigtablettl.KeepPerExpiry}},
			{"perExpiry+sidecar", bigtablettl.Family{Versions: bigtablettl.KeepPerExpiry, Sidecar: true}},
			{"all", bigtablettl.Family{Versions: bigtablettl.KeepAll, Sidecar: true}},
		} {
			m := strategy
			m.name, m.Versions, m.Sidecar = m.name+","+v.name, v.Versions, v.Sidecar
			modes = append(modes, m)
		}
	}
	return modes
}

func modeNamed(name string) bigtablettl.Family {
	modes := allModes()
	return modes[slices.IndexFunc(modes, func(m mode) bool { return m.name == name })].Family
}

// inModes runs a test on family "f" in each mode whose name has one of the parts, or in all.
func inModes(t *testing.T, test func(*testing.T, *fixture), parts ...string) {
	t.Parallel()
	for _, m := range allModes() {
		if len(parts) == 0 || slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(m.name, part) }) {
			t.Run(m.name, func(t *testing.T) {
				t.Parallel()
				test(t, newFixture(t, bigtablettl.Config{Families: families{"f": m.Family}}, nil))
			})
		}
	}
}

// A fixture is a wrapped table on its own server, where nothing is collected unasked.
type fixture struct {
	*bigtablettl.Table
	t      *testing.T
	ctx    context.Context
	clock  *emulatortest.Clock
	server *bigtableemu.Server
	bare   *bigtable.Table
	cfg    bigtablettl.Config
	f      bigtablettl.Family // the family of that name
}

// newFixture provisions cfg in a table that also has the other families.
func newFixture(t *testing.T, cfg bigtablettl.Config, others bigtableemu.Families) *fixture {
	t.Helper()
	x := &fixture{t: t, ctx: t.Context(), clock: emulatortest.NewClock(start), cfg: cfg, f: cfg.Families["f"]}
	x.server = bigtableemu.New(t, bigtableemu.Options{Clock: x.clock, Families: others})
	if x.cfg.Now == nil {
		x.cfg.Now = x.clock.Now
	}
	x.must(bigtablettl.Provision(x.ctx, x.server.Admin, "test", cfg))
	x.bare, x.Table = x.server.Client.Open("test"), x.open("")
	return x
}

func oneFamily(t *testing.T, mode string) *fixture {
	t.Helper()
	return newFixture(t, bigtablettl.Config{Families: families{"f": modeNamed(mode)}}, nil)
}

// open wraps the table on a new client.
func (x *fixture) open(appProfile string) *bigtablettl.Table {
	x.t.Helper()
	client, err := x.server.NewClient(x.ctx, appProfile)
	x.must(err)
	table, err := bigtablettl.Open(x.ctx, client, x.server.Admin, "test", x.cfg)
	x.must(err)
	return table
}

func (x *fixture) must(err error) {
	x.t.Helper()
	if err != nil {
		x.t.Fatal(err)
	}
}

// set returns a mutation of one cell, named "family:qualifier".
func set(column string, ts bigtable.Timestamp, value string) *bigtable.Mutation {
	family, qualifier, _ := strings.Cut(column, ":")
	m := bigtable.NewMutation()
	m.Set(family, qualifier, ts, []byte(value))
	return m
}

func deleteRow() *bigtable.Mutation {
	m := bigtable.NewMutation()
	m.DeleteRow()
	return m
}

func after(d time.Duration) bigtable.Timestamp { return bigtablettl.Expires(expiry.After(d)) }

// at is the timestamp of a time after the start.
func at(d time.Duration) bigtable.Timestamp { return bigtable.Time(start.Add(d)) }

func (x *fixture) put(row, column string, ts bigtable.Timestamp, value string) {
	x.t.Helper()
	x.must(x.Apply(x.ctx, row, set(column, ts, value)))
}

func (x *fixture) applyIf(row string, predicate bigtable.Filter, yes, no *bigtable.Mutation) (matched bool) {
	x.t.Helper()
	x.must(x.Apply(x.ctx, row, bigtable.NewCondMutation(predicate, yes, no), bigtable.GetCondMutationResult(&matched)))
	return matched
}

func increment(column string, delta int64) *bigtable.ReadModifyWrite {
	family, qualifier, _ := strings.Cut(column, ":")
	m := bigtable.NewReadModifyWrite()
	m.Increment(family, qualifier, delta)
	return m
}

func (x *fixture) increment(row, column string) int64 {
	x.t.Helper()
	result, err := x.ApplyReadModifyWrite(x.ctx, row, increment(column, 1))
	x.must(err)
	return int64(binary.BigEndian.Uint64(itemsOf(result)[0].Value))
}

func counter(n int64) string { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }

func itemsOf(row bigtable.Row) []bigtable.ReadItem {
	var items []bigtable.ReadItem
	for _, family := range slices.Sorted(maps.Keys(row)) {
		items = append(items, row[family]...)
	}
	return items
}

func (x *fixture) scan(table bigtable.TableAPI, opts ...bigtable.ReadOption) []bigtable.ReadItem {
	x.t.Helper()
	var items []bigtable.ReadItem
	x.must(table.ReadRows(x.ctx, bigtable.InfiniteRange(""), func(row bigtable.Row) bool {
		items = append(items, itemsOf(row)...)
		return true
	}, opts...))
	return items
}

func valuesOf(items []bigtable.ReadItem) []string {
	var values []string
	for _, item := range items {
		values = append(values, string(item.Value))
	}
	return values
}

// wantVisible checks every value that the wrapper shows, in order.
func (x *fixture) wantVisible(values ...string) {
	x.t.Helper()
	equal(x.t, "visible values", valuesOf(x.scan(x.Table)), values)
}

// wantStored checks every value that the bare client shows, sidecars aside.
func (x *fixture) wantStored(values ...string) {
	x.t.Helper()
	items := slices.DeleteFunc(x.scan(x.bare), func(item bigtable.ReadItem) bool { return strings.Contains(item.Column, sidecarPrefix) })
	equal(x.t, "stored values", slices.Sorted(slices.Values(valuesOf(items))), slices.Sorted(slices.Values(values)))
}

func (x *fixture) wantNothingStored() {
	x.t.Helper()
	equal(x.t, "stored cells", x.scan(x.bare), nil)
}

func (x *fixture) inspect(row, column string) expiry.Info {
	x.t.Helper()
	family, qualifier, _ := strings.Cut(column, ":")
	info, err := x.Inspect(x.ctx, row, family, qualifier)
	x.must(err)
	return info
}

// wantExpiry checks that a column expires a given time after the start.
func (x *fixture) wantExpiry(row, column string, d time.Duration) {
	x.t.Helper()
	equal(x.t, "expiry of "+column, x.inspect(row, column).Expires, start.Add(d))
}

// before runs rival once, just before the next call of a method.
func (x *fixture) before(method bigtableemu.Method, rival func()) {
	ran := false
	x.server.Inject(bigtableemu.Fault{Method: method, Times: 1, Before: func(bigtableemu.Request) { ran = true; rival() }})
	x.t.Cleanup(func() {
		if !ran {
			x.t.Errorf("no %s call was made for the rival to race", method)
		}
	})
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%.4000s", what, diff)
	}
}

// wantError checks an error's sentinel, and that its text has each of the words.
func wantError(t *testing.T, err, sentinel error, words ...string) {
	t.Helper()
	if !errors.Is(err, sentinel) {
		t.Fatalf("got error %v, want %v", err, sentinel)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q does not say %q", err, word)
		}
	}
}

func customerOf(rowKey string) string {
	customer, _, _ := strings.Cut(rowKey, "#")
	return customer
}

func numbered(format string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf(format, i)
	}
	return names
}
