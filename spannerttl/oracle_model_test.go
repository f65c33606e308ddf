package spannerttl_test

import (
	"context"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/spanner"

	"github.com/cloudttl/cloudttl/expiry"
)

// The oracle's schema has a table of each kind. The emulator allows no foreign key
// into a table with a policy, so accounts has a pending one.
var oracleDDL = []string{
	`CREATE TABLE tenants (id INT64 NOT NULL, note STRING(MAX)) PRIMARY KEY (id)`,
	`CREATE TABLE users (id INT64 NOT NULL, customer STRING(MAX), email STRING(MAX), team INT64, nick STRING(MAX), tenant INT64, note STRING(MAX),
		expires TIMESTAMP, written TIMESTAMP, FOREIGN KEY (tenant) REFERENCES tenants (id)) PRIMARY KEY (id),
		ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 0 DAY))`,
	`CREATE UNIQUE NULL_FILTERED INDEX users_by_email ON users (email)`,
	`CREATE UNIQUE NULL_FILTERED INDEX users_by_nick ON users (team, nick DESC) STORING (expires)`,
	`CREATE INDEX users_by_note ON users (note DESC, team)`,
	`CREATE TABLE events (id INT64 NOT NULL, seq INT64 NOT NULL, note STRING(MAX), expires TIMESTAMP NOT NULL) PRIMARY KEY (id, seq DESC),
		INTERLEAVE IN PARENT users ON DELETE CASCADE, ROW DELETION POLICY (OLDER_THAN(expires, INTERVAL 2 DAY))`,
	`CREATE TABLE tags (id INT64 NOT NULL, seq INT64 NOT NULL, tag INT64 NOT NULL, note STRING(MAX)) PRIMARY KEY (id, seq DESC, tag),
		INTERLEAVE IN PARENT events ON DELETE CASCADE`,
	`CREATE TABLE accounts (id INT64 NOT NULL, note STRING(MAX), expires TIMESTAMP) PRIMARY KEY (id)`,
	`CREATE TABLE orders (id INT64 NOT NULL, account INT64, note STRING(MAX),
		CONSTRAINT orders_cascade FOREIGN KEY (account) REFERENCES accounts (id) ON DELETE CASCADE) PRIMARY KEY (id)`,
	`CREATE TABLE logs (id INT64 NOT NULL, note STRING(MAX), created TIMESTAMP) PRIMARY KEY (id), ROW DELETION POLICY (OLDER_THAN(created, INTERVAL 1 DAY))`,
	`CREATE TABLE lines (id INT64 NOT NULL, seq INT64 NOT NULL, note STRING(MAX)) PRIMARY KEY (id, seq), INTERLEAVE IN PARENT logs ON DELETE CASCADE`,
	`CREATE TABLE words (id INT64 NOT NULL, seq INT64 NOT NULL, tag INT64 NOT NULL, note STRING(MAX)) PRIMARY KEY (id, seq, tag),
		INTERLEAVE IN PARENT lines ON DELETE CASCADE`,
}

type oracleTable struct {
	name         string
	key, columns []string
	stamped      bool
	below        []string // the tables interleaved in it
}

func (t *oracleTable) all() []string { return slices.Concat(t.key, t.columns) }

var oracleTables = []*oracleTable{
	{name: "users", key: []string{"id"}, columns: []string{"customer", "email", "team", "nick", "tenant", "note", "expires", "written"}, stamped: true, below: []string{"events"}},
	{name: "events", key: []string{"id", "seq"}, columns: []string{"note", "expires"}, stamped: true},
	{name: "tags", key: []string{"id", "seq", "tag"}, columns: []string{"note"}},
	{name: "accounts", key: []string{"id"}, columns: []string{"note", "expires"}, stamped: true},
	{name: "orders", key: []string{"id"}, columns: []string{"account", "note"}},
	{name: "tenants", key: []string{"id"}, columns: []string{"note"}},
	{name: "logs", key: []string{"id"}, columns: []string{"note", "created"}},
	{name: "lines", key: []string{"id", "seq"}, columns: []string{"note"}},
	{name: "words", key: []string{"id", "seq", "tag"}, columns: []string{"note"}},
}

// A change is a mutation in a form that the model can read.
type change struct {
	op     string // insert, update, upsert, replace or delete
	table  *oracleTable
	fields fields   // of a write
	ids    [2]int64 // a delete takes every row whose id is in this range
}

func (c change) mutation() *spanner.Mutation {
	if c.op == "delete" {
		if c.ids[0] == c.ids[1] && len(c.table.key) == 1 {
			return spanner.Delete(c.table.name, spanner.Key{c.ids[0]})
		}
		return spanner.Delete(c.table.name, spanner.KeyRange{Start: spanner.Key{c.ids[0]}, End: spanner.Key{c.ids[1]}, Kind: spanner.ClosedClosed})
	}
	return map[string]func(string, fields) *spanner.Mutation{
		"insert": spanner.InsertMap, "update": spanner.UpdateMap, "upsert": spanner.InsertOrUpdateMap, "replace": spanner.ReplaceMap,
	}[c.op](c.table.name, c.fields)
}

func mutationsOf(changes []change) []*spanner.Mutation {
	ms := make([]*spanner.Mutation, len(changes))
	for i, c := range changes {
		ms[i] = c.mutation()
	}
	return ms
}

