package main

import (
	"strings"
	"testing"
	"time"

	"github.com/cloudttl/cloudttl/jobs"
)

// These follow docs/runbooks.md step by step.

func TestCutRetention(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, w *world) {
		w.start("acme: 400d, globex: 400d")
		w.write(day, "acme#new")
		w.write(100*day, "acme#old", "acme#older", "globex#old")
		all := []string{"acme#new", "acme#old", "acme#older", "globex#old"}
		w.setPolicy("acme: 7d, globex: 7d")

		if got := resultOf[jobs.Retimed](w, exitDone, "retime", "--customer", "acme", "--execute").Total; got != (jobs.Retimed{NeedsShorten: 3}) {
			t.Errorf("without --shorten: %+v", got)
		}
		wantText(t, w.run(exitDone, "retime", "--customer", "acme", "--shorten"), "acme 0 0 1 2", "2 live", "would vanish at once", "Dry run")
		wantRows(t, "live after the plan", w.liveIn(0), all...)

		w.run(exitDone, "retime", "--customer", "acme", "--shorten", "--execute")
		wantRows(t, "live", w.liveIn(5*day), "acme#new", "globex#old")
		wantRows(t, "live 7 days after the write", w.liveIn(6*day), "globex#old")
		wantText(t, w.run(exitDone, "purge", "--customer", "acme"), "Would delete 2 expired")
		wantRows(t, "stored", w.stored(), all...)

		w.run(exitDone, "purge", "--customer", "acme", "--execute")
		wantRows(t, "stored after the purge", w.stored(), "acme#new", "globex#old")
		report := resultOf[jobs.Tally](w, exitDone, "report")
		if acme := report.Of("acme"); acme.Live != 1 || acme.Expired+acme.OverPolicy != 0 || report.Of("globex").OverPolicy != 1 {
			t.Errorf("report: %+v", report)
		}
	})
}

func TestLegalHold(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, w *world) {
		w.start("")
		w.write(day, "acme#live", "umbrella#live")
		w.write(31*day, "acme#expired", "umbrella#expired")
		w.setPolicy("umbrella: hold")

		wantText(t, w.run(exitDone, "report", "--customer", "umbrella"), "THE HOLD IS NOT APPLIED")
		w.run(exitDone, "purge", "--execute")
		wantRows(t, "stored", w.stored(), "acme#live", "umbrella#expired", "umbrella#live")
		wantText(t, w.run(exitDone, "retime", "--customer", "umbrella", "--execute"), "--revive saves it")
		wantRows(t, "live without --revive", w.liveIn(0), "acme#live", "umbrella#live")

		w.run(exitDone, "retime", "--customer", "umbrella", "--revive", "--execute")
		if got := resultOf[jobs.Tally](w, exitDone, "report").Of("umbrella"); got.Held != 2 || got.HeldExpiring != 0 {
			t.Errorf("report: %+v", got)
		}
		w.collect(time.Now().Add(3650 * day))
		wantRows(t, "live in ten years", w.liveIn(3650*day), "umbrella#expired", "umbrella#live")

		w.setPolicy("")
		w.run(exitDone, "retime", "--customer", "umbrella", "--shorten", "--execute")
		wantRows(t, "live once released", w.liveIn(28*day), "umbrella#live")
		wantRows(t, "live 30 days after the write", w.liveIn(29*day))
	})
}

