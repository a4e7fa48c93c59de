package volleygrpc

import (
	"context"
	"log/slog"
	"net"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/peer"

	"github.com/volley/volley/volleygrpc/internal/wire"
)

// A serviceStream is what package service returns from DialStream, and from a listener's Accept.
type serviceStream interface {
	net.Conn
	// CloseWrite lets the peer read io.EOF after what was written.
	CloseWrite() error
	// CloseRead drops what the peer writes.
	CloseRead() error
	// Context ends when either end closes the stream or the connection ends, before Read or Write fails for that reason.
	Context() context.Context
	// MaxMessage returns each end's service.WithMaxMessage.
	MaxMessage() (ours, theirs int)
	// Logger returns the Process's.
	Logger() *slog.Logger
	// Reserve waits, at a server, until the client's streams may hold n more bytes. Release undoes it.
	Reserve(ctx context.Context, n int) error
	Release(n int)
}

// A framer is what the two ends of a streaming RPC have in common. One goroutine may read while another writes.
type framer struct {
	conn                 serviceStream
	in                   wire.Reader
	codec                codec
	compressor           encoding.Compressor // or nil
	sendLimit, recvLimit int
}

func newFramer(conn net.Conn) framer {
	f := framer{conn: conn.(serviceStream), in: wire.NewReader(conn)}
	f.recvLimit, f.sendLimit = f.conn.MaxMessage()
	return f
}

func (f *framer) peer() *peer.Peer {
	return &peer.Peer{Addr: f.conn.RemoteAddr(), LocalAddr: f.conn.LocalAddr()}
}

// encodeMessage fills b, which is empty, with a frame. Its error is a status.
func (f *framer) encodeMessage(b *buffer, message any) (err error) {
	b.bytes = wire.BeginFrame(b.bytes, wire.Message)
	if f.compressor == nil {
		b.bytes, err = marshal(f.codec, b.bytes, message)
	} else {
		b.bytes, err = marshalCompressed(f.codec, f.compressor, b.bytes, message)
	}
	if err != nil {
		return err
	}
	if length := len(b.bytes) - wire.PrefixSize; length > f.sendLimit {
		return tooLong(length, f.sendLimit)
	}
	wire.EndFrame(b.bytes)
	return nil
}

// readMessage takes the body of a frame. Its error is a status, and toStatus makes one of an error in reading.
func (f *framer) readMessage(length int, message any, toStatus func(error) error) error {
	if length > f.recvLimit {
		return tooLong(length, f.recvLimit)
	}
	b := newBuffer()
	defer b.release()
	switch body, err := f.in.Body(length, &b.bytes); {
	case err != nil:
		return toStatus(err)
	case f.compressor != nil:
		return unmarshalCompressed(f.codec, f.compressor, body, f.recvLimit, message)
	default:
		return unmarshal(f.codec, body, message)
	}
}

// readEnvelope gives the body of a frame to parse.
func (f *framer) readEnvelope(length int, parse func([]byte) error) error {
	var scratch []byte
	body, err := f.in.Body(length, &scratch)
	if err != nil {
		return err
	}
	return parse(body)
}

// appendEnvelopeFrame has appendBody write the body. Its error is a status.
func appendEnvelopeFrame(b []byte, kind wire.Kind, appendBody func([]byte) ([]byte, error)) ([]byte, error) {
	longer, err := appendBody(wire.BeginFrame(b, kind))
	if err != nil {
		return b, internalError(err)
	}
	wire.EndFrame(longer[len(b):])
	return longer, nil
}
