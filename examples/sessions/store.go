package main

import (
	"context"
	"errors"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
)

const idleTimeout = 30 * time.Minute

var sessionFamily = bigtablettl.Family{
	Strategy: bigtablettl.ExpiryTimestamp, Versions: bigtablettl.KeepLatest, Policy: expiry.After(idleTimeout),
}

// A store holds sessions, each until it has been idle for too long.
type store struct{ table *bigtablettl.Table }

func (s store) logIn(ctx context.Context, id, user string) error {
	m := bigtable.NewMutation()
	m.Set("session", "user", bigtable.ServerTime, []byte(user))
	return s.table.Apply(ctx, id, m)
}

// user returns whose session it is, or "" if it has ended. It starts the
// timeout again, but writes at most once a minute.
func (s store) user(ctx context.Context, id string) (string, error) {
	row, err := s.table.ReadRow(ctx, id, bigtable.RowFilter(bigtable.FamilyFilter("session")))
	if err != nil || row == nil {
		return "", err
	}
	err = s.table.Touch(ctx, id, "session", "user", expiry.After(idleTimeout), expiry.IfRemainingBelow(idleTimeout-time.Minute))
	if errors.Is(err, expiry.ErrNotFound) { // logged out just now
		return "", nil
	}
	return string(row["session"][0].Value), err
}
