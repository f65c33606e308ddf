package spannerschema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cloudttl/cloudttl/emulatortest/spanneremu"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// describe prints a schema, one fact a line.
func describe(s *spannerschema.Schema) string {
	var b strings.Builder
	flag := func(set bool, text string) {
		if set {
			b.WriteString(" " + text)
		}
	}
	key := func(parts []spannerschema.KeyPart) {
		for _, p := range parts {
			b.WriteString(" " + p.Name)
			flag(p.Desc, "desc")
		}
	}
	for _, t := range s.Tables {
		fmt.Fprintf(&b, "\ntable %s key", t.Name)
		key(t.Key)
		flag(t.Expires, "expires")
		flag(t.Synonyms != nil, fmt.Sprint("synonyms ", t.Synonyms))
		if p := t.Policy; p != nil {
			fmt.Fprintf(&b, " by %s+%dd", p.Column.Name, p.Shift/spannerschema.Day)
		}
		for _, c := range t.Columns {
			fmt.Fprintf(&b, "\n  %s %s", c.Name, c.Code)
			flag(c.NotNull, "not-null")
			flag(c.Default != "", "default")
			flag(c.Generated != "", "generated")
			flag(c.Hidden, "hidden")
			flag(c.CommitTimestamp, "commit")
		}
		for _, ix := range t.Indexes {
			if !ix.Managed {
				fmt.Fprintf(&b, "\n  index %s", ix.Name)
				key(ix.Key)
				flag(ix.Unique, "unique")
				flag(ix.NullFiltered, "null-filtered")
				flag(ix.Backfilling || ix.Special, "unreadable")
				flag(ix.Stored != nil, fmt.Sprint("storing ", spannerschema.ColumnNames(ix.Stored)))
			}
		}
		for _, l := range t.References {
			fmt.Fprintf(&b, "\n  %v -> %s%v", spannerschema.ColumnNames(l.Columns), l.Parent.Name, spannerschema.ColumnNames(l.ParentColumns))
			flag(l.Interleaved, "interleaved")
			flag(l.Enforced, "enforced")
			flag(l.Cascade, "cascade")
		}
	}
	for _, v := range s.Views {
		fmt.Fprintf(&b, "\nview %s %v", v.Name, v.Columns)
		flag(v.Definition == "", "unseen")
	}
	for _, g := range s.Graphs {
		fmt.Fprintf(&b, "\ngraph %s %v", g.Name, g.Tables)
	}
	return b.String()
}

var shopDDL = map[spanneremu.Dialect][]string{
	spanneremu.GoogleSQL: {
		"CREATE SCHEMA sales",
		"CREATE TABLE plain (id INT64 NOT NULL, code STRING(3)) PRIMARY KEY (id)",
		`CREATE TABLE sales.Orders (id INT64 NOT NULL, Ends TIMESTAMP DEFAULT (CURRENT_TIMESTAMP()),
			made TIMESTAMP OPTIONS (allow_commit_timestamp = true), n INT64, next INT64 AS (n + 1) STORED, tags ARRAY<STRING(9)>, price NUMERIC,
			code STRING(3), FOREIGN KEY (code) REFERENCES plain (code)
		) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(ENDS, INTERVAL 31 DAY))`,
		"CREATE TABLE sales.lines (id INT64 NOT NULL, line STRING(MAX) NOT NULL) PRIMARY KEY (id, line), INTERLEAVE IN PARENT sales.Orders ON DELETE CASCADE",
		"CREATE TABLE sales.notes (id INT64 NOT NULL, FOREIGN KEY (id) REFERENCES plain (id)) PRIMARY KEY (id)",
		"CREATE UNIQUE NULL_FILTERED INDEX sales.by_n ON sales.Orders (n DESC) STORING (Ends)",
		"CREATE VIEW codes SQL SECURITY INVOKER AS SELECT p.id, p.code FROM plain p",
	},
	spanneremu.PostgreSQL: {
		"CREATE SCHEMA sales",
		"CREATE TABLE plain (id bigint PRIMARY KEY, code varchar(3))",
		`CREATE TABLE sales."Orders" (id bigint PRIMARY KEY, "Ends" timestamptz DEFAULT CURRENT_TIMESTAMP,
			made spanner.commit_timestamp, n bigint, next bigint GENERATED ALWAYS AS (n + 1) STORED, tags varchar(9)[], price numeric,
			code varchar(3), FOREIGN KEY (code) REFERENCES plain (code)
		) TTL INTERVAL '31 days' ON "Ends"`,
		`CREATE TABLE sales.lines (id bigint, line text, PRIMARY KEY (id, line)) INTERLEAVE IN PARENT sales."Orders" ON DELETE CASCADE`,
		"CREATE TABLE sales.notes (id bigint PRIMARY KEY, FOREIGN KEY (id) REFERENCES plain (id))",
		`CREATE UNIQUE INDEX by_n ON sales."Orders" (n DESC) INCLUDE ("Ends") WHERE n IS NOT NULL`,
		"CREATE VIEW codes SQL SECURITY INVOKER AS SELECT p.id, p.code FROM plain p",
	},
}

const shop = `
table plain key id
  id INT64 not-null
  code STRING
table sales.Orders key id expires by Ends+31d
  id INT64 not-null
  Ends TIMESTAMP default
  made TIMESTAMP commit
  n INT64
  next INT64 generated
  tags ARRAY
  price NUMERIC
  code STRING
  index sales.by_n n desc unique null-filtered storing [Ends]
  [code] -> plain[code] enforced
table sales.lines key id line expires
  id INT64 not-null
  line STRING not-null
  [id] -> sales.Orders[id] interleaved enforced cascade
table sales.notes key id
  id INT64 not-null
  [id] -> plain[id] enforced
view codes [id code]`

func TestLoadFromEmulator(t *testing.T) {
	for dialect, ddl := range shopDDL {
		t.Run(dialect.String(), func(t *testing.T) {
			db := spanneremu.New(t, dialect, ddl...)
			q := spannerschema.ClientQuerier(db.Client)
			load := func() *spannerschema.Schema {
				t.Helper()
				s, err := spannerschema.Load(t.Context(), q)
				if err != nil {
					t.Fatal(err)
				}
				return s
			}
			s := load()
			if diff := cmp.Diff(shop, describe(s)); diff != "" {
				t.Errorf("schema (-want +got):\n%s", diff)
			}
			if got := s.Dialect == spannerschema.PostgreSQL; got != (dialect == spanneremu.PostgreSQL) {
				t.Errorf("dialect = %v", s.Dialect)
			}
			if changed, err := s.RulesChanged(t.Context(), q); changed || err != nil || load().Digest != s.Digest {
				t.Errorf("with no change: RulesChanged = %v, %v, or the digest differs", changed, err)
			}
			d := s.Dialect
			for _, change := range []string{
				d.ReplacePolicy("sales.Orders", "Ends", 400*spannerschema.Day),
				d.DropPolicy("sales.Orders"),
				d.AddPolicy("sales.Orders", "Ends", 0),
			} {
				if err := db.UpdateDDL(t.Context(), change); err != nil {
					t.Fatal(err)
				}
				changed, err := s.RulesChanged(t.Context(), q)
				next := load()
				if !changed || err != nil || next.Digest == s.Digest {
					t.Errorf("after %s: RulesChanged = %v, %v, or the digest is the same", change, changed, err)
				}
				s = next
			}
		})
	}
}
