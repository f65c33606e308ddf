package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/cloudttl/cloudttl/jobs"
)

// logEvery is the time between plain lines of progress.
const logEvery = 10 * time.Second

// A meter shows one scan's progress: a bar on a terminal, and lines elsewhere.
type meter struct {
	to    io.Writer
	label string
	now   func() time.Time
	bar   *progressbar.ProgressBar // nil off a terminal
	width int

	// Rates count from the first report, which includes a checkpoint's earlier runs.
	first         jobs.Progress
	began, logged time.Time
}

const barSteps = 1000

// terminalWidth is 0 unless w is a terminal that can redraw a line.
func terminalWidth(w io.Writer) (width int) {
	if f, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		width, _, _ = term.GetSize(int(f.Fd()))
	}
	return width
}

func newMeter(to io.Writer, label string, width int) *meter {
	m := &meter{to: to, label: printable(label), now: time.Now, width: width}
	if m.width >= 80 {
		m.bar = progressbar.NewOptions(barSteps, progressbar.OptionSetWriter(to), progressbar.OptionSetWidth(15),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())
	}
	return m
}

func (m *meter) update(p jobs.Progress) {
	now := m.now()
	if m.began.IsZero() {
		m.first, m.began, m.logged = p, now, now
	}
	switch {
	case m.bar != nil:
		const barWidth = 27 // with a column to spare: a line that wraps cannot be redrawn
		m.bar.Describe(fmt.Sprintf("%.*s", m.width-barWidth, m.status(p, now)+", "+m.label))
		_ = m.bar.Set(min(int(p.Fraction*barSteps), barSteps-1)) // progress is not worth failing for
	case now.Sub(m.logged) >= logEvery:
		m.logged = now
		fmt.Fprintf(m.to, "%s: %d%%, %s\n", m.label, int(100*p.Fraction), m.status(p, now))
	}
}

func (m *meter) status(p jobs.Progress, now time.Time) string {
	status, elapsed := countOf(p.Rows, "row"), now.Sub(m.began)
	if elapsed <= 0 {
		return status
	}
	status += fmt.Sprintf(", %s/s", count(int64(float64(p.Rows-m.first.Rows)/elapsed.Seconds())))
	if gained := p.Fraction - m.first.Fraction; gained > 0 {
		left := time.Duration(float64(elapsed) * (1 - p.Fraction) / gained)
		status += fmt.Sprintf(", %s left", left.Round(time.Second))
	}
	return status
}

// clear takes the bar off the screen, ahead of the results.
func (m *meter) clear() {
	if m.bar != nil {
		_ = m.bar.Clear() // as in update
	}
}
