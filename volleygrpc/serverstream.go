package volleygrpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/volley/volley/volleygrpc/internal/wire"
)

type streamMethod struct {
	*registrar
	name string
	impl any
	desc grpc.StreamDesc
}

// A serverStream is a grpc.ServerStream. It trusts nothing that the client sends.
type serverStream struct {
	framer
	method   *streamMethod
	ctx      context.Context // ends with the RPC
	cancel   context.CancelFunc
	received bool // a message; only RecvMsg uses it

	ending  sync.Once
	writing sync.Mutex // keeps frames in order, and is taken before mu

	mu       sync.Mutex
	response responseMetadata
}

// serve is the goroutine of one RPC. It survives a handler that panics or calls runtime.Goexit.
func (m *streamMethod) serve(conn net.Conn) {
	s := &serverStream{framer: newFramer(conn), method: m}
	s.ctx, s.cancel = context.WithCancel(s.conn.Context())
	defer conn.Close() // not sooner, since an open stream is what Shutdown and the limit on streams count
	request, err := s.readOpen()
	if err != nil {
		s.end(err)
		return
	}
	if request.Timeout > 0 {
		var cancel context.CancelFunc
		s.ctx, cancel = context.WithTimeout(s.ctx, request.Timeout)
		defer cancel()
		context.AfterFunc(s.ctx, func() { _ = conn.SetDeadline(time.Unix(0, 0)) }) // which interrupts reads and writes
	}
	s.ctx = withRPC(peer.NewContext(s.ctx, s.peer()), (*transportStream)(s), request.Metadata)
	returned := false
	defer func() {
		if !returned {
			s.conn.Logger().Error("volley: a handler has panicked", "method", m.name, "panic", recover(), "stack", string(debug.Stack()))
			s.end(errPanicked)
		}
	}()
	err = handlerStatus(m.handle(s)).Err()
	returned = true
	s.end(err)
}

// handle leaves a method that streams in neither direction to the unary interceptors, as grpc-go does.
func (m *streamMethod) handle(s *serverStream) error {
	if m.streamServer == nil || !m.desc.ClientStreams && !m.desc.ServerStreams {
		return m.desc.Handler(m.impl, s)
	}
	info := &grpc.StreamServerInfo{FullMethod: m.name, IsClientStream: m.desc.ClientStreams, IsServerStream: m.desc.ServerStreams}
	return m.streamServer(m.impl, s, info, m.desc.Handler)
}

// readOpen takes the first frame. Its error is a status.
func (s *serverStream) readOpen() (request wire.Request, _ error) {
	kind, length, err := s.in.Next()
	if err != nil || kind != wire.Open || s.readEnvelope(length, request.ParseOpen) != nil {
		return request, errMalformed // if the stream has broken instead, nobody gets this
	}
	s.codec = s.method.codecFor(request.Subtype)
	if request.Compressor != "" {
		s.compressor = encoding.GetCompressor(request.Compressor)
		if s.compressor == nil {
			return request, status.Errorf(codes.Unimplemented, "volleygrpc: the server has no compressor %q", request.Compressor)
		}
	}
	return request, nil
}

// end sends the status of err, which is one or nil, and closes both halves of the stream. A later call only waits for that.
func (s *serverStream) end(err error) { s.ending.Do(func() { s.sendStatus(err) }) }

func (s *serverStream) sendStatus(err error) {
	s.mu.Lock()
	s.response.ended = true
	s.mu.Unlock()
	defer func() {
		_ = s.conn.CloseWrite() // it fails only if the handler has returned
		s.cancel()
	}()
	_ = s.conn.CloseRead() // a client may have to finish sending before it makes room for the status
	s.writing.Lock()
	defer s.writing.Unlock()
	b := newBuffer()
	defer b.release()
	last := wire.Response{Trailer: s.response.trailer, Status: status.Convert(err)} // nothing changes an ended response
	var headerErr, endErr error
	if !s.response.headerSent && s.response.header != nil {
		first := wire.Response{Header: s.response.header}
		b.bytes, headerErr = appendEnvelopeFrame(b.bytes, wire.Header, first.Append)
	}
	b.bytes, endErr = appendEnvelopeFrame(b.bytes, wire.End, last.Append)
	if err := cmp.Or(headerErr, endErr); err != nil {
		last = wire.Response{Status: status.Convert(err)}
		b.bytes, _ = appendEnvelopeFrame(b.bytes[:0], wire.End, last.Append)
	}
	_, _ = s.conn.Write(b.bytes) // it fails only if the client has left or the deadline has passed
}