// A model stamps by hand, for the twin. It shares no code with the middleware.
type model struct {
	now      time.Time
	shifts   map[string]time.Duration
	policy   expiry.PerCustomer // of users
	lifetime expiry.Lifetime    // the context's
	customer string             // the context's
	rows     map[modelKey]fields
}

type modelKey struct {
	table   string
	id, seq int64
}

const accountLifetime = 5 * time.Hour

var lastDay = time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)

// load copies what stamping depends on from the twin.
func (m *model) load(ctx context.Context, twin *spanner.Client) error {
	m.rows = map[modelKey]fields{}
	return twin.Single().Query(ctx, spanner.NewStatement(`SELECT 'users', id, 0, customer, expires, written FROM users
		UNION ALL SELECT 'events', id, seq, '', expires, expires FROM events
		UNION ALL SELECT 'accounts', id, 0, '', expires, expires FROM accounts`)).Do(func(r *spanner.Row) error {
		var key modelKey
		var customer spanner.NullString
		var expires, written spanner.NullTime
		err := r.Columns(&key.table, &key.id, &key.seq, &customer, &expires, &written)
		m.rows[key] = fields{"customer": customer.StringVal, "expires": expires, "written": written}
		return err
	})
}

func (m *model) remove(t *oracleTable, from, to int64) {
	maps.DeleteFunc(m.rows, func(k modelKey, _ fields) bool {
		return (k.table == t.name || slices.Contains(t.below, k.table)) && from <= k.id && k.id <= to
	})
}

// stamp returns the changes as the twin gets them, and each refusal that they earn.
func (m *model) stamp(changes []change) (stamped []change, refusals []error) {
	for _, c := range changes {
		if c.op == "delete" {
			m.remove(c.table, c.ids[0], c.ids[1])
		} else if c.table.stamped {
			key := modelKey{table: c.table.name}
			key.id, _ = c.fields["id"].(int64)
			key.seq, _ = c.fields["seq"].(int64)
			prior := m.rows[key]
			c.fields = maps.Clone(c.fields)
			if err := m.stampRow(c, prior); err != nil {
				refusals = append(refusals, err)
			}
			if c.op == "replace" && c.table.below != nil {
				m.remove(c.table, key.id, key.id)
			}
			if m.rows[key] = maps.Clone(c.fields); prior != nil && c.op != "replace" {
				maps.Copy(prior, c.fields)
				m.rows[key] = prior
			}
		}
		stamped = append(stamped, c)
	}
	return stamped, refusals
}

func (m *model) stampRow(c change, prior fields) error {
	row, users := c.fields, c.table.name == "users"
	for _, column := range []string{"expires", "written"} {
		if t, _ := row[column].(time.Time); t.IsZero() {
			delete(row, column)
		}
	}
	given, isGiven := row["expires"].(time.Time)
	if c.op == "update" && !isGiven && (m.lifetime.IsZero() || m.lifetime.IsKeep()) {
		return nil
	}
	customer, carried := row["customer"].(string)
	if _, named := row["customer"]; !carried && !named && (c.op == "update" || c.op == "upsert") {
		if prior == nil && c.op == "update" && users {
			return nil
		}
		customer, _ = prior["customer"].(string)
	}
	own := expiry.Lifetime{}
	if isGiven {
		own = expiry.At(given.Add(m.shifts[c.table.name]))
	}
	lifetime, keep, err := m.choose(c.table.name, customer, own)
	if err != nil {
		return err
	}
	written := any(m.now)
	if keep && prior["expires"] != nil && c.op != "insert" {
		row["expires"], written = prior["expires"], prior["written"]
	} else if row["expires"], err = m.stored(c.table.name, lifetime); err != nil {
		return err
	}
	if users && row["written"] == nil {
		row["written"] = written
	}
	return nil
}

func (m *model) choose(table, customer string, own expiry.Lifetime) (l expiry.Lifetime, keep bool, err error) {
	switch table {
	case "events":
		l = expiry.After(m.shifts[table])
	case "accounts":
		l = expiry.After(accountLifetime)
	default:
		if customer == "" {
			customer = m.customer
		}
		if l = m.policy.Customers[customer]; customer == "" {
			return l, false, expiry.ErrNoLifetime
		} else if l.IsZero() {
			l = m.policy.Default
		}
	}
	switch {
	case l.IsHold():
	case !own.IsZero():
		l = own
	case m.lifetime.IsKeep():
		keep = true
	case !m.lifetime.IsZero():
		l = m.lifetime
	}
	return l, keep, nil
}

func (m *model) stored(table string, l expiry.Lifetime) (spanner.NullTime, error) {
	expires, finite := l.Expiry(m.now)
	switch {
	case !finite:
		return spanner.NullTime{Time: lastDay, Valid: table == "events"}, nil
	case !expires.After(m.now):
		return spanner.NullTime{}, expiry.ErrAlreadyExpired
	default:
		return spanner.NullTime{Time: expires.Add(-m.shifts[table]), Valid: true}, nil
	}
}

// expiryOf returns the zero time for never.
func (m *model) expiryOf(key modelKey) time.Time {
	stored, _ := m.rows[key]["expires"].(spanner.NullTime)
	if !stored.Valid || stored.Time.Equal(lastDay) {
		return time.Time{}
	}
	return stored.Time.Add(m.shifts[key.table])
}
