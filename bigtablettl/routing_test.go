package bigtablettl_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
	"github.com/cloudttl/cloudttl/expiry"
)

func TestPlainWritesUnderMultiClusterRouting(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.Table = x.open(bigtableemu.MultiClusterProfile)
		x.put("r", "f:c", at(0), "first")
		x.clock.Advance(time.Second)
		errs, err := x.ApplyBulk(x.ctx, []string{"r"}, []*bigtable.Mutation{set("f:c", after(time.Hour-time.Second), "same expiry")})
		x.must(errors.Join(append(errs, err)...))
		if x.f.Versions != bigtablettl.KeepAll {
			x.wantVisible("same expiry")
			return
		}
		x.wantVisible("same expiry", "first")
		m := bigtable.NewMutation()
		m.DeleteTimestampRange("f", "c", at(0), at(time.Millisecond))
		x.must(x.Apply(x.ctx, "r", m))
		x.wantVisible("same expiry")

		// An entry that needs a guard fails alone.
		errs, err = x.ApplyBulk(x.ctx, []string{"r", "r"}, []*bigtable.Mutation{
			set("f:d", bigtablettl.Expires(expiry.At(start.Add(day))), "absolute"), set("f:e", at(0), "relative"),
		})
		x.must(errors.Join(err, errs[1]))
		wantError(t, errs[0], expiry.ErrUnsupported, "single-cluster")
		x.wantStored("same expiry", "relative")
	})
}

func TestConditionalWorkNeedsSingleClusterRouting(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		large := strings.Repeat("x", 30_000)
		x.put("r", "f:c", at(0), large)
		all := func() []error {
			_, err := x.ApplyReadModifyWrite(x.ctx, "r", increment("f:n", 1))
			return []error{
				err,
				x.Touch(x.ctx, "r", "f", "c", expiry.After(day)),
				x.TouchRow(x.ctx, "r", expiry.After(2*day)),
				x.Apply(x.ctx, "r", set("f:c", bigtablettl.Expires(expiry.Keep()), "kept")),
				x.Apply(x.ctx, "r", bigtable.NewCondMutation(nil, set("f:d", at(0), "if"), nil)),
			}
		}
		x.Table = x.open(bigtableemu.MultiClusterProfile)
		for _, err := range all() {
			wantError(t, err, expiry.ErrUnsupported, "multi-cluster routing", "Config.SingleCluster")
		}
		x.wantStored(large)

		x.cfg.SingleCluster = x.bare
		x.Table = x.open(bigtableemu.MultiClusterProfile)
		x.must(errors.Join(all()...))
		x.wantVisible("kept", "if", counter(1))
		x.wantExpiry("r", "f:c", 2*day)
	})
}

// These are the costs that docs/bigtable-operations.md promises.
func TestCallsPerOperation(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.put("r", "f:n", at(0), counter(1))
		history, reads := x.f.Sidecar && x.f.Versions != bigtablettl.KeepLatest, x.f.Versions == bigtablettl.KeepAll
		either := func(b bool, yes, no int) int { return map[bool]int{true: yes, false: no}[b] }
		for _, op := range []struct {
			name string
			want int
			run  func()
		}{
			{"write", either(reads, 2, 1), func() { x.put("s", "f:c", at(0), "v") }},
			{"bulk", either(reads, 2, 1), func() {
				_, err := x.ApplyBulk(x.ctx, []string{"a", "b"}, []*bigtable.Mutation{set("f:c", at(0), ""), set("f:c", at(0), "")})
				x.must(err)
			}},
			{"put if absent", either(reads, 2, 1), func() { x.applyIf("t", nil, nil, set("f:c", at(0), "v")) }},
			{"read", 1, func() { x.scan(x.Table, bigtable.LimitRows(2)) }},
			{"inspect", 1, func() { x.inspect("r", "f:n") }},
			{"first increment", 2, func() { x.increment("u", "f:n") }},
			{"increment", either(history, 4, 2), func() { x.increment("r", "f:n") }},
			{"keep", either(history, 4, 2), func() { x.put("r", "f:n", bigtablettl.Expires(expiry.Keep()), counter(0)) }},
			{"extend", 2, func() { x.must(x.Touch(x.ctx, "r", "f", "n", expiry.After(day))) }},
			{"shorten", either(x.f.Versions == bigtablettl.KeepLatest, 2, 4), func() { x.must(x.Touch(x.ctx, "r", "f", "n", expiry.After(time.Minute))) }},
			{"decline", 1, func() { x.must(x.Touch(x.ctx, "r", "f", "n", expiry.After(day), expiry.ShortenOnly())) }},
		} {
			calls := x.server.Record()
			op.run()
			calls.Stop()
			equal(t, op.name, calls.Count(), op.want)
		}
	})
}
