package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/jobs"
	"github.com/cloudttl/cloudttl/spannerttl"
)

type offlineDocument struct {
	PolicyHash string         `json:"policy_hash"`
	Lifetimes  []lifetimeLine `json:"lifetimes"`
}

// A lifetimeLine is one customer's lifetime in one place or, with no customer,
// the default there.
type lifetimeLine struct {
	Place    string   `json:"place"`
	Customer jobs.Key `json:"customer,omitempty"`
	Lifetime string   `json:"lifetime"`
	Previous string   `json:"previous,omitempty"`
}

func (a *app) checkOffline(ctx context.Context, previousPath string) error {
	file, err := loadPolicy(ctx, a.config)
	if err != nil {
		return err
	}
	if err := validate(file); err != nil {
		return usagef("%s: %w", a.config, err)
	}
	document := offlineDocument{PolicyHash: file.Hash()}
	var rejected error
	if previousPath == "" {
		document.Lifetimes = lifetimeLines(placesOf(file), nil)
	} else {
		previous, err := loadPolicy(ctx, previousPath)
		if err != nil {
			return err
		}
		document.Lifetimes = lifetimeLines(placesOf(file), placesOf(previous))
		if err := previous.CheckReload(file); err != nil {
			rejected = fmt.Errorf("%w: running programs would not reload it: %s", jobs.ErrRefused, err.Error())
		}
	}
	if a.format == "json" {
		return errors.Join(rejected, a.out.json(document))
	}
	a.out.linef("%s is valid. Its hash is sha256:%s\n", a.config, document.PolicyHash)
	printLifetimes(a.out, document.Lifetimes, previousPath != "")
	return rejected
}

// validate holds the file to what the wrappers ask of a Config.
func validate(file *config.File) (err error) {
	if len(file.Spanner) > 0 {
		_, err = spannerttl.ConfigFrom(file)
	}
	for _, name := range slices.Sorted(maps.Keys(file.Bigtable)) {
		if _, problem := bigtablettl.ConfigFrom(file, name); problem != nil {
			err = errors.Join(err, fmt.Errorf("table %q: %w", name, problem))
		}
	}
	return err
}

// placeLifetimes is the lifetimes of one family, table or unused policy.
type placeLifetimes struct {
	expiry.PerCustomer
	fallback string // where the policy gives none
}

func (p placeLifetimes) of(customer string) string {
	if l := cmp.Or(p.Customers[customer], p.Default); !l.IsZero() {
		return l.String()
	}
	return cmp.Or(p.fallback, "none")
}

func placesOf(file *config.File) map[string]placeLifetimes {
	places, unused := map[string]placeLifetimes{}, maps.Clone(file.Policies)
	add := func(place string, l config.Lifetimes, fallback string) {
		places[place] = placeLifetimes{file.Resolve(l), fallback}
		delete(unused, l.Policy)
	}
	for table, t := range file.Bigtable {
		for name, family := range t.Families {
			fallback := ""
			if family.Strategy == config.Offset {
				fallback = expiry.After(family.MaxAge).String()
			}
			add("bigtable "+table+":"+name, family.Lifetimes, fallback)
		}
	}
	for table, t := range file.Spanner {
		add("spanner "+table, t.Lifetimes, "the deletion policy's")
	}
	for name, policy := range unused {
		places["policy "+name] = placeLifetimes{PerCustomer: policy}
	}
	return places
}

// lifetimeLines lists every lifetime or, given previous, those that differ.
func lifetimeLines(places, previous map[string]placeLifetimes) []lifetimeLine {
	lines := []lifetimeLine{}
	for _, name := range slices.Sorted(maps.Keys(places)) {
		is, was := places[name], previous[name]
		customers := slices.AppendSeq(slices.AppendSeq([]string{""}, maps.Keys(is.Customers)), maps.Keys(was.Customers))
		slices.Sort(customers)
		for _, customer := range slices.Compact(customers) {
			line := lifetimeLine{Place: name, Customer: jobs.Key(customer), Lifetime: is.of(customer)}
			if previous != nil {
				line.Previous = was.of(customer)
			}
			if line.Previous != line.Lifetime {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

func printLifetimes(p *printer, lines []lifetimeLine, compared bool) {
	if len(lines) == 0 {
		p.linef("No lifetime changes.")
		return
	}
	rows := [][]string{{"PLACE", "CUSTOMER", "LIFETIME", ""}}
	if compared {
		rows[0][3] = "WAS"
	}
	for _, l := range lines {
		rows = append(rows, []string{l.Place, cmp.Or(l.Customer.String(), "(default)"), l.Lifetime, l.Previous})
	}
	p.table(len(rows[0]), rows)
}
