package main

import (
	"fmt"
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

// refuseAnonymous returns a guard against a table whose writers name the customer
// in their context alone. A job would take all its data for the default's, which
// is wrong where some customer's lifetime is one that matters to the job.
func refuseAnonymous(matters func(expiry.Lifetime) bool) func(*app, *config.File, string) error {
	return func(a *app, file *config.File, table string) error {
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
			for _, l := range file.Policies[name].Customers {
				if matters(l) {
					return fmt.Errorf("%w: policy %q differs by customer, but the data of table %s does not say whose it is; give the table a customer or customer_column, or leave it out with --table",
						jobs.ErrRefused, name, table)
				}
			}
		}
		return nil
	}
}
