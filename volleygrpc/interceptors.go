package volleygrpc

import (
	"context"

	"google.golang.org/grpc"
)

// Each function here makes one interceptor of two, either of which may be nil.

func chainUnaryServer(outer, inner grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	switch {
	case outer == nil:
		return inner
	case inner == nil:
		return outer
	}
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, last grpc.UnaryHandler) (any, error) {
		return outer(ctx, request, info, func(ctx context.Context, request any) (any, error) { return inner(ctx, request, info, last) })
	}
}

func chainStreamServer(outer, inner grpc.StreamServerInterceptor) grpc.StreamServerInterceptor {
	switch {
	case outer == nil:
		return inner
	case inner == nil:
		return outer
	}
	return func(impl any, s grpc.ServerStream, info *grpc.StreamServerInfo, last grpc.StreamHandler) error {
		return outer(impl, s, info, func(impl any, s grpc.ServerStream) error { return inner(impl, s, info, last) })
	}
}

func chainUnaryClient(outer, inner grpc.UnaryClientInterceptor) grpc.UnaryClientInterceptor {
	switch {
	case outer == nil:
		return inner
	case inner == nil:
		return outer
	}
	return func(ctx context.Context, method string, in, out any, cc *grpc.ClientConn, last grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		next := func(ctx context.Context, method string, in, out any, cc *grpc.ClientConn, opts ...grpc.CallOption) error {
			return inner(ctx, method, in, out, cc, last, opts...)
		}
		return outer(ctx, method, in, out, cc, next, opts...)
	}
}

func chainStreamClient(outer, inner grpc.StreamClientInterceptor) grpc.StreamClientInterceptor {
	switch {
	case outer == nil:
		return inner
	case inner == nil:
		return outer
	}
	return func(
		ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, last grpc.Streamer, opts ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		next := func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			return inner(ctx, desc, cc, method, last, opts...)
		}
		return outer(ctx, desc, cc, method, next, opts...)
	}
}
