package volleygrpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/volley/volley/volleygrpc/internal/wire"
)

// A clientStream is a grpc.ClientStream. It has no goroutine: frames are read by Header and RecvMsg.
type clientStream struct {
	framer
	desc   *grpc.StreamDesc
	opts   []grpc.CallOption
	ctx    context.Context // ends when the RPC does
	cancel context.CancelFunc

	sendClosed atomic.Bool
	firstFrame sync.Once
	received   bool // a message; only RecvMsg uses it

	mu              sync.Mutex
	stopWatching    func() bool
	header, trailer metadata.MD
	outcome         error // nil until the end, and then io.EOF or a status
}

// open starts an RPC on a stream. If it fails, it has reported the finish.
func (c *clientConn) open(ctx context.Context, settings *callSettings, desc *grpc.StreamDesc, method string, opts []grpc.CallOption) (*clientStream, error) {
	conn, err := c.client.DialStream(ctx, method)
	if err != nil {
		return nil, reportFinish(opts, clientError(err))
	}
	if deadline, ok := ctx.Deadline(); ok {
		settings.request.Timeout = max(time.Until(deadline), 1)
	}
	b := newBuffer()
	defer b.release()
	if b.bytes, err = appendEnvelopeFrame(b.bytes, wire.Open, settings.request.Append); err != nil {
		conn.Close()
		return nil, reportFinish(opts, err)
	}
	s := &clientStream{framer: newFramer(conn), desc: desc, opts: slices.Clone(opts)}
	s.codec, s.compressor = settings.codec, settings.compressor
	s.sendLimit, s.recvLimit = min(s.sendLimit, settings.sendLimit), min(s.recvLimit, settings.recvLimit)
	s.ctx, s.cancel = context.WithCancel(peer.NewContext(ctx, s.peer()))
	s.mu.Lock()
	s.stopWatching = context.AfterFunc(s.ctx, func() { _ = s.finish(contextError(s.ctx.Err()), nil) })
	s.mu.Unlock()
	s.write(b.bytes)
	return s, nil
}

// finish ends the RPC and releases the stream. It keeps the first outcome, and returns that.
func (s *clientStream) finish(outcome error, trailer metadata.MD) error {
	s.mu.Lock()
	if first := s.outcome; first != nil {
		s.mu.Unlock()
		return first
	}
	s.outcome, s.trailer = outcome, trailer
	storeResults(s.opts, s.header, s.trailer, s.peer())
	s.stopWatching()
	s.mu.Unlock()
	defer s.cancel()
	s.conn.Close()
	_ = reportFinish(s.opts, errorOf(outcome))
	return outcome
}

// endedWith returns the outcome, or nil if there is none yet. It ends the RPC if the context has ended.
func (s *clientStream) endedWith() error {
	if err := s.ctx.Err(); err != nil {
		return s.finish(contextError(err), nil)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outcome
}

func (s *clientStream) hasEnded() bool { return s.endedWith() != nil }

// write leaves it to RecvMsg to say why it has failed.
func (s *clientStream) write(frame []byte) (written bool) {
	_, err := s.conn.Write(frame)
	return err == nil
}

// readError makes a status of err. A server gives up at the deadline, and may do so before the timer here has fired.
func (s *clientStream) readError(err error) error {
	if deadline, ok := s.ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return contextError(context.DeadlineExceeded)
	}
	return clientError(err)
}

func (s *clientStream) Context() context.Context { return s.ctx }

func (s *clientStream) SendMsg(message any) error {
	if s.sendClosed.Load() {
		_ = s.finish(errSendClosed, nil)
		return errSendClosed
	}
	b := newBuffer()
	defer b.release()
	if err := s.encodeMessage(b, message); err != nil {
		_ = s.finish(err, nil)
		return err
	}
	written := !s.hasEnded() && s.write(b.bytes)
	switch {
	case !s.desc.ClientStreams: // generated code would take io.EOF for the RPC's error, and never ask for the status
		return s.CloseSend()
	case !written:
		return io.EOF
	}
	return nil
}

// CloseSend sends nothing once the context has ended, or the server would take a cancelled stream for a whole one.
func (s *clientStream) CloseSend() error {
	s.sendClosed.Store(true)
	if !s.hasEnded() {
		_ = s.conn.CloseWrite() // RecvMsg reports a stream that has broken
	}
	return nil
}

// Header returns nil if the RPC has ended without one. RecvMsg then has the status.
func (s *clientStream) Header() (metadata.MD, error) {
	s.awaitHeader()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.header == nil {
		return nil, nil
	}
	return s.header.Copy(), nil
}

func (s *clientStream) Trailer() metadata.MD {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.trailer.Copy()
}

// awaitHeader returns when there is a header or an outcome.
func (s *clientStream) awaitHeader() {
	s.firstFrame.Do(func() {
		if !s.hasEnded() {
			s.readHeader()
		}
	})
}

func (s *clientStream) readHeader() {
	var response wire.Response
	kind, length, err := s.in.Next()
	switch {
	case err != nil:
	case kind == wire.Header:
		err = s.readEnvelope(length, response.ParseHeader)
	case kind == wire.End:
		_ = s.readEnd(length)
		return
	default:
		err = wire.ErrMalformed
	}
	if err != nil {
		_ = s.finish(s.readError(err), nil)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.header = response.Header
	if s.header == nil {
		s.header = emptyHeader
	}
}

// readEnd takes the body of the last frame, and returns the outcome.
func (s *clientStream) readEnd(length int) error {
	var response wire.Response
	if err := s.readEnvelope(length, response.ParseEnd); err != nil {
		return s.finish(s.readError(err), nil)
	}
	ifOK := io.EOF
	if !s.desc.ServerStreams && !s.received {
		ifOK = errNoResponse
	}
	return s.finish(cmp.Or(response.Status.Err(), ifOK), response.Trailer)
}

func (s *clientStream) RecvMsg(message any) error {
	s.awaitHeader()
	length, err := s.nextMessage()
	if err != nil {
		return err
	}
	if err := s.readMessage(length, message, s.readError); err != nil {
		return s.finish(err, nil)
	}
	s.received = true
	if s.desc.ServerStreams {
		return nil
	}
	if _, err = s.nextMessage(); err == nil {
		return s.finish(errManyResponses, nil)
	}
	return errorOf(err)
}

// errorOf returns nil for the outcome that means OK.
func errorOf(outcome error) error {
	if errors.Is(outcome, io.EOF) {
		return nil
	}
	return outcome
}

// nextMessage returns the length of one, or else the outcome.
func (s *clientStream) nextMessage() (length int, outcome error) {
	if outcome := s.endedWith(); outcome != nil {
		return 0, outcome
	}
	switch kind, length, err := s.in.Next(); {
	case err != nil:
		return 0, s.finish(s.readError(err), nil)
	case kind == wire.Message:
		return length, nil
	case kind == wire.End:
		return 0, s.readEnd(length)
	default:
		return 0, s.finish(errMalformed, nil)
	}
}
