package spannerttl

import (
	"bytes"
	"context"
	"errors"
	"io"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/cloudttl/cloudttl/internal/spannerwire"
)

var _ grpc.ClientStream = (*stream)(nil)

// A stream stands in for a server stream. The real one opens when the request is
// known, since that decides even its method. A failure to open shows at the first
// receive, where the client passes errors on as they are.
type stream struct {
	call
	method string
	server grpc.ClientStream // nil where none was opened
	err    error

	// Of a stream of rows.
	token     []byte // the server's latest resume token
	sieve     *spannerwire.Sieve
	watch     *watch
	rejected  error                        // set where Spanner is expected to reject the request
	req, sent *spannerpb.ExecuteSqlRequest // of a statement

	writes *batchWrite
}

func (s *stream) SendMsg(m any) error {
	switch req := m.(type) {
	case *spannerpb.ReadRequest:
		s.err = s.openRead(req)
	case *spannerpb.ExecuteSqlRequest:
		s.err = s.openStatement(req)
	case *spannerpb.BatchWriteRequest:
		s.err = s.openBatchWrite(req)
	default:
		s.err = errUnknownRPC(s.method)
	}
	if s.err != nil {
		s.abandon()
		s.err = s.m.rec.Refused(s.ctx, s.table, s.err)
	}
	return nil
}

func (s *stream) RecvMsg(m any) error {
	switch {
	case s.err != nil:
		return s.err
	case s.writes != nil:
		return s.writes.receive(s.server, m)
	case s.server == nil:
		return errUnknownRPC(s.method)
	}
	if err := s.server.RecvMsg(m); err != nil {
		if errors.Is(err, io.EOF) {
			s.observe(nil)
		}
		return s.failed(err)
	}
	if s.rejected != nil {
		s.m.doubt()
		s.err = s.m.rec.Refused(s.ctx, s.table, s.rejected)
		return s.err
	}
	s.err = spannerwire.Edit(m, s.restore)
	return s.err
}

// failed does what must follow an error of the server's stream, and returns it.
func (s *stream) failed(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	s.abandon()
	s.m.earlier.Add(s.schema.version, s.schema) // the stream may have outlasted many changes
	if s.req != nil && s.mayReplay(err) {
		s.m.statements.remember(s.req, s.sent)
	}
	if s.req == nil && s.judged && mayBeSchemaChange(err) {
		s.m.doubt()
	}
	return err
}

// restore makes a message of the server's into one for the client.
func (s *stream) restore(m *spannerpb.PartialResultSet) error {
	var cursor spannerwire.Cursor
	if s.sieve != nil {
		if err := s.sieve.Sift(m); err != nil {
			return err
		}
		cursor = s.sieve.Cursor
	}
	if s.observe(m); s.sieve != nil {
		s.m.rec.Hidden(s.ctx, s.table, s.sieve.Dropped)
		s.sieve.Dropped = 0
	}
	m.Metadata, m.PrecommitToken = s.announceIn(m.GetMetadata()), s.latest(m.GetPrecommitToken())
	// A token that the server repeats marks no new place, though the cursor has moved.
	if token := m.GetResumeToken(); len(token) == 0 || bytes.Equal(token, s.token) {
		m.ResumeToken = nil
	} else {
		s.token, m.ResumeToken = token, spannerwire.Resume{Server: token, Now: s.at, Schema: s.schema.version, Cursor: cursor}.Token()
	}
	return nil
}

func (*stream) CloseSend() error { return nil }

func (s *stream) Header() (metadata.MD, error) {
	if s.server == nil {
		return nil, nil
	}
	return s.server.Header()
}

func (s *stream) Trailer() metadata.MD {
	if s.server == nil {
		return nil
	}
	return s.server.Trailer()
}

func (s *stream) Context() context.Context {
	if s.server == nil {
		return s.ctx
	}
	return s.server.Context()
}
