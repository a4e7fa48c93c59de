// Package volleygrpc runs generated gRPC clients and servers, unchanged, over package service and without HTTP/2. It has
// unary calls and all three kinds of stream, deadlines, cancellation, metadata, headers, trailers and statuses with details.
// It is the only importer of gRPC. A call option that it cannot honour is an error, never ignored.
//
// docs/grpc.md has what differs from grpc-go.
package volleygrpc

import (
	"google.golang.org/grpc"
)

// An Option applies to NewConn or NewRegistrar. Each takes the interceptors of its own side, so both may be given one list.
type Option func(*options)

// options has each chain of interceptors as a single one, or nil.
type options struct {
	unaryServer  grpc.UnaryServerInterceptor
	streamServer grpc.StreamServerInterceptor
	unaryClient  grpc.UnaryClientInterceptor
	streamClient grpc.StreamClientInterceptor
}

func newOptions(opts []Option) (o options) {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// WithServerInterceptors adds one of each kind, inside those before it. Either may be nil.
func WithServerInterceptors(unary grpc.UnaryServerInterceptor, stream grpc.StreamServerInterceptor) Option {
	return func(o *options) {
		o.unaryServer, o.streamServer = chainUnaryServer(o.unaryServer, unary), chainStreamServer(o.streamServer, stream)
	}
}

// WithClientInterceptors is the same for a client. They are passed a nil *grpc.ClientConn.
func WithClientInterceptors(unary grpc.UnaryClientInterceptor, stream grpc.StreamClientInterceptor) Option {
	return func(o *options) {
		o.unaryClient, o.streamClient = chainUnaryClient(o.unaryClient, unary), chainStreamClient(o.streamClient, stream)
	}
}
