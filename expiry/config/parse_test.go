package config_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var sample = string(must(os.ReadFile("testdata/policy.yaml")))

func parse(tb testing.TB, text string) *config.File {
	tb.Helper()
	f, err := config.Parse("ttl.yaml", []byte(text))
	if err != nil {
		tb.Fatal(err)
	}
	return f
}

// edit returns the sample with each old text, which must be there, replaced.
func edit(oldNew ...string) string {
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(sample, oldNew[i]) {
			panic("not in the sample: " + oldNew[i])
		}
	}
	return strings.NewReplacer(oldNew...).Replace(sample)
}

func TestLoad(t *testing.T) {
	clicks := config.Lifetimes{Policy: "clicks"}
	want := &config.File{
		Policies: map[string]expiry.PerCustomer{"clicks": {Default: expiry.After(2 * day), Customers: map[string]expiry.Lifetime{
			"acme": expiry.After(time.Hour), "globex": expiry.After(3 * day), "initech": expiry.Never(), "umbrella": expiry.Hold(),
			"007": expiry.After(90 * time.Minute), "Müller": expiry.After(90 * day),
		}}},
		Bigtable: map[string]config.BigtableTable{"clicks": {Customer: config.KeySegment{Separator: "#"}, Families: map[string]config.Family{
			"event": {Strategy: config.Offset, MaxAge: 2 * day, Versions: config.KeepLatest, Sidecar: true, Lifetimes: clicks},
			"token": {Strategy: config.ExpiryTimestamp, Versions: config.KeepLatest, Lifetimes: config.Lifetimes{TTL: expiry.After(15 * time.Minute)}},
		}}},
		Spanner: map[string]config.SpannerTable{"Clicks": {Column: "ExpiresAt", CustomerColumn: "CustomerId", Sidecar: "WrittenAt", Lifetimes: clicks}},
	}
	got := must(config.Load("testdata/policy.yaml"))
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(config.File{}), cmpopts.EquateComparable(expiry.Lifetime{})); diff != "" {
		t.Error(diff)
	}
}

func TestSpellingDoesNotChangeMeaning(t *testing.T) {
	want := parse(t, sample).Hash()
	for name, text := range map[string]string{
		"byte-order mark":  "\ufeff" + sample,
		"UTF-16":           must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)),
		"Windows":          edit("\n", "\r\n"),
		"trailing spaces":  edit("\n", " \t\n"),
		"no last line end": strings.TrimSpace(sample),
		"stray spaces":     edit("acme: 1h", "acme  :   1 h", "globex:", "globex\u00a0:", "policy: clicks", `policy: " clicks "`),
		"no-break spaces":  edit("  ", "\u00a0 ", ": ", ":\u00a0"),
		"markers":          "require_end_marker: true\n" + sample + "... # the end\n\n# really\n",
		"empty documents":  "---\n" + sample + "---\n",
		"case":             edit("offset", "Offset", "expiry_timestamp", "expiry-timestamp", "true", "Yes"),
		"other units":      edit("default: 2d", "default: 48 hours", `"007"`, "007"),
		"aliases":          edit("default: 2d", "default: &usual 2d", "max_age: 2d", "max_age: *usual"),
	} {
		t.Run(name, func(t *testing.T) {
			if parse(t, text).Hash() != want {
				t.Error("the hash differs")
			}
		})
	}
	for _, text := range []string{edit("1h30m", "1h31m"), edit("acme", "acne"), edit("15m", "16m"), edit("segment: 0", "segment: 1"), edit("WrittenAt", "W")} {
		if parse(t, text).Hash() == want {
			t.Errorf("the hash is the same for:\n%s", text)
		}
	}
}

func TestCustomerIDsStayText(t *testing.T) {
	for _, id := range []string{"007", "7", "1e3", "0x1F", "1.10", "no", "true", "null", "~", "2030-01-01", "株式会社", "Acme Corp", "a:b"} {
		f := parse(t, "policies:\n  p:\n    customers:\n      "+id+": hold\n")
		if got := f.Policies["p"].Customers; len(got) != 1 || !got[id].IsHold() {
			t.Errorf("%s: %v", id, got)
		}
	}
}

