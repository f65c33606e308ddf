package spannerttl

import (
	"context"
	"io"
	"slices"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/cloudttl/cloudttl/internal/spannerwire"
)

var _, _ grpc.ClientStream = (*answeredStream)(nil), plannedStream{}

// An answeredStream stands in for the server's where a statement has run in a batch.
type answeredStream struct {
	ctx    context.Context
	answer *spannerpb.ResultSet // nil once it is received
}

func (s *answeredStream) RecvMsg(m any) error {
	answer := s.answer
	if s.answer = nil; answer == nil {
		return io.EOF
	}
	return spannerwire.Edit(m, func(m *spannerpb.PartialResultSet) error {
		m.Metadata, m.Stats = answer.GetMetadata(), answer.GetStats()
		return nil
	})
}

func (*answeredStream) SendMsg(any) error            { return nil }
func (*answeredStream) CloseSend() error             { return nil }
func (*answeredStream) Header() (metadata.MD, error) { return nil, nil }
func (*answeredStream) Trailer() metadata.MD         { return nil }
func (s *answeredStream) Context() context.Context   { return s.ctx }

// A plannedStream is the server's stream for a statement that is only planned.
type plannedStream struct {
	grpc.ClientStream
	req, sent *spannerpb.ExecuteSqlRequest
}

func (s plannedStream) RecvMsg(m any) error {
	if err := s.ClientStream.RecvMsg(m); err != nil {
		return err
	}
	return spannerwire.Edit(m, func(m *spannerpb.PartialResultSet) error {
		hideAddedParams(m.GetMetadata(), s.req, s.sent)
		return nil
	})
}

// hideAddedParams leaves only the caller's parameters in a statement's description.
func hideAddedParams(md *spannerpb.ResultSetMetadata, req, sent *spannerpb.ExecuteSqlRequest) {
	if params := md.GetUndeclaredParameters(); params != nil {
		params.Fields = slices.DeleteFunc(params.GetFields(), func(f *spannerpb.StructType_Field) bool {
			return sent.GetParams().GetFields()[f.GetName()] != nil && req.GetParams().GetFields()[f.GetName()] == nil
		})
	}
}
