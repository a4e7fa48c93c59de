package volleygrpc

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/volley/volley/service"
	"github.com/volley/volley/volleygrpc/internal/wire"
)

// NewConn is for a generated NewXClient. ErrInterrupted is codes.Unavailable.
//
// With no connection an RPC waits for one, unless it is given grpc.WaitForReady(false).
func NewConn(c *service.Client, opts ...Option) grpc.ClientConnInterface {
	conn := &clientConn{client: c, options: newOptions(opts), codec: defaultCodec()}
	conn.invoker = conn.invoke
	return conn
}

type clientConn struct {
	options
	client  *service.Client
	codec   codec
	invoker grpc.UnaryInvoker // made once, so that a call does not allocate it
}

func (c *clientConn) Invoke(ctx context.Context, method string, in, out any, opts ...grpc.CallOption) error {
	if c.unaryClient != nil {
		return c.unaryClient(ctx, method, in, out, nil, c.invoker, opts...)
	}
	return c.invoke(ctx, method, in, out, nil, opts...)
}

func (c *clientConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if c.streamClient != nil {
		return c.streamClient(ctx, desc, nil, method, c.newStream, opts...)
	}
	return c.newStream(ctx, desc, nil, method, opts...)
}

// invoke takes a stream for what a call cannot do: only a stream knows its peer and the limit on a decompressed message, and only
// a stream reaches a streaming method.
func (c *clientConn) invoke(ctx context.Context, method string, in, out any, _ *grpc.ClientConn, opts ...grpc.CallOption) error {
	var settings callSettings
	if err := c.configure(ctx, &settings, method, opts, c.unaryClient != nil); err != nil {
		return reportFinish(opts, err)
	}
	if !settings.wantsPeer && settings.compressor == nil {
		if found, err := c.call(ctx, &settings, method, in, out, opts); found {
			return reportFinish(opts, err)
		}
	}
	s, err := c.open(ctx, &settings, &grpc.StreamDesc{}, method, opts)
	if err != nil {
		return err
	}
	if err := s.SendMsg(in); err != nil {
		return err
	}
	return s.RecvMsg(out)
}

// call makes a unary RPC, unless the server has no unary method of that name.
func (c *clientConn) call(ctx context.Context, settings *callSettings, method string, in, out any, opts []grpc.CallOption) (found bool, err error) {
	b := newBuffer()
	defer b.release()
	if err := encodeRequest(b, settings, in); err != nil {
		return true, err
	}
	// The reply goes after the request, so one buffer serves both.
	sent := len(b.bytes)
	var response wire.Response
	b.bytes, err = c.client.Call(ctx, method, b.bytes, b.bytes)
	switch {
	case err == nil:
		err = decodeReply(b.bytes[sent:], settings, &response, out)
	case errors.Is(err, service.ErrNotFound):
		return false, nil
	default:
		err = clientError(err)
	}
	storeResults(opts, response.Header, response.Trailer, nil)
	return true, err
}

func encodeRequest(b *buffer, settings *callSettings, message any) error {
	envelope, err := settings.request.Append(b.bytes)
	if err != nil {
		return internalError(err)
	}
	b.bytes, err = marshal(settings.codec, envelope, message)
	if length := len(b.bytes) - len(envelope); err == nil && length > settings.sendLimit {
		return tooLong(length, settings.sendLimit)
	}
	return err
}

// emptyHeader stands for the header that a message implies. Nothing writes to it.
var emptyHeader = metadata.MD{}

func decodeReply(reply []byte, settings *callSettings, response *wire.Response, message any) error {
	data, err := response.ParseReply(reply)
	switch {
	case err != nil:
		*response = wire.Response{}
		return errMalformed
	case response.Status != nil:
		return cmp.Or(response.Status.Err(), errNoResponse)
	case response.Header == nil:
		response.Header = emptyHeader
	}
	if len(data) > settings.recvLimit {
		return tooLong(len(data), settings.recvLimit)
	}
	return unmarshal(settings.codec, data, message)
}

func (c *clientConn) newStream(
	ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	var settings callSettings
	if err := c.configure(ctx, &settings, method, opts, c.streamClient != nil); err != nil {
		return nil, reportFinish(opts, err)
	}
	s, err := c.open(ctx, &settings, desc, method, opts)
	if err != nil {
		return nil, err
	}
	return s, nil
}
