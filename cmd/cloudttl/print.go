package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"

	"github.com/cloudttl/cloudttl/jobs"
)

// A printer writes results. It keeps its first error for Flush to return, so a
// report that could not be saved is a failure.
type printer struct{ *bufio.Writer }

func (p *printer) linef(format string, args ...any) {
	fmt.Fprintln(p, printable(fmt.Sprintf(format, args...)))
}

func (p *printer) json(document any) error {
	encoder := json.NewEncoder(p)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// table prints rows in columns: the first left of them flush left, and the rest
// flush right.
func (p *printer) table(left int, rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell))
			if cells[i] = padding + cell; i < left {
				cells[i] = cell + padding
			}
		}
		p.linef("%s", strings.TrimRight(strings.Join(cells, "  "), " "))
	}
}

// A column is one figure of a job's counts.
type column[T any] struct {
	title  string
	value  func(T) string
	always bool   // else it is left out where the total is zero
	note   string // printed below the table where the total is not zero
}

// printCounts prints a row for each customer, their total, and the notes.
func printCounts[T any](p *printer, columns []column[T], customers []jobs.Customer[T], total T) {
	var zero T
	isZero := func(c column[T]) bool { return c.value(total) == c.value(zero) }
	columns = slices.DeleteFunc(slices.Clone(columns), func(c column[T]) bool { return !c.always && isZero(c) })

	rows := [][]string{{"CUSTOMER"}}
	for _, c := range columns {
		rows[0] = append(rows[0], c.title)
	}
	add := func(name string, counts T) {
		row := []string{name}
		for _, c := range columns {
			row = append(row, c.value(counts))
		}
		rows = append(rows, row)
	}
	for _, c := range customers {
		add(customerName(c.Name), c.Counts)
	}
	if len(customers) != 1 {
		add("(total)", total)
	}
	p.linef("")
	p.table(1, rows)
	gap := "\n"
	for _, c := range columns {
		if c.note != "" && !isZero(c) {
			p.linef("%s%s: %s", gap, c.title, c.note)
			gap = ""
		}
	}
}

func customerName(name jobs.Key) string {
	if name == "" {
		return "(none)"
	}
	return name.String()
}

// printable keeps text that a server or a file chose from driving the terminal.
// Keys are escaped before they get here, by [jobs.Key].
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func count(n int64) string { return humanize.Comma(n) }

func countOf(n int64, unit string) string {
	if n != 1 {
		unit += "s"
	}
	return count(n) + " " + unit
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// instant prints t in UTC, or ifZero.
func instant(t time.Time, ifZero string) string {
	if t.IsZero() {
		return ifZero
	}
	return t.UTC().Format(time.RFC3339Nano)
}
