package volleygrpc_test

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"

	"github.com/volley/volley/service"
	"github.com/volley/volley/volleygrpc/internal/wire"
)

// These tests put package service alone at one end. Package wire pins each part of an envelope.

type halfCloser interface{ CloseWrite() error }

// exchange returns all that the server sends in answer to a stream's bytes.
func (r *rig) exchange(t *testing.T, sent string, closes bool) string {
	t.Helper()
	conn, err := r.client.DialStream(r.ctx, duplexName)
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, sent)
	require.NoError(t, err)
	if closes {
		require.NoError(t, conn.(halfCloser).CloseWrite())
	}
	got, err := io.ReadAll(conn)
	require.NoError(t, err)
	return string(got)
}

// impersonate has a rig without a service give the same answer to each RPC. It returns what the client sends.
func (r *rig) impersonate(t *testing.T, reply, frames string) <-chan string {
	got := make(chan string, 1)
	r.server.Handle(unaryName, func(_ context.Context, request, room []byte) ([]byte, error) {
		got <- string(request)
		return append(room, reply...), nil
	})
	go func(l net.Listener) {
		conn, err := l.Accept()
		if !assert.NoError(t, err) {
			return
		}
		defer conn.Close()
		sent, err := io.ReadAll(conn)
		assert.NoError(t, err)
		got <- string(sent)
		_, err = io.WriteString(conn, frames)
		assert.NoError(t, err)
	}(r.server.Streams(duplexName))
	return got
}

// A change here breaks programs that were built before it.
func TestServiceProtocolVersion1(t *testing.T) {
	const (
		md       = "\x18" + echoHeader + "\x01v\x00"
		request  = "\x01" + md + "\x10\x01\x1a\x00"
		reply    = "\x03" + md + "\x00" + "\x0a\x03\x12\x01\x00"
		requests = "\x01\x1d\x00\x00\x00\x01" + md + "\x03\x06\x00\x00\x00\x12\x02\x08\x01\x1a\x00"
		replies  = "\x02\x1d\x00\x00\x00\x01" + md + "\x03\x05\x00\x00\x00\x0a\x03\x12\x01\x00" + "\x04\x02\x00\x00\x00\x02\x00"
	)
	t.Run("server", func(t *testing.T) {
		r := newRig(t, interopServer{}, setup{})
		for sent, want := range map[string]string{request: reply, "\x00": "\x00\x0a\x00", "\x00\x3a\x05\x08\x05\x12\x01m": "\x04\x05\x01m\x00"} {
			got, err := r.client.Call(r.ctx, unaryName, []byte(sent), nil)
			require.NoError(t, err)
			assert.Equal(t, want, string(got))
		}
		assert.Equal(t, replies, r.exchange(t, requests, true))
		assert.Equal(t, "\x04\x01\x00\x00\x00\x00", r.exchange(t, "\x01\x01\x00\x00\x00\x00", true))
	})
	t.Run("client", func(t *testing.T) {
		r := newRig(t, nil, setup{})
		got := r.impersonate(t, reply, replies)
		ctx := metadata.AppendToOutgoingContext(context.Background(), echoHeader, "v")
		for want, call := range map[string]rpc{request: unaryRPC, requests: streamRPC} {
			var header metadata.MD
			require.NoError(t, call(ctx, r, 0, 1, grpc.Header(&header)))
			assert.Equal(t, want, <-got)
			assert.Equal(t, metadata.Pairs(echoHeader, "v"), header)
		}
	})
}

