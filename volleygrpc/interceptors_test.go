package volleygrpc_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"

	"github.com/volley/volley/volleygrpc"
)

// noting returns interceptors of all four kinds, which say what they were given.
func noting(name string, notes chan<- string) []volleygrpc.Option {
	note := func(side, method string, facts ...bool) {
		notes <- fmt.Sprintf("%s %s %s %v", name, side, method, facts)
	}
	return []volleygrpc.Option{
		volleygrpc.WithServerInterceptors(
			func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				note("server", info.FullMethod, info.Server == interopServer{})
				return next(ctx, request)
			},
			func(impl any, s grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
				note("server", info.FullMethod, info.IsClientStream, info.IsServerStream)
				return next(impl, s)
			}),
		volleygrpc.WithServerInterceptors(nil, nil),
		volleygrpc.WithClientInterceptors(
			func(ctx context.Context, method string, in, out any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				note("client", method, cc == nil)
				return next(ctx, method, in, out, cc, opts...)
			},
			func(
				ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption,
			) (grpc.ClientStream, error) {
				note("client", method, cc == nil)
				return next(ctx, desc, cc, method, opts...)
			}),
		volleygrpc.WithClientInterceptors(nil, nil),
	}
}

func TestInterceptors(t *testing.T) {
	notes := make(chan string, 16)
	r := newRig(t, interopServer{}, setup{grpc: append(noting("outer", notes), noting("inner", notes)...)})
	expect := func(method, info string) {
		t.Helper()
		client, server := " client "+method+" [true]", " server "+method+" ["+info+"]"
		require.Len(t, notes, 4)
		assert.Equal(t, []string{"outer" + client, "inner" + client, "outer" + server, "inner" + server}, []string{<-notes, <-notes, <-notes, <-notes})
	}
	require.NoError(t, unaryRPC(r.ctx, r, 0, 0, ownOption{}))
	expect(unaryName, "true")
	require.NoError(t, unaryRPC(r.ctx, r, 0, 0, grpc.Peer(new(peer.Peer)))) // on a stream
	expect(unaryName, "true")
	require.NoError(t, streamRPC(r.ctx, r, 0, 0, &ownOption{}))
	expect(duplexName, "true true")

	stream, err := r.StreamingOutputCall(r.ctx, ask(0, 1))
	require.NoError(t, err)
	assertResponses(t, stream.Recv, 1)
	expect("/grpc.testing.TestService/StreamingOutputCall", "false true")

	assertCode(t, codes.Internal, unaryRPC(r.ctx, r, 0, 0, grpc.CallAuthority("example.com")))
}
