package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/jobs"
)

// namesCustomer reports whether a table's stored data says whose it is.
func (a *app) namesCustomer(file *config.File, table string) bool {
	if a.database != "" {
		return file.Spanner[table].CustomerColumn != ""
	}
	return file.Bigtable[table].Customer.Separator != ""
}

// tablesOfCustomer leaves out the tables in which no customer can be found.
func (a *app) tablesOfCustomer(file *config.File, tables []string, customer string) ([]string, error) {
	if !slices.Contains(customerNames(file), customer) {
		a.notef("No policy lists customer %s, so the default lifetime applies.", jobs.Key(customer))
	}
	tables = slices.DeleteFunc(tables, func(name string) bool {
		anonymous := !a.namesCustomer(file, name)
		if anonymous {
			a.notef("Table %s is left out: its data names no customer.", name)
		}
		return anonymous
	})
	if len(tables) == 0 {
		return nil, usagef("--customer needs a table with customer or customer_column in the policy file")
	}
	return tables, nil
}

// onlyHolds returns file without the customers who are as held or as free as the
// default. That is all the same to purge, but where it leaves none, purge can judge
// data that names no customer.
func onlyHolds(file *config.File) *config.File {
	held := *file
	held.Policies = maps.Clone(file.Policies)
	for name, policy := range held.Policies {
		policy.Customers = maps.Clone(policy.Customers)
		maps.DeleteFunc(policy.Customers, func(_ string, l expiry.Lifetime) bool { return l.IsHold() == policy.Default.IsHold() })
		held.Policies[name] = policy
	}
	return &held
}

// refuseAnonymous refuses a table whose policy lists customers, but whose writers
// name them in their context alone. A job that writes would leave all of its data.
func (a *app) refuseAnonymous(file *config.File, table string) error {
	if a.namesCustomer(file, table) {
		return nil
	}
	policies := []string{file.Spanner[table].Policy}
	if a.database == "" {
		policies = nil
		for _, family := range file.Bigtable[table].Families {
			policies = append(policies, family.Policy)
		}
	}
	for _, name := range policies {
		if len(file.Policies[name].Customers) > 0 {
			return fmt.Errorf("%w: policy %q differs by customer, but the data of table %s does not say whose it is; give the table a customer or customer_column, or leave it out with --table",
				jobs.ErrRefused, name, table)
		}
	}
	return nil
}
