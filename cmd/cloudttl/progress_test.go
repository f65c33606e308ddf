package main

import (
	"strings"
	"testing"
	"time"

	"github.com/rivo/uniseg"

	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/jobs"
)

// showProgress gives a meter 15 seconds of a job that resumed halfway.
func showProgress(label string, width int) string {
	var out strings.Builder
	m, clock := newMeter(&out, label, width), emulatortest.NewClock(time.Now())
	m.now = clock.Now
	for i := range int64(4) {
		m.update(jobs.Progress{Rows: 50_000 + 5000*i, Fraction: 0.5 + float64(i)/16})
		clock.Advance(logEvery / 2)
	}
	m.clear()
	return out.String()
}

func TestProgressLines(t *testing.T) {
	if got, want := showProgress("retime clicks", 0), "retime clicks: 62%, 60,000 rows, 1,000/s, 30s left\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestProgressBar(t *testing.T) {
	const width = 80
	got := showProgress("retime "+strings.Repeat("clicks", 20), width)
	wantText(t, got, "62% |█████████ |", "60,000 rows, 1,000/s, 30s left, retime cl")
	frames := strings.Split(strings.TrimSuffix(got, "\r"), "\r")
	for _, frame := range frames {
		if strings.Contains(frame, "\n") || uniseg.StringWidth(frame) >= width {
			t.Errorf("this cannot be redrawn in place: %q", frame)
		}
	}
	if last := frames[len(frames)-1]; strings.TrimSpace(last) != "" {
		t.Errorf("the bar is left on the screen: %q", last)
	}
}
