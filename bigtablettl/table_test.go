package bigtablettl_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
)

func TestBadConfiguration(t *testing.T) {
	server := bigtableemu.New(t, bigtableemu.Options{})
	const offset, stamp, latest = bigtablettl.Offset, bigtablettl.ExpiryTimestamp, bigtablettl.KeepLatest
	for wayOut, f := range map[string]bigtablettl.Family{
		"set Strategy":       {Versions: latest},
		"set Versions":       {Strategy: stamp},
		"needs MaxAge":       {Strategy: offset, Versions: latest},
		"whole milliseconds": {Strategy: offset, Versions: latest, MaxAge: 3600},
		"as Policy":          {Strategy: stamp, Versions: latest, MaxAge: time.Hour},
		"a millisecond":      {Strategy: stamp, Versions: latest, Policy: expiry.After(60)},
		"KeepPerExpiry":      {Strategy: stamp, Versions: latest, Aggregate: bigtablettl.Sum},
	} {
		cfg := bigtablettl.Config{Families: families{"events": f}}
		_, openErr := bigtablettl.Open(t.Context(), server.Client, server.Admin, "test", cfg)
		_, wrapErr := bigtablettl.Wrap(server.Client.Open("test"), cfg)
		for _, err := range []error{openErr, wrapErr, bigtablettl.Provision(t.Context(), server.Admin, "test", cfg)} {
			wantError(t, err, expiry.ErrUnsupported, `"events"`, wayOut)
		}
	}
	wantError(t, bigtablettl.Config{Families: families{"a:b": modeNamed("offset,all")}}.Validate(), expiry.ErrUnsupported, `"a:b"`)
	_, err := bigtablettl.Open(t.Context(), server.Client, server.Admin, "test", bigtablettl.Config{})
	equal(t, "no table was made", status.Code(err), codes.NotFound)
}

func TestRuleMustMatch(t *testing.T) {
	hour, one := bigtable.MaxAgePolicy(time.Hour), bigtable.MaxVersionsPolicy(1)
	for _, c := range []struct {
		mode  string
		rule  bigtable.GCPolicy
		words []string
	}{
		{"offset,latest", nil, []string{"no max age", "max age 1h"}},
		{"offset,latest", one, []string{"max versions 1"}},
		{"offset,latest", bigtable.IntersectionPolicy(hour, one), []string{"intersection(max age 1h, max versions 1)"}},
		{"offset,latest", bigtable.MaxAgePolicy(time.Hour + 500*time.Millisecond), []string{"1h500ms", "moves the expiry"}},
		{"offset,latest", bigtable.MaxAgePolicy(time.Minute), []string{"moves the expiry"}},
		{"expiry,latest", nil, []string{"Offset"}},
		{"expiry,all", bigtable.MaxAgePolicy(30 * day), []string{"30d", "Offset"}},
		{"offset,latest", bigtableemu.Sum(hour), []string{"aggregate", "KeepPerExpiry"}},
	} {
		server := bigtableemu.New(t, bigtableemu.Options{Families: bigtableemu.Families{"f": c.rule}})
		cfg := bigtablettl.Config{Families: families{"f": modeNamed(c.mode), "new": modeNamed(c.mode)}}
		calls := server.Record()
		wantError(t, bigtablettl.Provision(t.Context(), server.Admin, "test", cfg), expiry.ErrSchemaMismatch, append(c.words, `"f"`)...)
		equal(t, "changes", calls.Count(bigtableemu.ModifyColumnFamilies), 0)
		_, err := bigtablettl.Open(t.Context(), server.Client, server.Admin, "test", cfg)
		wantError(t, err, expiry.ErrSchemaMismatch, append(c.words, `"f"`)...)
	}
}

func TestLimitOnVersions(t *testing.T) {
	union := bigtableemu.Families{"f": bigtable.UnionPolicy(bigtable.MaxAgePolicy(time.Hour), bigtable.MaxVersionsPolicy(1))}
	x := newFixture(t, bigtablettl.Config{Families: families{"f": modeNamed("offset,latest")}}, union)
	x.must(x.bare.Apply(x.ctx, "r", set("f:c", at(-time.Second), "old")))
	x.must(x.bare.Apply(x.ctx, "r", set("f:c", at(0), "new")))
	x.wantVisible("new")

	history := bigtablettl.Config{Families: families{"f": modeNamed("offset,all")}}
	open := func() error {
		_, err := bigtablettl.Open(x.ctx, x.server.Client, x.server.Admin, "test", history)
		return err
	}
	wantError(t, open(), expiry.ErrSchemaMismatch, "union(", "Provision")
	remove := x.server.Inject(bigtableemu.Fault{Method: bigtableemu.ModifyColumnFamilies, Fail: status.Error(codes.FailedPrecondition, "not now")})
	equal(t, "the server's error", status.Convert(bigtablettl.Provision(x.ctx, x.server.Admin, "test", history)).Message(), "not now")
	wantError(t, open(), expiry.ErrSchemaMismatch, "union(")
	remove()
	x.must(bigtablettl.Provision(x.ctx, x.server.Admin, "test", history))
	x.must(open())
}

func TestReplicasProvisionTogether(t *testing.T) {
	server := bigtableemu.New(t, bigtableemu.Options{})
	cfg := bigtablettl.Config{Families: families{"f": modeNamed("offset,all"), "g": modeNamed("expiry,latest")}}
	var all errgroup.Group
	for range 8 {
		all.Go(func() error { return bigtablettl.Provision(t.Context(), server.Admin, "test", cfg) })
	}
	equal(t, "error", all.Wait(), nil)
	_, err := bigtablettl.Open(t.Context(), server.Client, server.Admin, "test", cfg)
	equal(t, "error", err, nil)
}

