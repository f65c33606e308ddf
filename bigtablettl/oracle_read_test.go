package bigtablettl_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/bigtable"
	gocmp "github.com/google/go-cmp/cmp"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
)

func itemOrder(a, b bigtable.ReadItem) int {
	return cmp.Or(strings.Compare(a.Column, b.Column), cmp.Compare(b.Timestamp, a.Timestamp))
}

// sameRows compares results but for the order of copies of one cell.
func sameRows(got, want []bigtable.Row) error {
	flatten := func(rows []bigtable.Row) (flat [][]bigtable.ReadItem) {
		for _, row := range rows {
			flat = append(flat, slices.SortedFunc(slices.Values(itemsOf(row)), func(a, b bigtable.ReadItem) int {
				return cmp.Or(itemOrder(a, b), bytes.Compare(a.Value, b.Value), slices.Compare(a.Labels, b.Labels))
			}))
		}
		return flat
	}
	for _, row := range got {
		for family, items := range row {
			if len(items) == 0 || !slices.IsSortedFunc(items, itemOrder) {
				return fmt.Errorf("family %q is empty or out of order: %.200v", family, items)
			}
		}
	}
	same := func(a, b bigtable.ReadItem) bool {
		return a.Row == b.Row && itemOrder(a, b) == 0 && bytes.Equal(a.Value, b.Value) && slices.Equal(a.Labels, b.Labels)
	}
	g, w := flatten(got), flatten(want)
	if slices.EqualFunc(g, w, func(a, b []bigtable.ReadItem) bool { return slices.EqualFunc(a, b, same) }) {
		return nil
	}
	list := func(rows [][]bigtable.ReadItem) (lines []string) {
		for _, c := range slices.Concat(rows...) {
			lines = append(lines, fmt.Sprintf("%s %q %d %.8q/%d %v", c.Row, c.Column, c.Timestamp, c.Value, len(c.Value), c.Labels))
		}
		return lines
	}
	return fmt.Errorf("rows (-twin +wrapper):\n%s", gocmp.Diff(list(w), list(g)))
}

// filters returns a maker of filters over some families. They use timestamps
// where all of those families speak the same time as the twin.
func (u *user) filters(families ...string) filterMaker {
	g := filterMaker{Rand: u.Rand, families: families, times: []bigtable.Timestamp{bigtable.Time(u.clock.Now())}}
	for _, name := range families {
		if f, configured := u.cfg.Families[name]; configured && !f.Sidecar && !u.storedTime {
			return filterMaker{Rand: u.Rand, families: families}
		}
	}
	for p, versions := range u.twin.ledger {
		for _, v := range versions {
			if slices.Contains(families, p.family) {
				g.times = append(g.times, u.twin.shown(p, v))
			}
		}
	}
	slices.Sort(g.times) // the map's order must not reach the history
	return g
}

func (u *user) scope() (g filterMaker, all bool) {
	families := pick(u.Rand, "a", "a", "a", "b", "p", "a b", "a p", "a b p q", "a b p q")
	return u.filters(strings.Fields(families)...), len(families) == 7
}

func (u *user) read() error {
	g, all := u.scope()
	filter := g.filter(all)
	var opts []bigtable.ReadOption
	if filter != nil {
		opts = append(opts, bigtable.RowFilter(bigtable.BlockAllFilter()), bigtable.RowFilter(filter))
	}
	if err := pick(u.Rand, u.readRow, u.readRows)(opts); err != nil {
		return fmt.Errorf("filter %v: %w", filter, err)
	}
	return nil
}

func (u *user) readRow(opts []bigtable.ReadOption) error {
	row := u.row()
	got, err := u.ReadRow(u.speak(u.ctx), row, opts...)
	want, twinErr := u.twin.table.ReadRow(u.ctx, row, opts...)
	if (got == nil) != (want == nil) {
		err = cmp.Or(err, fmt.Errorf("row is nil: %v, want %v", got == nil, want == nil))
	}
	return cmp.Or(err, twinErr, sameRows([]bigtable.Row{got}, []bigtable.Row{want}))
}

func (u *user) readRows(opts []bigtable.ReadOption) error {
	sorted := slices.Sorted(slices.Values(u.rows))
	rows := pick[bigtable.RowSet](u.Rand, bigtable.RowList(u.rows), bigtable.RowRangeList{
		bigtable.PrefixRange(customerOf(sorted[0]) + "#" + u.name), bigtable.NewClosedRange(sorted[len(sorted)-2], sorted[len(sorted)-1]),
	})
	if u.IntN(2) == 0 {
		opts = append(opts, bigtable.LimitRows(int64(1+u.IntN(3))))
	}
	if u.IntN(3) == 0 {
		opts = append(opts, bigtable.ReverseScan())
	}
	most := pick(u.Rand, 2, 100, 100)
	var got, want []bigtable.Row
	collect := func(rows *[]bigtable.Row) func(bigtable.Row) bool {
		return func(row bigtable.Row) bool {
			*rows = append(*rows, row)
			return len(*rows) < most
		}
	}
	err := cmp.Or(u.ReadRows(u.speak(u.ctx), rows, collect(&got), opts...), u.twin.table.ReadRows(u.ctx, rows, collect(&want), opts...))
	return cmp.Or(err, sameRows(got, want))
}

// sameInfo allows for a KeepAll version having been moved aside.
func (u *user) sameInfo(p place, got expiry.Info, v version) error {
	f, configured := u.cfg.Families[p.family]
	want := expiry.Info{Expires: v.expiry()}
	if !configured || f.Sidecar {
		want.Written = time.UnixMilli(v.written)
	}
	if f.Versions == bigtablettl.KeepAll && got.Expires.Sub(want.Expires).Abs() < time.Second {
		want.Expires = got.Expires
	}
	if !got.Written.Equal(want.Written) || !got.Expires.Equal(want.Expires) {
		return fmt.Errorf("%q: got %v, want %v", p, got, want)
	}
	return nil
}

func (u *user) inspect() error {
	p := u.place(u.row())
	got, err := u.Inspect(u.ctx, p.row, p.family, p.qualifier)
	if versions := u.twin.newestFirst(p); len(versions) > 0 {
		return cmp.Or(err, u.sameInfo(p, got, versions[0]))
	}
	if !errors.Is(err, expiry.ErrNotFound) {
		return fmt.Errorf("%q: got %v and error %w, want ErrNotFound", p, got, err)
	}
	return nil
}

// inspectRows checks every cell's expiry against the ledger.
func (u *user) inspectRows() error {
	seen := map[place]int{}
	var wrong error
	err := u.InspectRows(u.ctx, bigtable.RowList(u.rows), func(row bigtablettl.Row) bool {
		for family, cells := range row {
			for _, cell := range cells {
				p := place{row.Key(), family, cell.Column[len(family)+1:]}
				if versions := u.twin.newestFirst(p); seen[p] < len(versions) {
					wrong = cmp.Or(wrong, u.sameInfo(p, cell.Info, versions[seen[p]]))
				}
				seen[p]++
			}
		}
		return true
	})
	for p, versions := range u.twin.ledger {
		if seen[p] != len(versions) {
			wrong = cmp.Or(wrong, fmt.Errorf("%q: got %d versions, want %d", p, seen[p], len(versions)))
		}
	}
	return cmp.Or(err, wrong)
}
