package spannerschema

import (
	"strings"
	"testing"

	"github.com/cloudttl/cloudttl/expiry"
)

// policies maps an expression to its days, or to -1 if it is refused.
var policies = map[string]expiry.Shift{
	"OLDER_THAN(e, INTERVAL 0 DAY)":                            0,
	"older_than( `e` , interval 30 day )":                      30,
	"OLDER_THAN(e, INTERVAL 106751 DAY)":                       106751,
	"INTERVAL '0 DAYS' ON e":                                   0,
	"INTERVAL '1 MONTHS 24 HOURS' ON e":                        31,
	`INTERVAL '13 MONTHS 1 WEEKS 3 DAYS' ON "e"`:               400,
	"TTL INTERVAL '1 year 1 mon 1439 minutes 60 seconds' ON e": 391,
	"OLDER_THAN(e, INTERVAL 106752 DAY)":                       -1,
	"OLDER_THAN(e, INTERVAL 99999999999999999999 DAY)":         -1,
	"OLDER_THAN(e, INTERVAL -1 DAY)":                           -1,
	"INTERVAL '34359738367 YEARS' ON e":                        -1,
	"INTERVAL '25 HOURS' ON e":                                 -1,
	"INTERVAL '2 DAYS -24 HOURS' ON e":                         -1,
	"INTERVAL '1.5 DAYS' ON e":                                 -1,
	"INTERVAL '1 FORTNIGHT' ON e":                              -1,
	"INTERVAL ' ' ON e":                                        -1,
	"":                                                         -1,
}

func TestParsePolicy(t *testing.T) {
	for expression, days := range policies {
		column, shift, err := ParsePolicy(expression)
		if days < 0 && err == nil || days >= 0 && (err != nil || column != "e" || shift != days*Day) {
			t.Errorf("ParsePolicy(%q) = %q, %d days, %v; want %d days", expression, column, shift/Day, err, days)
		}
	}
}

// FuzzParsePolicy holds what parses to whole days that survive a trip through DDL.
func FuzzParsePolicy(f *testing.F) {
	for expression := range policies {
		f.Add(expression)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		column, shift, err := ParsePolicy(expression)
		if err != nil {
			return
		}
		if shift < 0 || shift%Day != 0 || column == "" {
			t.Fatalf("got %q, %d", column, shift)
		}
		for _, again := range []string{
			strings.TrimSuffix(strings.TrimPrefix(GoogleSQL.AddPolicy("t", column, shift), "ALTER TABLE `t` ADD ROW DELETION POLICY ("), ")"),
			strings.TrimPrefix(PostgreSQL.AddPolicy("t", column, shift), `ALTER TABLE "t" ADD `),
		} {
			if c, s, err := ParsePolicy(again); c != column || s != shift || err != nil {
				t.Errorf("ParsePolicy(%q) = %q, %d, %v; want %q, %d", again, c, s, err, column, shift)
			}
		}
	})
}
