package config_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
)

var cutCustomers = []string{"a", "ab", "b", "c"}

// randomFile has the same tables each time. Its policies, its order and its
// style vary. Many of its words have a prefix that is valid too.
func randomFile(r *rand.Rand) string {
	pick := func(options ...string) string { return options[r.IntN(len(options))] }
	lifetime := func() string {
		return pick("1h", "1h30m", "1h 30m", "2d", "2d12h", `"9d"`, "400 days", "never", "hold")
	}
	block := func(indent, name string, entries []string) string {
		r.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
		if nested := strings.Contains(strings.Join(entries, ""), "\n"); !nested && r.IntN(4) == 0 {
			return name + ": {" + strings.Join(entries, ", ") + "}"
		}
		return name + ":\n" + indent + strings.Join(entries, pick("\n", "\n", " # note\n")+indent)
	}
	var policies []string
	for _, name := range []string{"p", "pp"} {
		var customers []string
		for _, customer := range cutCustomers {
			if r.IntN(2) == 0 {
				customers = append(customers, customer+": "+lifetime())
			}
		}
		fields := []string{"default: " + lifetime()}
		if len(customers) > 0 {
			fields = append(fields, block("      ", "customers", customers))
		}
		policies = append(policies, block("    ", name, fields))
	}
	source := pick("policy: p", "policy: p", "policy: pp", "ttl: "+lifetime())
	sections := []string{block("  ", "policies", policies), block("  ", "spanner", []string{block("    ", "T", []string{"column: E", source})})}
	first := r.IntN(2)
	return strings.ReplaceAll(sections[first]+"\n"+sections[1-first]+"\n", "\n", pick("\n", "\r\n"))
}

// keeps ranks lifetimes by how long they keep data.
func keeps(t *testing.T, f *config.File, customer string) time.Duration {
	switch l := must(config.SpannerPolicy(f, "T").Lifetime(t.Context(), expiry.Target{Customer: customer})); {
	case l.IsHold():
		return 1<<63 - 1
	case l.IsNever():
		return 1 << 62
	default:
		d, _ := l.Duration()
		return d
	}
}

// A cut that drops only what the file in use never had cannot be seen. Even so,
// it gives nobody less than both that file and the finished one do.
func TestNoCutShortensALifetime(t *testing.T) {
	r, adopted := rand.New(rand.NewPCG(1, 2)), 0
	for range 400 {
		wasText, text := randomFile(r), randomFile(r)
		was, whole := parse(t, wasText), parse(t, text)
		if err := was.CheckReload(parse(t, text+"...\n")); err != nil {
			t.Fatalf("a whole file is rejected: %v", err)
		}
		for cut := range len(text) {
			part, err := config.Parse("ttl.yaml", []byte(text[:cut]))
			if err != nil || was.CheckReload(part) != nil {
				continue
			}
			adopted++
			for _, customer := range append(cutCustomers, "unlisted") {
				if keeps(t, part, customer) < min(keeps(t, was, customer), keeps(t, whole, customer)) {
					t.Fatalf("customer %s loses data.\nIn use:\n%s\nAdopted:\n%s\nCut off:\n%s", customer, wasText, text[:cut], text[cut:])
				}
			}
		}
	}
	if adopted < 100 {
		t.Errorf("only %d cuts were adopted, which tests too little", adopted)
	}
}

func TestNoCutReplacesAFileWithAnEndMarker(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		was, text := parse(t, randomFile(r)+"...\n"), randomFile(r)+"..."
		for cut := range len(text) {
			if part, err := config.Parse("ttl.yaml", []byte(text[:cut])); err == nil && was.CheckReload(part) == nil {
				t.Fatalf("adopted:\n%s", text[:cut])
			}
		}
	}
}

func TestEndMarkerGuardsTheFirstLoad(t *testing.T) {
	text := "require_end_marker: true\n" + policiesBlock + tablesBlock + "..."
	parse(t, text)
	for cut := range len(text) {
		if _, err := config.Parse("ttl.yaml", []byte(text[:cut])); err == nil {
			t.Fatalf("loaded:\n%s", text[:cut])
		}
	}
}
