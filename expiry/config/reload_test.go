package config_test

import (
	"strings"
	"testing"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
)

const (
	policiesBlock = `policies:
  clicks:
    customers:
      acme: 1h30m
      globex: 3d12h
      umbrella: hold
      zeta: 1w2d
    default: 2d12h
`
	tablesBlock = `bigtable:
  clicks:
    families:
      event:
        strategy: offset
        versions: latest
        policy: clicks
        max_age: 2d12h
      token:
        strategy: offset
        max_age: 1h
        versions: latest
        ttl: 2h15m
`
)

func TestCheckReload(t *testing.T) {
	const dropped = "      globex: 3d12h\n"
	policiesLast := tablesBlock + policiesBlock
	for name, c := range map[string]struct{ was, is, want string }{
		"lifetimes":                           {sample, edit("3d", "1d", "15m", "never", "acme", "acme2"), ""},
		"ttl becomes a policy":                {sample, edit("ttl: 15m", "policy: clicks"), ""},
		"new policy":                          {sample, edit("policies:", "policies:\n  other: {default: 1d}"), ""},
		"strategy":                            {sample, edit("strategy: offset, max_age: 2d", "strategy: expiry_timestamp"), "strategy: offset"},
		"shift":                               {sample, edit("max_age: 2d", "max_age: 3d"), "max_age: 3d"},
		"sidecar":                             {sample, edit("sidecar: true", "sidecar: false"), "restart"},
		"customer source":                     {sample, edit("segment: 0", "segment: 1"), "restart"},
		"column":                              {sample, edit("ExpiresAt", "Other"), "restart"},
		"family gone":                         {sample, edit("      token:", "#"), `family "token" of Bigtable table "clicks" is gone`},
		"new table":                           {sample, sample + "  Other: {column: E}\n", `"Other" is new`},
		"policy gone":                         {edit("policies:", "policies:\n  other: {default: 1d}"), sample, `policy "other" is gone`},
		"drop before the tables":              {policiesBlock + tablesBlock, strings.Replace(policiesBlock, dropped, "", 1) + tablesBlock, ""},
		"drop in a closed block":              {policiesLast, strings.Replace(policiesLast, dropped, "", 1), ""},
		"drop at the end":                     {policiesLast, strings.Replace(policiesLast, "    default: 2d12h\n", "", 1), `"default" is gone`},
		"drop with an end marker":             {policiesLast, strings.Replace(policiesLast, "    default: 2d12h\n", "...\n", 1), ""},
		"drop in JSON":                        {policiesBlock, `{"policies": {"clicks": {"default": "1d"}}}`, ""},
		"end marker gone":                     {sample + "...\n", sample, "put the line back"},
		"shorter default, tables last":        {sample, edit("default: 2d", "default: 1d"), ""},
		"shorter default after the customers": {policiesLast, strings.Replace(policiesLast, "default: 2d12h", "default: 1d", 1), ""},
		"shorter default in braces":           {"policies:\n  p: {default: 2d}\n", "policies:\n  p: {default: 1d}\n", ""},
		"shorter default, open":               {"policies:\n  p:\n    default: 2d\n", "policies:\n  p:\n    default: 1d\n", "may be shorter"},
		"longer default, open":                {"policies:\n  p:\n    default: 2d\n", "policies:\n  p:\n    default: 3d\n", ""},
		"no line end, a longer name":          {sample + "  T:\n    column: E\n    policy: clicks\n", edit("policies:", "policies:\n  clicks2: {default: 9d}") + "  T:\n    column: E\n    policy: clicks", "end the line"},
		"no line end, a customer dropped":     {policiesLast, strings.TrimSpace(strings.Replace(policiesLast, dropped, "", 1)), "moves customers"},
		"no line end, same value":             {policiesLast, strings.TrimSpace(strings.Replace(policiesLast, "1h30m", "2h", 1)), ""},
		"no line end, edited value":           {policiesLast, strings.TrimSuffix(policiesLast, "12h\n"), "end the line"},
	} {
		t.Run(name, func(t *testing.T) {
			err := parse(t, c.was).CheckReload(parse(t, c.is))
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v; want %q", err, c.want)
			}
		})
	}
}

// Whichever byte a write stops at, what is adopted gives each known customer
// the lifetime of the finished file.
func TestNoPrefixOfAFileChangesALifetime(t *testing.T) {
	customersLast := strings.Replace(strings.TrimSuffix(policiesBlock, "    default: 2d12h\n"), "    customers:", "    default: 2d12h\n    customers:", 1)
	longer := strings.NewReplacer("1w2d", "2w3d", "2h15m", "3h45m", "default: 2d12h", "default: 4d6h").Replace
	reordered := strings.NewReplacer("acme: 1h30m", "zeta: 1w2d", "zeta: 1w2d", "acme: 1h30m").Replace
	copied := strings.Replace(strings.TrimPrefix(customersLast, "policies:\n"), "clicks", "copy", 1)
	for name, c := range map[string]struct{ was, is string }{
		"tables last":      {policiesBlock + tablesBlock, longer(policiesBlock + tablesBlock)},
		"default last":     {tablesBlock + policiesBlock, longer(tablesBlock + policiesBlock)},
		"customers last":   {tablesBlock + customersLast, longer(tablesBlock + customersLast)},
		"reordered":        {tablesBlock + customersLast, reordered(tablesBlock + customersLast)},
		"sections swapped": {policiesBlock + tablesBlock, tablesBlock + customersLast},
		"Windows":          {tablesBlock + customersLast, strings.ReplaceAll(longer(tablesBlock+customersLast), "\n", "\r\n")},
		"moved to a copy":  {tablesBlock + customersLast, strings.Replace(tablesBlock, "policy: clicks", "policy: copy", 1) + customersLast + copied + "...\n"},
	} {
		t.Run(name, func(t *testing.T) {
			was, whole := parse(t, c.was), parse(t, c.is)
			if err := was.CheckReload(whole); err != nil {
				t.Fatal(err)
			}
			for cut := range len(c.is) {
				part, err := config.Parse("ttl.yaml", []byte(c.is[:cut]))
				if err == nil && was.CheckReload(part) == nil && answers(t, part) != answers(t, whole) {
					t.Fatalf("adopted, with %s:\n%s", answers(t, part), c.is[:cut])
				}
			}
		})
	}
}

func answers(t *testing.T, f *config.File) string {
	var all []string
	for _, family := range []string{"event", "token"} {
		for _, customer := range []string{"acme", "globex", "umbrella", "zeta", "unlisted"} {
			all = append(all, must(config.FamilyPolicy(f, "clicks", family).Lifetime(t.Context(), expiry.Target{Customer: customer})).String())
		}
	}
	return strings.Join(all, " ")
}
