package spanneremu

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/spanner"
)

// Collect does at once what Spanner's collector does within three days: it
// deletes each row that a deletion policy has expired at now, and the rows that
// cascade from it. It returns how many the policies themselves deleted.
//
// It shares no logic with the wrappers, so tests can hold them against it. It is
// safe to call beside other work on the database.
func (db *Database) Collect(ctx context.Context, now time.Time) (int64, error) {
	deleted, err := db.collect(ctx, now)
	if err != nil {
		return 0, fmt.Errorf("spanneremu: collecting: %w", err)
	}
	return deleted, nil
}

func (db *Database) collect(ctx context.Context, now time.Time) (deleted int64, err error) {
	client, err := db.newClient(ctx) // its own, since db.Client may be in a transaction
	if err != nil {
		return 0, err
	}
	defer client.Close()
	var deletes []spanner.Statement
	err = client.Single().Query(ctx, spanner.NewStatement(
		`SELECT table_schema, table_name, row_deletion_policy_expression FROM information_schema.tables
		WHERE row_deletion_policy_expression <> '' ORDER BY table_schema, table_name`,
	)).Do(func(r *spanner.Row) error {
		var schema, table, policy string
		if err := r.Columns(&schema, &table, &policy); err != nil {
			return err
		}
		stmt, err := db.deleteStatement(schema, table, policy, now)
		deletes = append(deletes, stmt)
		return err
	})
	if err != nil || len(deletes) == 0 {
		return 0, err
	}
	_, err = client.ReadWriteTransaction(ctx, func(ctx context.Context, tx *spanner.ReadWriteTransaction) error {
		deleted = 0
		for _, stmt := range deletes {
			n, err := tx.Update(ctx, stmt)
			if err != nil {
				return err
			}
			deleted += n
		}
		return nil
	})
	return deleted, err
}

var (
	policyColumn = regexp.MustCompile("(?:^OLDER_THAN\\(| ON )[`\"]?(\\w+)")
	policyTerm   = regexp.MustCompile(`(?i)[ '](\d+) (year|mon|week|day|hour)`)
	hoursIn      = map[string]int{"year": 360 * 24, "mon": 30 * 24, "week": 7 * 24, "day": 24, "hour": 1}
)

func (db *Database) deleteStatement(schema, table, policy string, now time.Time) (spanner.Statement, error) {
	column, terms := policyColumn.FindStringSubmatch(policy), policyTerm.FindAllStringSubmatch(policy, -1)
	if column == nil || terms == nil && !strings.Contains(policy, "'0") {
		return spanner.Statement{}, fmt.Errorf("table %s: unknown policy %q", table, policy)
	}
	hours := 0
	for _, term := range terms {
		n, err := strconv.Atoi(term[1])
		if err != nil {
			return spanner.Statement{}, err
		}
		hours += n * hoursIn[strings.ToLower(term[2])]
	}
	quote, param := "`", "@p1"
	if db.Dialect == PostgreSQL {
		quote, param = `"`, "$1"
	}
	if schema != "" && schema != "public" {
		table = schema + quote + "." + quote + table
	}
	return spanner.Statement{
		SQL:    fmt.Sprintf("DELETE FROM %[1]s%[2]s%[1]s WHERE %[1]s%[3]s%[1]s <= %[4]s", quote, table, column[1], param),
		Params: map[string]any{"p1": now.UTC().AddDate(0, 0, -hours/24)},
	}, nil
}
