package volleygrpc_test

import (
	"context"
	"io"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

// waiting is a handler that says when it has started, and then how its context has ended.
func waiting() (impl pb.TestServiceServer, started <-chan struct{}, ended <-chan error) {
	starts, ends := make(chan struct{}, 1), make(chan error, 1)
	return handling(func(ctx context.Context) error {
		derived, cancel := context.WithCancel(ctx)
		defer cancel()
		starts <- struct{}{}
		<-derived.Done()
		ends <- ctx.Err()
		return ctx.Err()
	}), starts, ends
}

func TestWhatEndsAnRPCEndsItsHandler(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*rig, context.CancelFunc) error
		code codes.Code
	}{
		"cancellation":      {func(_ *rig, cancel context.CancelFunc) error { cancel(); return nil }, codes.Canceled},
		"the client closes": {func(r *rig, _ context.CancelFunc) error { return r.client.Close() }, codes.Canceled},
		"the server closes": {func(r *rig, _ context.CancelFunc) error { return r.server.Close() }, codes.Unavailable},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, call rpc) {
				impl, started, ended := waiting()
				r := newRig(t, impl, setup{})
				ctx, cancel := context.WithCancel(r.ctx)
				defer cancel()
				result := make(chan error)
				// On a stream, this is more than the client can send to a handler that does not read.
				go func() { result <- call(ctx, r, 1<<20, 0) }()
				<-started
				require.NoError(t, c.end(r, cancel))
				assertCode(t, c.code, <-result)
				assert.Equal(t, context.Canceled, <-ended)
			})
		})
	}
}

func TestDeadline(t *testing.T) {
	eachKind(t, func(t *testing.T, call rpc) {
		has := make(chan bool, 1)
		r := newRig(t, handling(func(ctx context.Context) error {
			_, ok := ctx.Deadline()
			has <- ok
			return nil
		}), setup{})
		require.NoError(t, call(r.ctx, r, 0, 0))
		assert.True(t, <-has)
		require.NoError(t, call(context.Background(), r, 0, 0))
		assert.False(t, <-has)
		assertCode(t, codes.Canceled, call(testenv.Ended(), r, 0, 0))

		impl, _, _ := waiting()
		r = newRig(t, impl, setup{})
		ctx, cancel := context.WithTimeout(r.ctx, 5*time.Millisecond)
		defer cancel()
		assertCode(t, codes.DeadlineExceeded, call(ctx, r, 0, 0))
		assert.NoError(t, r.server.Shutdown(r.ctx), "the handler has returned")
	})
}

func TestAContextEndsWithItsHandler(t *testing.T) {
	eachKind(t, func(t *testing.T, call rpc) {
		for _, watches := range []bool{false, true} {
			kept := make(chan context.Context, 1)
			r := newRig(t, handling(func(ctx context.Context) error {
				if watches {
					assert.NotNil(t, ctx.Done())
				}
				kept <- ctx
				return ctx.Err()
			}), setup{})
			require.NoError(t, call(context.Background(), r, 0, 0))
			ctx := <-kept
			<-ctx.Done()
			assert.Equal(t, context.Canceled, ctx.Err())
			assert.Equal(t, context.Canceled, context.Cause(ctx))
			assertCode(t, codes.Internal, grpc.SetTrailer(ctx, metadata.Pairs("t", "late")))
		}
	})
}

func TestACancelledStreamIsNotWhole(t *testing.T) {
	ended := make(chan error)
	r := newRig(t, streaming(func(s duplexServer) error {
		assert.NoError(t, s.SendHeader(nil))
		_, err := s.Recv()
		ended <- err
		ended <- s.Send(&pb.StreamingOutputCallResponse{})
		return nil
	}), setup{})
	ctx, cancel := context.WithCancel(r.ctx)
	finished := make(chan error, 1)
	stream := r.duplex(ctx, t, grpc.OnFinish(func(err error) { finished <- err }))
	_, err := stream.Header()
	require.NoError(t, err)
	cancel()
	require.NoError(t, stream.CloseSend())
	assertCode(t, codes.Canceled, <-ended)
	assertCode(t, codes.Canceled, <-ended)
	assertCode(t, codes.Canceled, <-finished)
}