func TestSchemaIsReadAgain(t *testing.T) {
	x := newFixture(t, bigtablettl.Config{Families: families{"f": modeNamed("offset,latest")}}, bigtableemu.Families{"other": nil})
	x.put("r", "f:c", at(0), "f")
	x.put("r", "other:c", at(-day), "other")
	x.must(x.server.Admin.CreateColumnFamily(x.ctx, "test", "later"))
	x.put("r", "later:c", at(-day), "later")
	x.must(x.server.Admin.SetGCPolicy(x.ctx, "test", "other", bigtable.MaxAgePolicy(time.Hour)))
	calls := x.server.Record()
	x.wantVisible("f", "later", "other")

	remove := x.server.Inject(bigtableemu.Fault{Method: bigtableemu.GetTable, Fail: status.Error(codes.PermissionDenied, "no")})
	x.clock.Advance(time.Minute)
	x.wantVisible("f", "later", "other")
	remove()
	x.clock.Advance(time.Minute)
	x.wantVisible("f", "later")
	x.wantVisible("f", "later")
	equal(t, "reads of the schema", calls.Count(bigtableemu.GetTable), 2)

	x.must(x.server.Admin.SetGCPolicy(x.ctx, "test", "f", bigtable.MaxAgePolicy(time.Minute)))
	x.clock.Advance(time.Minute)
	wantError(t, x.Apply(x.ctx, "r", set("f:c", bigtable.ServerTime, "early")), expiry.ErrSchemaMismatch, `"f"`)
	_, err := x.ReadRow(x.ctx, "r")
	wantError(t, err, expiry.ErrSchemaMismatch)
	equal(t, "another family", valuesOf(x.scan(x.Table, bigtable.RowFilter(bigtable.FamilyFilter("later")))), []string{"later"})

	x.must(x.server.Admin.SetGCPolicy(x.ctx, "test", "f", bigtable.MaxAgePolicy(time.Hour)))
	x.clock.Advance(time.Minute)
	x.wantVisible("f", "later")
}

func TestSlowSchemaReadDoesNotFailTheCall(t *testing.T) {
	x := oneFamily(t, "offset,latest")
	release := make(chan struct{})
	defer close(release)
	x.server.Inject(bigtableemu.Fault{Method: bigtableemu.GetTable, Before: func(bigtableemu.Request) { <-release }})
	x.clock.Advance(time.Minute)
	x.put("r", "f:c", at(0), "v")
	x.wantVisible("v")
}

type decorator struct{ bigtable.TableAPI }

type opaque struct {
	bigtable.TableAPI
	apply func(context.Context, string, *bigtable.Mutation, ...bigtable.ApplyOption) error
}

func (o opaque) Apply(ctx context.Context, row string, m *bigtable.Mutation, opts ...bigtable.ApplyOption) error {
	return o.apply(ctx, row, m, opts...)
}

func TestWrap(t *testing.T) {
	x := newFixture(t, bigtablettl.Config{Families: families{"f": modeNamed("offset,latest")}}, bigtableemu.Families{"ff": nil})
	named := expiry.WithLifetime(x.ctx, expiry.After(day), "test")
	calls := x.server.Record()
	for _, bare := range []bigtable.TableAPI{x.bare, x.server.Client.OpenTable("test"), &decorator{x.bare}} {
		var err error
		x.Table, err = bigtablettl.Wrap(bare, x.cfg)
		x.must(err)
		x.must(x.Apply(named, "r", set("f:c", at(0), "v")))
		x.wantExpiry("r", "f:c", day)
	}
	x.put("r", "ff:c", 0, "unknown family")
	x.clock.Advance(day)
	x.wantVisible("unknown family")
	x.wantStored("v", "unknown family")
	equal(t, "reads of the schema", calls.Count(bigtableemu.GetTable), 0)

	for cause, bare := range map[string]bigtable.TableAPI{"twice": x.Table, "wrapped already": decorator{x.Table}, "materialized": x.server.Client.OpenMaterializedView("v")} {
		_, err := bigtablettl.Wrap(bare, x.cfg)
		wantError(t, err, expiry.ErrUnsupported, cause)
	}
	nameless, err := bigtablettl.Wrap(opaque{apply: x.bare.Apply}, x.cfg)
	x.must(err)
	wantError(t, nameless.Apply(named, "r", set("f:c", bigtable.ServerTime, "v")), expiry.ErrNoLifetime, "Config.Table")
}

func TestHundredFamilies(t *testing.T) {
	cfg, m := bigtablettl.Config{Families: families{}}, bigtable.NewMutation()
	for i := range 99 {
		name := fmt.Sprintf("%x", sha256.Sum256([]byte{byte(i)}))
		cfg.Families[name] = bigtablettl.Family{Strategy: bigtablettl.Offset, MaxAge: time.Duration(i+1) * time.Minute, Versions: bigtablettl.KeepLatest, Sidecar: i%2 == 0}
		m.Set(name, "c", at(0), nil)
	}
	m.Set("plain", "c", 0, nil)
	x := newFixture(t, cfg, bigtableemu.Families{"plain": nil})
	x.must(x.Apply(x.ctx, "r", m))
	x.clock.Advance(90 * time.Minute)
	equal(t, "visible", len(x.scan(x.Table)), 10)
	x.must(x.TouchRow(x.ctx, "r", expiry.Never()))
	x.clock.Advance(day)
	equal(t, "visible", len(x.scan(x.Table)), 10)
	x.ctx = expiry.IncludeExpired(x.ctx)
	equal(t, "stored", len(x.scan(x.Table)), 100)

	_, err := bigtablettl.Wrap(x.bare, cfg)
	wantError(t, err, expiry.ErrUnsupported, "Open")
}