func TestMistakes(t *testing.T) {
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{"", 0, "empty"},
		{"# nothing\n---\n", 0, "empty"},
		{"policies:\n", 1, "no policy and no table"},
		{"```yaml\n" + sample + "```\n", 0, "remove the lines"},
		{edit("# Retention", "// Retention"), 2, "a comment begins"},
		{"- a\n", 1, "name: value"},
		{sample + "---\n" + sample, 20, "second YAML document"},
		{"require_end_marker: true\n" + sample, 1, "cut short"},
		{sample + "require_end_marker: true\n...\n", 20, "first key"},
		{edit("default", "fallback"), 4, `unknown key "fallback"`},
		{edit("globex", "acme"), 7, "twice, first on line 6"},
		{edit("initech", "007"), 10, "twice"},
		{edit("globex", "default"), 7, "indented as a customer"},
		{edit("globex", `"globex "`), 7, "space"},
		{edit("globex", "\u200bglobex"), 7, "invisible"},
		{edit("globex", "“globex”"), 7, "curly"},
		{edit("globex: 3d", "<<: {a: 1d}"), 7, "merge"},
		{edit("globex: 3d", "globex:"), 7, "no value"},
		{edit("globex: 3d", "globex: [3d]"), 7, "one value"},
		{edit("3d", "0d"), 7, "more than zero"},
		{edit("3d", "3"), 7, "needs a unit"},
		{edit("3d", "6M"), 7, "days"},
		{edit("    default", "\tdefault"), 4, "tabs"},
		{edit("ü", "\xfc"), 11, "UTF-8"},
		{edit("policy: clicks}\n      token", "policy: click}\n      token"), 16, `"click" is not defined`},
		{edit("umbrella", `"umbrella#eu"`), 16, "contains this table's separator"},
		{edit("ttl: 15m", "ttl: 15m, policy: clicks"), 17, "not both"},
		{edit("max_age: 2d, ", ""), 16, "needs max_age"},
		{edit("max_age: 2d", "max_age: never"), 16, "needs max_age"},
		{edit("ttl: 15m", "max_age: 15m"), 17, "write ttl"},
		{edit("versions: latest, ttl", "ttl"), 17, "needs versions"},
		{edit("strategy: offset", "strategy: shift"), 16, "one of"},
		{edit("sidecar: true", "sidecar: ture"), 16, "true or false"},
		{edit("ttl: 15m", "aggregate: sum"), 17, "per_expiry"},
		{edit("segment: 0", "segment: -1"), 14, "whole number"},
		{edit(`{separator: "#", segment: 0}`, "\n      separator: #"), 15, "in quotes"},
		{edit("column: ExpiresAt, ", ""), 19, "needs column"},
		{edit("WrittenAt", "true"), 19, "name of a TIMESTAMP column"},
		{sample + "  clicks: {column: E}\n", 20, "ignore case"},
	} {
		_, err := config.Parse("ttl.yaml", []byte(c.text))
		if e, ok := errors.AsType[*config.Error](err); !ok || e.Line != c.line || !strings.Contains(e.Msg, c.want) {
			t.Errorf("got %v; want line %d and %q", err, c.line, c.want)
		}
	}
}

func TestSizeLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "huge.yaml")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, 1<<36)); err != nil {
		t.Fatal(err)
	}
	if _, err := config.Load(path); err == nil || !strings.Contains(err.Error(), "32 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestAliasesCannotExpandWithoutBound(t *testing.T) {
	var text strings.Builder
	text.WriteString(strings.Replace(manyCustomers(5000), "  p:", "  p: &p", 1))
	for i := range 5000 {
		fmt.Fprintf(&text, "  copy%d: *p\n", i)
	}
	if _, err := config.Parse("ttl.yaml", []byte(text.String())); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}

func TestKeySegment(t *testing.T) {
	for segment, want := range []string{"eu", "acme", "", "7", ""} {
		if got := (config.KeySegment{Separator: "::", Segment: segment}).Of("eu::acme::::7"); got != want {
			t.Errorf("segment %d = %q, want %q", segment, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("policies: &a\n  p:\n    default: &b 1d\n    customers:\n      *b : *b")
	inUse := parse(f, "policies:\n  p:\n    default: 1d\n")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := config.Parse("ttl.yaml", []byte(text))
		if err != nil {
			if _, ok := errors.AsType[*config.Error](err); !ok {
				t.Fatalf("%T: %v", err, err)
			}
			return
		}
		if err := file.CheckReload(file); err != nil {
			t.Fatalf("a file may not replace itself: %v", err)
		}
		_, _ = inUse.CheckReload(file), file.CheckReload(inUse) // must not panic
	})
}

func customerID(i int) string { return fmt.Sprintf("%08x-4d1c-4b7e-9a55-0c3f6e2b8d17", i) }

func manyCustomers(n int) string {
	var text strings.Builder
	text.WriteString("policies:\n  p:\n    default: 30d\n    customers:\n")
	for i := range n {
		fmt.Fprintf(&text, "      %s: %dd\n", customerID(i), 1+i%400)
	}
	return text.String()
}

func BenchmarkLoad100000Customers(b *testing.B) {
	path := writeFile(b, manyCustomers(100_000))
	for b.Loop() {
		must(config.Load(path))
	}
}

func BenchmarkLookup100000Customers(b *testing.B) {
	w := must(config.Watch(b.Context(), writeFile(b, manyCustomers(100_000)), config.WatchOptions{Interval: time.Hour}))
	defer w.Close()
	policy, ids := must(config.NamedPolicy(w, "p")), make([]string, 100_000)
	for i := range ids {
		ids[i] = customerID(i)
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		must(policy.Lifetime(b.Context(), expiry.Target{Customer: ids[i%len(ids)]}))
	}
}
