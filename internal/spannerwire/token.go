// Package spannerwire edits what passes between the Spanner client and server.
//
// The client treats transaction IDs and resume tokens as opaque and hands them
// back, so [Transaction] and [Resume] carry the middleware's state in them and
// nothing has to be remembered or cleaned up. [Sieve] drops expired rows from a
// stream, and [Edit] gives one view of a stream's message under any build tag.
package spannerwire

import (
	"bytes"
	"encoding/binary"
	"time"
)

// A Mode is the kind of a transaction.
type Mode uint8

// The modes.
const (
	ReadOnly Mode = iota
	ReadWrite
	PartitionedDML
	// Postponed is a read-write transaction that the server has yet to hear of.
	// Its ID is the options to begin it with.
	Postponed
)

// The prefixes tell our tokens from the server's. A protocol buffer cannot start
// with their first byte.
const (
	transactionPrefix = "\xffttl.txn"
	resumePrefix      = "\xffttl.res"
)

// A Transaction is the server's ID with what every call in it must agree on.
type Transaction struct {
	ID   []byte
	Mode Mode
	Now  time.Time
}

// Token returns the ID that the client sees.
func (t Transaction) Token() []byte {
	b := make([]byte, 0, len(transactionPrefix)+1+timeSize+len(t.ID))
	b = append(append(b, transactionPrefix...), byte(t.Mode))
	return append(appendTime(b, t.Now), t.ID...)
}

// ParseTransaction is the inverse of [Transaction.Token]. For any other token it
// returns false, and a Transaction that holds the token as its ID.
func ParseTransaction(token []byte) (Transaction, bool) {
	b, ok := bytes.CutPrefix(token, []byte(transactionPrefix))
	if !ok || len(b) < 1+timeSize || Mode(b[0]) > Postponed {
		return Transaction{ID: token}, false
	}
	now, ok := parseTime(b[1:])
	if !ok {
		return Transaction{ID: token}, false
	}
	return Transaction{ID: b[1+timeSize:], Mode: Mode(b[0]), Now: now}, true
}

// A Resume is the server's resume token with what it takes to repeat the
// request exactly and to carry on in the middle of a row.
type Resume struct {
	Server []byte
	Now    time.Time
	Schema uint32 // the version of the schema that the request was planned with
	Cursor Cursor
}

const resumeFixedSize = timeSize + 4 + 4 + 1 + 1

// Token returns the resume token that the client sees.
func (r Resume) Token() []byte {
	b := make([]byte, 0, len(resumePrefix)+resumeFixedSize+len(r.Cursor.stamp)+len(r.Server))
	b = appendTime(append(b, resumePrefix...), r.Now)
	b = binary.BigEndian.AppendUint32(b, r.Schema)
	b = binary.BigEndian.AppendUint32(b, r.Cursor.column)
	b = append(b, byte(r.Cursor.state), byte(len(r.Cursor.stamp))) //nolint:gosec // a Sieve keeps at most maxStamp bytes
	return append(append(b, r.Cursor.stamp...), r.Server...)
}

// ParseResume is the inverse of [Resume.Token].
func ParseResume(token []byte) (Resume, bool) {
	b, ok := bytes.CutPrefix(token, []byte(resumePrefix))
	if !ok || len(b) < resumeFixedSize {
		return Resume{}, false
	}
	var r Resume
	r.Now, ok = parseTime(b)
	r.Schema = binary.BigEndian.Uint32(b[timeSize:])
	r.Cursor.column = binary.BigEndian.Uint32(b[timeSize+4:])
	r.Cursor.state = rowState(b[timeSize+8])
	size, rest := int(b[timeSize+9]), b[resumeFixedSize:]
	if !ok || r.Cursor.state > dead || size > min(len(rest), maxStamp) {
		return Resume{}, false
	}
	r.Cursor.stamp, r.Server = string(rest[:size]), rest[size:]
	return r, true
}

const timeSize = 8 + 4

func appendTime(b []byte, t time.Time) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(t.Unix()))          //nolint:gosec // parseTime converts it back
	return binary.BigEndian.AppendUint32(b, uint32(t.Nanosecond())) //nolint:gosec // below a billion
}

func parseTime(b []byte) (time.Time, bool) {
	seconds, nanos := binary.BigEndian.Uint64(b), binary.BigEndian.Uint32(b[8:])
	return time.Unix(int64(seconds), int64(nanos)).UTC(), nanos < 1e9 //nolint:gosec // appendTime converted it
}