func TestAClientThatBreaksTheProtocol(t *testing.T) {
	const open = "\x01\x01\x00\x00\x00\x00"
	r := newRig(t, interopServer{}, setup{})
	for name, c := range map[string]struct {
		sent   string
		closes bool
		code   codes.Code
	}{
		"nothing":               {"", true, codes.Internal},
		"no Open":               {"\x03\x00\x00\x00\x00", false, codes.Internal},
		"a long Open":           {"\x01\x00\x00\x10\x00", false, codes.Internal},
		"an unknown flag":       {"\x01\x01\x00\x00\x00\x80", false, codes.Internal},
		"an unknown compressor": {"\x01\x03\x00\x00\x00\x08\x01z", false, codes.Unimplemented},
		"bad compression":       {"\x01\x06\x00\x00\x00\x08\x04gzip\x03\x01\x00\x00\x00x", false, codes.Internal},
		"a second Open":         {open + open, false, codes.Internal},
		"half a prefix":         {open + "\x03\x00", true, codes.Internal},
		"half a message":        {open + "\x03\x09\x00\x00\x00x", true, codes.Internal},
		"a bad message":         {open + "\x03\x01\x00\x00\x00\xff", false, codes.Internal},
		"a long message":        {open + "\x03\x01\x00\x00\x04", false, codes.ResourceExhausted},
	} {
		t.Run(name, func(t *testing.T) {
			var response wire.Response
			require.NoError(t, response.ParseEnd([]byte(r.exchange(t, c.sent, c.closes)[wire.PrefixSize:])))
			assertCode(t, c.code, response.Status.Err())
		})
	}
	for _, request := range []string{"", "\x04\x01", "\x01\x01K\x00\x00", "\x00\xff"} {
		reply, err := r.client.Call(r.ctx, unaryName, []byte(request), nil)
		require.NoError(t, err)
		var response wire.Response
		_, err = response.ParseReply(reply)
		require.NoError(t, err)
		assertCode(t, codes.Internal, response.Status.Err())
	}
	assert.NoError(t, streamRPC(r.ctx, r, 1, 1))
}

func TestTheServerKeepsADeadlineByItself(t *testing.T) {
	ended := make(chan error, 2)
	r := newRig(t, streaming(func(s duplexServer) error {
		go func() {
			_, err := s.Recv()
			ended <- err
		}()
		ended <- s.Send(&pb.StreamingOutputCallResponse{Payload: payload(1 << 20)})
		return nil
	}), setup{})
	conn, err := r.client.DialStream(r.ctx, duplexName)
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "\x01\x05\x00\x00\x00\x04\x80\x80\x80\x04") // 8 ms, and then it neither sends nor reads
	require.NoError(t, err)
	assertCode(t, codes.DeadlineExceeded, <-ended)
	assertCode(t, codes.DeadlineExceeded, <-ended)
}

func TestAServerThatBreaksTheProtocol(t *testing.T) {
	const header = "\x02\x01\x00\x00\x00\x00"
	for name, c := range map[string]struct {
		reply, frames string
		code          codes.Code // of the stream
	}{
		"nothing":        {"", "", codes.Unavailable},
		"out of order":   {"\x80", "\x03\x00\x00\x00\x00", codes.Internal},
		"repeated":       {"\x04\x00\x00\x00", header + header, codes.Internal},
		"cut short":      {"\x01\x01", header + "\x04\x02\x00\x00\x00\x04", codes.Internal},
		"a long message": {"\x00\xff", header + "\x03\xff\xff\xff\x7f", codes.ResourceExhausted},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil, setup{})
			got := r.impersonate(t, c.reply, c.frames)
			assertCode(t, codes.Internal, unaryRPC(r.ctx, r, 0, 0))
			<-got
			assertCode(t, c.code, streamRPC(r.ctx, r, 0, 0))
		})
	}
}

func TestMessagesThatAreNeverFinishedHoldBoundedMemory(t *testing.T) {
	const limit = 8 << 20
	r := newRig(t, interopServer{}, setup{server: []service.Option{service.WithMaxMessage(limit)}})
	unfinished := append([]byte("\x01\x01\x00\x00\x00\x00"+"\x03\x00\x00\x80\x00"), make([]byte, limit-1)...)
	written := make(chan net.Conn)
	for range 3 {
		conn, err := r.client.DialStream(r.ctx, duplexName)
		require.NoError(t, err)
		go func() {
			_, err := conn.Write(unfinished)
			assert.NoError(t, err)
			written <- conn
		}()
	}
	first, second := <-written, <-written
	require.NoError(t, streamRPC(r.ctx, r, 100, 100), "a short message passes")
	require.NoError(t, unaryRPC(r.ctx, r, limit-100, 0), "and so does a call, which is as long as the third write")
	select {
	case <-written:
		assert.Fail(t, "the server has taken a third")
	default:
		first.Close()
		(<-written).Close()
	}
	second.Close()
}