// A client may have 1,024 streams open.
func TestStreamsAreReleased(t *testing.T) {
	r := newRig(t, interopServer{}, setup{})
	for range 1100 {
		ctx, cancel := context.WithCancel(r.ctx)
		abandoned := r.duplex(ctx, t)
		cancel()
		<-abandoned.Context().Done()

		stream := r.duplex(context.Background(), t)
		assertEnd(t, stream)
		require.Error(t, stream.Context().Err())
	}
}

func TestAHandlerThatReturnsStopsTheSender(t *testing.T) {
	r := newRig(t, handling(func(context.Context) error { return status.Error(codes.OutOfRange, "enough") }), setup{})
	stream := r.duplex(r.ctx, t)
	var err error
	for err == nil {
		err = stream.Send(ask(64 << 10))
	}
	assert.Same(t, io.EOF, err)
	assertCode(t, codes.OutOfRange, drain(stream))
}

func TestShutdownWaitsForAStream(t *testing.T) {
	r := newRig(t, interopServer{}, setup{})
	stream := r.duplex(r.ctx, t)
	done := make(chan error, 1)
	go func() { done <- r.server.Shutdown(r.ctx) }()
	for r.client.Transport() != "" { // until the client has heard of it
		require.NoError(t, stream.Send(ask(1, 2)))
		assertResponses(t, stream.Recv, 2)
	}
	eachKind(t, func(t *testing.T, call rpc) {
		assertCode(t, codes.Unavailable, call(r.ctx, r, 0, 0, grpc.WaitForReady(false)))
	})
	eachKind(t, func(t *testing.T, call rpc) {
		ctx, cancel := context.WithTimeout(r.ctx, time.Millisecond)
		defer cancel()
		assertCode(t, codes.DeadlineExceeded, call(ctx, r, 0, 0))
	})
	require.NoError(t, stream.Send(ask(1, largeResponse)))
	assertResponses(t, stream.Recv, largeResponse)
	assert.Empty(t, done)
	assertEnd(t, stream)
	assert.NoError(t, <-done)
}

type lines chan string

func (l lines) Write(b []byte) (int, error) {
	l <- string(b)
	return len(b), nil
}

func TestAPanicStaysInItsRPC(t *testing.T) {
	logged, actions := make(lines, 16), make(chan func(), 1)
	logger := slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelError}))
	r := newRig(t, handling(func(context.Context) error {
		(<-actions)()
		return nil
	}), setup{process: []volley.Option{volley.WithLogger(logger)}})
	eachKind(t, func(t *testing.T, call rpc) {
		for inLog, action := range map[string]func(){"a private detail": func() { panic("a private detail") }, "Goexit": runtime.Goexit} {
			actions <- action
			assert.ErrorIs(t, call(r.ctx, r, 0, 0), status.Error(codes.Internal, "the handler panicked"))
			line := <-logged
			assert.True(t, strings.Contains(line, inLog) && strings.Contains(line, "grpc.testing.TestService"), line)
		}
		actions <- func() {}
		assert.NoError(t, call(r.ctx, r, 0, 0))
	})
}

func TestAHandlerCountsUntilItReturnsThoughItsRPCHasFailed(t *testing.T) {
	failed, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	r := newRig(t, streaming(func(stream duplexServer) error {
		_, err := stream.Recv()
		<-stream.Context().Done()
		close(failed)
		<-release
		return err
	}), setup{})
	r.exchange(t, "\x01\x01\x00\x00\x00\x00"+"\x09\x00\x00\x00\x00", false)
	<-failed
	brief, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, r.server.Shutdown(brief), context.DeadlineExceeded)
}
