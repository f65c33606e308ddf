package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
)

// A File is a parsed policy file. Do not change one that is in use.
type File struct {
	Policies map[string]expiry.PerCustomer
	Bigtable map[string]BigtableTable
	Spanner  map[string]SpannerTable

	name string
	text []byte // in UTF-8, for CheckReload
}

// A BigtableTable is an entry under "bigtable".
type BigtableTable struct {
	Customer KeySegment // zero where the row key names no customer
	Families map[string]Family
}

// A KeySegment is the part of a row key that names the customer.
type KeySegment struct {
	Separator string
	Segment   int // counted from 0
}

// Of returns the segment of rowKey, or "" if the key has too few.
func (k KeySegment) Of(rowKey string) string {
	for range k.Segment {
		var found bool
		if _, rowKey, found = strings.Cut(rowKey, k.Separator); !found {
			return ""
		}
	}
	segment, _, _ := strings.Cut(rowKey, k.Separator)
	return segment
}

// A Strategy is how a Bigtable family stores expiries.
type Strategy string

// The strategies.
const (
	ExpiryTimestamp Strategy = "expiry_timestamp"
	Offset          Strategy = "offset"
)

// Versions is which versions a Bigtable column holds.
type Versions string

// The choices of versions.
const (
	KeepLatest    Versions = "latest"
	KeepAll       Versions = "all"
	KeepPerExpiry Versions = "per_expiry"
)

// An Aggregate is how a Bigtable aggregate family combines its values.
type Aggregate string

// The kinds of aggregate family.
const (
	Sum         Aggregate = "sum"
	Min         Aggregate = "min"
	Max         Aggregate = "max"
	UniqueCount Aggregate = "unique_count"
)

// A Family is an entry under a Bigtable table's "families".
type Family struct {
	Lifetimes
	Strategy  Strategy
	MaxAge    time.Duration // Offset only
	Versions  Versions
	Sidecar   bool
	Aggregate Aggregate // empty for a plain family
}

// A SpannerTable is an entry under "spanner".
type SpannerTable struct {
	Lifetimes
	Column             string
	CustomerColumn     string
	Sidecar            string
	AllowMissingPolicy bool
	NoReclaim          bool
}

// Lifetimes is where a family or table takes its lifetimes from. At most one
// field is set.
type Lifetimes struct {
	Policy string          // a key of File.Policies
	TTL    expiry.Lifetime // one lifetime for everybody
}

// Resolve returns the lifetimes that l stands for in f.
func (f *File) Resolve(l Lifetimes) expiry.PerCustomer {
	if l.Policy != "" {
		return f.Policies[l.Policy]
	}
	return expiry.PerCustomer{Default: l.TTL}
}

// Hash identifies what f means: comments, order and spelling do not change it.
// It is a SHA-256 in hexadecimal.
func (f *File) Hash() string {
	h := sha256.New()
	var line []byte
	for _, name := range slices.Sorted(maps.Keys(f.Policies)) {
		p := f.Policies[name]
		line = fmt.Appendf(line[:0], "policy %q %s\n", name, p.Default)
		h.Write(line)
		for _, customer := range slices.Sorted(maps.Keys(p.Customers)) {
			line = fmt.Appendf(line[:0], "%q %s\n", customer, p.Customers[customer])
			h.Write(line)
		}
	}
	settings := f.settings()
	for _, place := range slices.Sorted(maps.Keys(settings)) {
		s := settings[place]
		line = fmt.Appendf(line[:0], "%s %s %q %s\n", place, s.layout, s.lifetimes.Policy, s.lifetimes.TTL)
		h.Write(line)
	}
	return hex.EncodeToString(h.Sum(nil))
}

// A setting is one table or family: what a reload may change, and what not.
type setting struct {
	lifetimes Lifetimes
	layout    string
}

// settings lists each table and family under a name fit for messages.
func (f *File) settings() map[string]setting {
	all := map[string]setting{}
	for name, t := range f.Bigtable {
		table := "Bigtable table " + strconv.Quote(name)
		all[table] = setting{layout: fmt.Sprintf("{separator: %q, segment: %d}", t.Customer.Separator, t.Customer.Segment)}
		for name, fam := range t.Families {
			all[fmt.Sprintf("family %q of %s", name, table)] = setting{fam.Lifetimes,
				fmt.Sprintf("{strategy: %s, max_age: %s, versions: %s, sidecar: %t, aggregate: %q}",
					fam.Strategy, expiry.After(fam.MaxAge), fam.Versions, fam.Sidecar, fam.Aggregate)}
		}
	}
	for name, t := range f.Spanner {
		all["Spanner table "+strconv.Quote(name)] = setting{t.Lifetimes,
			fmt.Sprintf("{column: %q, customer_column: %q, sidecar: %q, allow_missing_policy: %t, no_reclaim: %t}",
				t.Column, t.CustomerColumn, t.Sidecar, t.AllowMissingPolicy, t.NoReclaim)}
	}
	return all
}
