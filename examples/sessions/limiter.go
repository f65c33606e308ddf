package main

import (
	"context"
	"encoding/binary"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/cloudttl/cloudttl/bigtablettl"
	"github.com/cloudttl/cloudttl/expiry"
)

const requestsAMinute = 3

var rateFamily = bigtablettl.Family{
	Strategy: bigtablettl.ExpiryTimestamp, Versions: bigtablettl.KeepLatest, Policy: expiry.After(time.Minute),
}

// A limiter counts each user's requests in a window that opens with the first.
// An increment keeps a live counter's expiry, and starts an expired one afresh.
type limiter struct{ table bigtable.TableAPI }

func (l limiter) allow(ctx context.Context, user string) (bool, error) {
	increment := bigtable.NewReadModifyWrite()
	increment.Increment("rate", "requests", 1)
	row, err := l.table.ApplyReadModifyWrite(ctx, user, increment)
	if err != nil {
		return false, err
	}
	return binary.BigEndian.Uint64(row["rate"][0].Value) <= requestsAMinute, nil
}