// interruption returns a status once the RPC cannot go on, and nil until then.
func (s *serverStream) interruption() error {
	if err := s.ctx.Err(); err != nil {
		return contextError(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.response.ended {
		return contextError(context.Canceled)
	}
	return nil
}

// streamError makes a status of an error in reading or writing.
func (s *serverStream) streamError(err error) error {
	return cmp.Or(s.interruption(), internalError(err))
}

// endOn ends the RPC if err is a failure of the stream's own, whatever the handler goes on to return. It returns err.
func (s *serverStream) endOn(err error) error {
	if err != nil && s.ctx.Err() == nil {
		s.end(err)
	}
	return err
}

func (s *serverStream) Context() context.Context { return s.ctx }

func (s *serverStream) SetHeader(md metadata.MD) error {
	if err := wire.CheckMetadata(md); err != nil {
		return internalError(err)
	}
	return (*transportStream)(s).SetHeader(md)
}

func (s *serverStream) SendHeader(md metadata.MD) error {
	if err := wire.CheckMetadata(md); err != nil {
		return internalError(err)
	}
	return (*transportStream)(s).SendHeader(md)
}

// SetTrailer does nothing once the RPC has ended.
func (s *serverStream) SetTrailer(md metadata.MD) { _ = (*transportStream)(s).SetTrailer(md) }

func (s *serverStream) SendMsg(message any) error {
	b := newBuffer()
	defer b.release()
	if err := s.encodeMessage(b, message); err != nil {
		return s.endOn(err)
	}
	return s.endOn(s.writeMessage(b.bytes))
}

func (s *serverStream) writeMessage(frame []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.interruption(); err != nil {
		return err
	}
	if err := s.writeHeader(nil); err != nil && !errors.Is(err, errHeaderSent) {
		return err
	}
	return s.write(frame)
}

// writeHeader adds md to the header, and sends that. It needs the lock for writing.
func (s *serverStream) writeHeader(md metadata.MD) error {
	s.mu.Lock()
	err := s.response.completeHeader(md)
	first := wire.Response{Header: s.response.header}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	b := newBuffer()
	defer b.release()
	if b.bytes, err = appendEnvelopeFrame(b.bytes, wire.Header, first.Append); err != nil {
		return err
	}
	return s.write(b.bytes)
}

func (s *serverStream) write(frame []byte) error {
	if _, err := s.conn.Write(frame); err != nil {
		return s.streamError(err)
	}
	return nil
}

func (s *serverStream) RecvMsg(message any) error {
	length, found, err := s.nextMessage()
	single := !s.method.desc.ClientStreams
	switch {
	case err != nil:
		return s.endOn(err)
	case !found && single && !s.received:
		return s.endOn(errNoRequest)
	case !found:
		return io.EOF
	}
	err = s.readRequest(length, message)
	s.received = true
	if err != nil || !single {
		return s.endOn(err)
	}
	if _, found, err = s.nextMessage(); found {
		err = errManyRequests
	}
	return s.endOn(err)
}

// freeLength is that of the longest message that needs no reservation.
const freeLength = 16 << 10

// readRequest is readMessage, within a bound on what all of a client's streams hold. Otherwise each could stop just before the end of
// a message of the greatest length.
func (s *serverStream) readRequest(length int, message any) error {
	if length > freeLength && length <= s.recvLimit {
		if err := s.conn.Reserve(s.ctx, length); err != nil {
			return contextError(err)
		}
		defer s.conn.Release(length)
	}
	return s.readMessage(length, message, s.streamError)
}

// nextMessage finds none once the client has closed its half. Its error is a status.
func (s *serverStream) nextMessage() (length int, found bool, _ error) {
	if err := s.interruption(); err != nil {
		return 0, false, err
	}
	switch kind, length, err := s.in.Next(); {
	case errors.Is(err, io.EOF): // a cancelled stream ends like this too
		return 0, false, s.interruption()
	case err != nil:
		return 0, false, s.streamError(err)
	case kind != wire.Message:
		return 0, false, errMalformed
	default:
		return length, true, nil
	}
}

// A transportStream is a serverStream as a grpc.ServerTransportStream, whose SetTrailer has another signature.
type transportStream serverStream

func (t *transportStream) Method() string { return t.method.name }

func (t *transportStream) SetHeader(md metadata.MD) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.response.addHeader(md)
}

func (t *transportStream) SendHeader(md metadata.MD) error {
	s := (*serverStream)(t)
	s.writing.Lock()
	err := s.interruption()
	if err == nil {
		err = s.writeHeader(md)
	}
	s.writing.Unlock()
	if errors.Is(err, errHeaderSent) {
		return err
	}
	return s.endOn(err)
}

func (t *transportStream) SetTrailer(md metadata.MD) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.response.addTrailer(md)
}
