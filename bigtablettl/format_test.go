package bigtablettl_test

import (
	"encoding/hex"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
)

// TestFormatVectors holds the code to the table that other languages' programs
// are written from. A vector may be added, but never changed: stored data has it.
func TestFormatVectors(t *testing.T) {
	doc, err := os.ReadFile("../docs/bigtable-format.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(doc), "## Test vectors")
	lifetimes := map[string]expiry.Lifetime{
		"15m": expiry.After(15 * time.Minute), "1h": expiry.After(time.Hour), "3d": expiry.After(3 * day), "never": expiry.Never(),
		"2031-01-01T00:00:00Z": expiry.At(time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC)),
	}
	vectors := 0
	for line := range strings.Lines(section) {
		cols := strings.Split(strings.NewReplacer("`", "", " ", "").Replace(line), "|")
		if len(cols) != 7 || cols[1] != "0" && cols[1] != "2d" {
			continue
		}
		vectors++
		f := bigtablettl.Family{Strategy: bigtablettl.ExpiryTimestamp, Versions: bigtablettl.KeepLatest, Sidecar: true}
		if cols[1] == "2d" {
			f.Strategy, f.MaxAge = bigtablettl.Offset, 2*day
		}
		ts := at(0)
		if cols[3] == "caller" {
			ts = bigtablettl.Expires(lifetimes[cols[2]])
		} else {
			f.Policy = lifetimes[cols[2]]
		}
		x := newFixture(t, bigtablettl.Config{Families: families{"f": f}}, nil)
		stored, err := strconv.ParseInt(cols[4], 10, 64)
		x.must(err)
		sidecar, err := hex.DecodeString(cols[5])
		x.must(err)
		want := []bigtable.ReadItem{
			{Row: "ours", Column: "f:c", Timestamp: bigtable.Timestamp(stored), Value: []byte("v")},
			{Row: "ours", Column: "f:" + sidecarPrefix + "c", Timestamp: bigtable.Timestamp(stored), Value: sidecar},
		}
		x.put("ours", "f:c", ts, "v")
		equal(t, line, x.scan(x.bare), want)

		for _, item := range want {
			x.must(x.bare.Apply(x.ctx, "theirs", set(item.Column, item.Timestamp, string(item.Value))))
		}
		expires, _ := lifetimes[cols[2]].Expiry(start)
		equal(t, line, x.inspect("theirs", "f:c"), expiry.Info{Written: start, Expires: expires})
	}
	equal(t, "vectors", vectors, 7)
}

func TestDamagedSidecarReadsAsNone(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		x.must(x.bare.Apply(x.ctx, "r", set("f:c", at(0), "v")))
		x.must(x.bare.Apply(x.ctx, "r", set("f:"+sidecarPrefix+"c", at(0), "junk")))
		x.must(x.bare.Apply(x.ctx, "orphan", set("f:"+sidecarPrefix+"c", at(0), "junk")))
		equal(t, "cells", x.scan(x.Table, bigtable.LimitRows(1)), []bigtable.ReadItem{{Row: "r", Column: "f:c", Timestamp: at(0), Value: []byte("v")}})
		equal(t, "an orphan is a cell", x.applyIf("orphan", nil, deleteRow(), nil), false)
		x.must(x.Touch(x.ctx, "r", "f", "c", expiry.After(day)))
		equal(t, "info", x.inspect("r", "f:c"), expiry.Info{Written: start, Expires: start.Add(day)})
	}, "offset,latest+sidecar", "offset,all")
}

func TestSidecarServesOnlyItsOwnCell(t *testing.T) {
	inModes(t, func(t *testing.T, x *fixture) {
		written := string(sidecarValue(start.Add(-day)))
		for row, sidecar := range map[string]*bigtable.Mutation{
			"another column":  set("f:"+sidecarPrefix+"b", at(0), written),
			"another version": set("f:"+sidecarPrefix+"c", at(time.Second), written),
		} {
			x.must(x.bare.Apply(x.ctx, row, set("f:c", at(0), "v")))
			x.must(x.bare.Apply(x.ctx, row, sidecar))
			found, err := x.ReadRow(x.ctx, row)
			x.must(err)
			equal(t, row, found["f"], []bigtable.ReadItem{{Row: row, Column: "f:c", Timestamp: at(0), Value: []byte("v")}})
		}
	}, "offset,latest+sidecar", "offset,all")
}
