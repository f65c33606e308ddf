package spannerttl

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// A conn is the rest of the interceptor chain, as one call sees it. It has an
// invoker or a streamer.
type conn struct {
	cc       *grpc.ClientConn
	invoker  grpc.UnaryInvoker
	streamer grpc.Streamer
	opts     []grpc.CallOption
}

// forward makes the caller's unary call.
func (c *conn) forward(ctx context.Context, method string, req, reply proto.Message) error {
	return c.invoker(ctx, method, req, reply, c.cc, c.opts...)
}

var (
	unaryCall    = &grpc.StreamDesc{}
	serverStream = &grpc.StreamDesc{ServerStreams: true}
)

// open starts the caller's stream.
func (c *conn) open(ctx context.Context, method string, req proto.Message) (grpc.ClientStream, error) {
	return c.start(ctx, serverStream, method, req, c.opts)
}

func (c *conn) start(ctx context.Context, desc *grpc.StreamDesc, method string, req proto.Message, opts []grpc.CallOption) (grpc.ClientStream, error) {
	s, err := c.streamer(ctx, desc, c.cc, method, opts...)
	if err != nil {
		return nil, err
	}
	if err := s.SendMsg(req); err != nil {
		return nil, err
	}
	return s, s.CloseSend()
}

// inject makes a unary call of the middleware's own on the same connection. It
// leaves out the options that belong to the caller's call alone, among them the
// header that carries its request ID.
func (c *conn) inject(ctx context.Context, method string, req, reply proto.Message) error {
	opts := make([]grpc.CallOption, 0, len(c.opts))
	for _, o := range c.opts {
		switch o.(type) {
		case grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption, grpc.ForceCodecV2CallOption:
		default:
			opts = append(opts, o)
		}
	}
	if c.invoker != nil {
		return c.invoker(ctx, method, req, reply, c.cc, opts...)
	}
	s, err := c.start(ctx, unaryCall, method, req, opts)
	if err != nil {
		return err
	}
	return s.RecvMsg(reply)
}
