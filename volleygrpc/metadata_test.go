package volleygrpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

func TestIncomingMetadata(t *testing.T) {
	eachKind(t, func(t *testing.T, call rpc) {
		got := make(chan metadata.MD, 1)
		r := newRig(t, handling(func(ctx context.Context) error {
			md, ok := metadata.FromIncomingContext(ctx)
			assert.True(t, ok)
			_, ok = metadata.FromOutgoingContext(ctx)
			assert.False(t, ok)
			method, _ := grpc.Method(ctx)
			assert.Contains(t, []string{unaryName, duplexName}, method)
			got <- md
			return nil
		}), setup{})
		require.NoError(t, call(r.ctx, r, 0, 0))
		assert.Equal(t, metadata.MD{}, <-got)

		ctx := metadata.NewOutgoingContext(r.ctx, metadata.Pairs("a", "1", "b-bin", "\x00\xff", "grpc-status", "5", ":path", "/x"))
		require.NoError(t, call(metadata.AppendToOutgoingContext(ctx, "A", "", "a", "3"), r, 0, 0))
		assert.Equal(t, metadata.MD{"a": {"1", "", "3"}, "b-bin": {"\x00\xff"}}, <-got)

		for _, bad := range []metadata.MD{{"": {"v"}}, {"a b": {"v"}}, {"k": {"é"}}, {"k": {"\n"}}, {"k": {strings.Repeat("v", 64<<10)}}} {
			assertCode(t, codes.Internal, call(metadata.NewOutgoingContext(r.ctx, bad), r, 0, 0))
		}
		assert.Empty(t, got)
	})
}

func TestHeaderAndTrailer(t *testing.T) {
	pairs := metadata.Pairs
	for name, c := range map[string]struct {
		handler         handler
		code            codes.Code
		header, trailer metadata.MD
	}{
		"joined": {func(ctx context.Context) error {
			return errors.Join(grpc.SetHeader(ctx, pairs("h", "1")), grpc.SendHeader(ctx, pairs("h", "2")),
				grpc.SetTrailer(ctx, pairs("t", "1")), grpc.SetTrailer(ctx, pairs("t", "é")))
		}, codes.OK, pairs("h", "1", "h", "2"), pairs("t", "1", "t", "é")},
		"with an error": {func(ctx context.Context) error {
			return errors.Join(grpc.SetHeader(ctx, pairs("h", "1")), grpc.SetTrailer(ctx, pairs("t", "1")), io.ErrNoProgress)
		}, codes.Unknown, pairs("h", "1"), pairs("t", "1")},
		"an error alone": {func(context.Context) error { return io.EOF }, codes.Unknown, nil, pairs()},
		"set too late": {func(ctx context.Context) error {
			return errors.Join(grpc.SendHeader(ctx, nil), grpc.SetHeader(ctx, pairs("h", "1")))
		}, codes.Internal, pairs(), pairs()},
		"sent twice": {func(ctx context.Context) error {
			return errors.Join(grpc.SendHeader(ctx, nil), grpc.SendHeader(ctx, nil))
		}, codes.Internal, pairs(), pairs()},
		"a bad header":  {func(ctx context.Context) error { return grpc.SetHeader(ctx, pairs("h h", "")) }, codes.Internal, nil, pairs()},
		"a bad trailer": {func(ctx context.Context) error { return grpc.SetTrailer(ctx, pairs("t", "\n")) }, codes.Internal, nil, pairs()},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, handling(c.handler), setup{})
			eachKind(t, func(t *testing.T, call rpc) {
				header, trailer := pairs("stale", ""), pairs("stale", "")
				assertCode(t, c.code, call(r.ctx, r, 0, 0, grpc.Header(&header), grpc.Trailer(&trailer)))
				assert.Equal(t, c.header, header)
				assert.Equal(t, c.trailer, trailer)
			})
		})
	}
}

func TestAMessageSendsTheHeader(t *testing.T) {
	r := newRig(t, streaming(func(s duplexServer) error {
		assertCode(t, codes.Internal, s.SetHeader(metadata.Pairs("h", "é")))
		assertCode(t, codes.Internal, s.SendHeader(metadata.Pairs("h", "é")))
		assert.NoError(t, s.SetHeader(metadata.Pairs("h", "1")))
		assert.NoError(t, s.Send(&pb.StreamingOutputCallResponse{}))
		assertCode(t, codes.Internal, s.SendHeader(nil))
		s.SetTrailer(metadata.Pairs("t", "1"))
		_, err := s.Recv()
		assert.Same(t, io.EOF, err)
		return nil
	}), setup{})
	stream := r.duplex(r.ctx, t)
	ended := make(chan error)
	go func() { ended <- drain(stream) }()
	header, err := stream.Header() // while Recv waits
	assert.NoError(t, err)
	assert.Equal(t, metadata.Pairs("h", "1"), header)
	require.NoError(t, stream.CloseSend())
	assert.NoError(t, <-ended)
	assert.Equal(t, metadata.Pairs("t", "1"), stream.Trailer())
}

func TestHeaderLeavesTheStatusToRecv(t *testing.T) {
	r := newRig(t, handling(func(context.Context) error { return status.Error(codes.NotFound, "gone") }), setup{})
	stream := r.duplex(r.ctx, t)
	header, err := stream.Header()
	assert.NoError(t, err)
	assert.Nil(t, header)
	assert.Same(t, io.EOF, stream.Send(ask(0)))
	assertCode(t, codes.NotFound, drain(stream))
	assertCode(t, codes.NotFound, drain(stream))
}

func TestAHandlersErrorBecomesAStatus(t *testing.T) {
	detailed, err := status.New(codes.Aborted, "try later").WithDetails(payload(3), &pb.EchoStatus{Message: "more"})
	require.NoError(t, err)
	returns := make(chan error, 1)
	r := newRig(t, handling(func(context.Context) error { return <-returns }), setup{})
	eachKind(t, func(t *testing.T, call rpc) {
		for returned, want := range map[error]*status.Status{
			detailed.Err():                                detailed,
			errors.New("plain"):                           status.New(codes.Unknown, "plain"),
			errors.New("a\xff\xfeb"):                      status.New(codes.Unknown, "a\ufffd\ufffdb"),
			context.Canceled:                              status.New(codes.Canceled, "context canceled"),
			status.Error(99, ""):                          status.New(99, ""),
			fmt.Errorf("x: %w", context.DeadlineExceeded): status.New(codes.DeadlineExceeded, "x: context deadline exceeded"),
			fmt.Errorf("x: %w", status.Error(codes.NotFound, "y")): status.New(codes.NotFound, "x: rpc error: code = NotFound desc = y"),
		} {
			returns <- returned
			got := status.Convert(call(r.ctx, r, 0, 0)).Proto()
			assert.True(t, proto.Equal(want.Proto(), got), "got %v for %v", got, returned)
		}
		returns <- status.Error(codes.Aborted, strings.Repeat("x", 1<<20))
		assertCode(t, codes.Internal, call(r.ctx, r, 0, 0))
	})
}