func TestAudit(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, w *world) {
		w.start("acme: 2d, initech: never")
		w.write(time.Hour, "acme#live", "initech#live", "\x1b[2Jodd#live")
		w.write(3*day, "acme#expired")

		wantText(t, w.run(exitDone, "check"), "ok clicks matches")
		text := w.run(exitDone, "report")
		wantText(t, text, "sha256:"+w.file.Hash(), "all customers", "finished, 4 rows", "acme 1 1 0 0 0", "(total) 3 1", `\x1b[2Jodd 1 0`,
			"within 7d ############## 1", "never ############## 1", jobs.NotErased)
		if strings.Contains(text, "\x1b") {
			t.Error("the report has a raw escape")
		}
		report := resultOf[jobs.Tally](w, exitDone, "report", "--customer", "acme")
		if age := time.Since(report.Total.OldestWrite); !report.Finished || report.PolicyHash != w.file.Hash() || len(report.Customers) != 1 || age.Round(time.Hour) != 3*day {
			t.Errorf("report: %+v", report)
		}

		inspect := append([]string{"inspect"}, w.key("acme#expired")...)
		text = w.run(exitDone, inspect...)
		wantText(t, text, "customer acme", "state hidden:", "(1 day ago)", "policy now 2d")
		if strings.Contains(text, "old") {
			t.Errorf("a value shows without --values:\n%s", text)
		}
		wantText(t, w.run(exitDone, append(inspect, "--values")...), "old")
		wantText(t, w.run(exitDone, append([]string{"inspect"}, w.key(`\x1b[2Jodd#live`)...)...), "state live")

		w.run(exitDone, "purge", "--execute")
		w.run(exitFailure, inspect...)
	})
}

func TestAdopt(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, w *world) {
		w.putBare(time.Now().Add(-10*day), "acme#1", "globex#1", "other#1", "umbrella#1")
		w.setPolicy("acme: 7d, globex: 90d, umbrella: hold")

		wantText(t, w.run(exitDrift, "check"), "drift", "fix:")
		wantText(t, w.run(exitDone, "apply"), "dry run")
		w.run(exitDrift, "report")
		w.run(exitDone, "apply", "--execute")
		w.run(exitDone, "check")
		if got := resultOf[jobs.Tally](w, exitDone, "report").Total; got.Unstamped != 4 || got.Live != 4 {
			t.Errorf("before the backfill: %+v", got)
		}

		backfill := append([]string{"retime", "--shorten", "--execute"}, w.backfillFlags()...)
		var total jobs.Retimed
		for _, shard := range []string{"0/3", "1/3", "2/3"} {
			total = total.Plus(resultOf[jobs.Retimed](w, exitDone, append(backfill, "--shard", shard)...).Total)
		}
		if total.Changed()+total.Unchanged != 4 || total.Vanished != 1 {
			t.Errorf("the shards together: %+v", total)
		}
		wantRows(t, "live", w.liveIn(19*day), "globex#1", "other#1", "umbrella#1")
		wantRows(t, "live after the default", w.liveIn(20*day), "globex#1", "umbrella#1")
		wantRows(t, "live after 90 days", w.liveIn(80*day), "umbrella#1")
		if got := resultOf[jobs.Retimed](w, exitDone, backfill...).Total; got.Changed() != 0 {
			t.Errorf("a second run: %+v", got)
		}
	})
}

func TestRollBack(t *testing.T) {
	w := newWorld(t, startBigtable)
	w.start("acme: 2d, globex: 90d, umbrella: hold")
	w.write(3*day, "acme#expired", "globex#new", "umbrella#held")
	w.write(31*day, "globex#old")

	w.run(exitDone, "purge", "--execute")
	wantText(t, w.run(exitDone, "retime", "--unshift", "--shorten"), "1 live cell", "would vanish", "a rollback would end the hold")
	w.run(exitDone, "retime", "--unshift", "--shorten", "--execute")
	w.collect(time.Now().Add(26 * day))
	wantRows(t, "stored within the family's max age", w.stored(), "globex#new", "umbrella#held")
	w.collect(time.Now().Add(28 * day))
	wantRows(t, "stored past it", w.stored(), "umbrella#held")
}

func TestRuleLostInARestore(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, w *world) {
		w.start("umbrella: hold")
		w.write(day, "acme#live", "umbrella#held")
		w.write(31*day, "acme#expired")
		w.dropRule()

		wantText(t, w.run(exitDrift, "check", "--format", "json"), `"severity": "drift"`)
		w.run(exitDrift, "purge", "--execute")
		wantText(t, w.run(exitDone, "apply", "--execute"), "It exposes 1 expired", "and 0 live", "made 1 change")
		w.run(exitDone, "check")
		w.collect(time.Now())
		wantRows(t, "stored", w.stored(), "acme#live", "umbrella#held")
	})
}
