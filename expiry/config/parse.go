package config

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cloudttl/cloudttl/expiry"
)

// MaxSize is the largest policy file, in bytes: room for over 600,000 customers
// whose IDs are UUIDs.
const MaxSize = 32 << 20

// Load reads the policy file at path, once. [Watch] follows its changes.
func Load(path string) (*File, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// readFile stops one byte past the limit, which is enough for Parse to refuse.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}

// Parse reads a policy file's content. name is for messages. The error is an
// [*Error].
func Parse(name string, data []byte) (*File, error) {
	if len(data) > MaxSize {
		return nil, &Error{File: name, Msg: fmt.Sprintf("the file is over the limit of %d MiB; keep so many customers in a database, behind an expiry.Cache", MaxSize>>20)}
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, &Error{File: name, Msg: err.Error()}
	}
	text = plainSpaces(text)
	root, err := parseYAML(name, text)
	if err != nil {
		return nil, err
	}
	p := parser{reader: reader{file: name}, spellings: map[string]expiry.Lifetime{}, matchable: map[[2]string]bool{}, out: &File{
		Policies: map[string]expiry.PerCustomer{},
		Bigtable: map[string]BigtableTable{},
		Spanner:  map[string]SpannerTable{},
		name:     name,
		text:     text,
	}}
	p.top(root)
	if p.err != nil {
		return nil, p.err
	}
	return p.out, nil
}

// A parser knows the format's keys and how they go together.
type parser struct {
	reader
	out       *File
	spellings map[string]expiry.Lifetime // many customers share a few
	matchable map[[2]string]bool         // the policies and separators that are checked
}

func (p *parser) top(root *yaml.Node) {
	top := p.fields(entry{"the file", root, root}, "require_end_marker", "policies", "bigtable", "spanner")
	if marker := top["require_end_marker"]; p.flag(marker) {
		if marker.key != root.Content[0] {
			p.failf(marker.key, "require_end_marker must be the first key, so that no cut can remove it")
		} else if !isClosed(root, p.out.text) {
			p.failf(marker.key, `the file does not end with a line of "...", so it is cut short or still being written`)
		}
	}
	if e := top["policies"]; e.given() {
		p.each(e, "policy", p.policy)
	}
	if e := top["bigtable"]; e.given() {
		p.each(e, "table", p.bigtableTable)
	}
	if e := top["spanner"]; e.given() {
		seen := map[string]bool{}
		p.each(e, "table", func(table entry) {
			if seen[strings.ToLower(table.name)] {
				p.failf(table.key, "table %q is given twice: Spanner's names ignore case", table.name)
			}
			seen[strings.ToLower(table.name)] = true
			p.spannerTable(table)
		})
	}
	if len(p.out.Policies)+len(p.out.Bigtable)+len(p.out.Spanner) == 0 {
		p.failf(root, "the file has no policy and no table")
	}
}

func (p *parser) policy(e entry) {
	name := e.name
	e.name = fmt.Sprintf("policy %q", name)
	fields := p.fields(e, "default", "customers")
	policy := expiry.PerCustomer{Default: p.lifetime(fields["default"])}
	if customers := fields["customers"]; customers.given() {
		policy.Customers = make(map[string]expiry.Lifetime, len(customers.value.Content)/2)
		p.each(customers, "customer", func(c entry) {
			if c.name == "default" && !isQuoted(c.key) {
				p.failf(c.key, `default is indented as a customer; move it beside "customers", or quote it if it is one`)
			}
			policy.Customers[c.name] = p.lifetime(c)
		})
	}
	if policy.Default.IsZero() && len(policy.Customers) == 0 {
		p.failf(e.key, "%s needs a default, customers or both", e.name)
	}
	p.out.Policies[name] = policy
}

func (p *parser) lifetime(e entry) expiry.Lifetime {
	text := p.text(e)
	l, ok := p.spellings[text]
	if ok || text == "" {
		return l
	}
	l, err := ParseLifetime(text)
	if err != nil {
		p.failf(e.key, "%v", err)
	}
	p.spellings[text] = l
	return l
}

func (p *parser) lifetimes(fields map[string]entry) Lifetimes {
	l := Lifetimes{Policy: p.text(fields["policy"]), TTL: p.lifetime(fields["ttl"])}
	if l.Policy == "" {
		return l
	}
	if _, ok := p.out.Policies[l.Policy]; !ok {
		p.failf(fields["policy"].key, "policy %q is not defined under policies", l.Policy)
	}
	if !l.TTL.IsZero() {
		p.failf(fields["ttl"].key, "give policy or ttl, not both")
	}
	return l
}

func (p *parser) bigtableTable(e entry) {
	name := e.name
	e.name = fmt.Sprintf("table %q", name)
	fields := p.fields(e, "customer", "families")
	table := BigtableTable{Families: map[string]Family{}}
	if customer := fields["customer"]; customer.given() {
		table.Customer = p.keySegment(customer)
	}
	if families := fields["families"]; families.given() {
		p.each(families, "family", func(f entry) {
			table.Families[f.name] = p.family(f)
			p.checkMatchable(f, table.Families[f.name].Policy, table.Customer.Separator)
		})
	}
	if len(table.Families) == 0 {
		p.failf(e.key, "%s needs families", e.name)
	}
	p.out.Bigtable[name] = table
}

// checkMatchable refuses a customer whom no row key could name, and who would
// silently get another's lifetime.
func (p *parser) checkMatchable(family entry, policy, separator string) {
	if separator == "" || p.matchable[[2]string{policy, separator}] {
		return
	}
	p.matchable[[2]string{policy, separator}] = true
	var unmatchable []string
	for customer := range p.out.Policies[policy].Customers {
		if strings.Contains(customer, separator) {
			unmatchable = append(unmatchable, customer)
		}
	}
	if len(unmatchable) > 0 {
		p.failf(family.key, "customer %q of policy %q contains this table's separator %q, so no row key can name it; list the ID as the keys spell it",
			slices.Min(unmatchable), policy, separator)
	}
}

func (p *parser) keySegment(e entry) KeySegment {
	fields := p.fields(e, "separator", "segment")
	k := KeySegment{Separator: p.exact(fields["separator"])}
	if k.Separator == "" {
		p.failf(e.key, `customer needs a separator, as in {separator: "#", segment: 0}`)
	}
	if segment := fields["segment"]; segment.given() {
		var err error
		if k.Segment, err = strconv.Atoi(p.text(segment)); err != nil || k.Segment < 0 {
			p.failf(segment.key, "segment must be a whole number, counted from 0")
		}
	}
	return k
}

func (p *parser) family(e entry) Family {
	e.name = fmt.Sprintf("family %q", e.name)
	fields := p.fields(e, "strategy", "max_age", "versions", "sidecar", "aggregate", "policy", "ttl")
	f := Family{
		Strategy:  choice(&p.reader, e, fields["strategy"], "strategy", ExpiryTimestamp, Offset),
		Versions:  choice(&p.reader, e, fields["versions"], "versions", KeepLatest, KeepAll, KeepPerExpiry),
		Sidecar:   p.flag(fields["sidecar"]),
		Lifetimes: p.lifetimes(fields),
	}
	if aggregate := fields["aggregate"]; aggregate.given() {
		f.Aggregate = choice(&p.reader, e, aggregate, "aggregate", Sum, Min, Max, UniqueCount)
		if f.Versions != KeepPerExpiry || f.Sidecar {
			p.failf(aggregate.key, "an aggregate family needs versions: per_expiry, and no sidecar")
		}
	}
	maxAge := fields["max_age"]
	f.MaxAge, _ = p.lifetime(maxAge).Duration()
	switch {
	case f.Strategy == Offset && f.MaxAge == 0:
		p.failf(e.key, "%s needs max_age, the duration in its GC rule, since its strategy is offset", e.name)
	case f.Strategy != Offset && maxAge.given():
		p.failf(maxAge.key, "max_age belongs to the offset strategy; for a lifetime, write ttl")
	}
	return f
}

func (p *parser) spannerTable(e entry) {
	name := e.name
	e.name = fmt.Sprintf("table %q", name)
	fields := p.fields(e, "column", "customer_column", "sidecar", "policy", "ttl", "allow_missing_policy", "no_reclaim")
	t := SpannerTable{
		Column:             p.text(fields["column"]),
		CustomerColumn:     p.text(fields["customer_column"]),
		Sidecar:            p.text(fields["sidecar"]),
		AllowMissingPolicy: p.flag(fields["allow_missing_policy"]),
		NoReclaim:          p.flag(fields["no_reclaim"]),
		Lifetimes:          p.lifetimes(fields),
	}
	if t.Column == "" {
		p.failf(e.key, "%s needs column, the TIMESTAMP column of its deletion policy", e.name)
	}
	if sidecar := fields["sidecar"]; sidecar.given() && sidecar.value.Tag == "!!bool" {
		p.failf(sidecar.key, "a Spanner table's sidecar is the name of a TIMESTAMP column")
	}
	p.out.Spanner[name] = t
}
