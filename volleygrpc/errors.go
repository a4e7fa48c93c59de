package volleygrpc

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/volley/volley"
	"github.com/volley/volley/service"
	"github.com/volley/volley/volleygrpc/internal/wire"
)

var (
	errNoRequest     = status.Error(codes.Internal, "volleygrpc: cardinality violation: the method takes one request, and there is none")
	errManyRequests  = status.Error(codes.Internal, "volleygrpc: cardinality violation: the method takes one request, and there are more")
	errNoResponse    = status.Error(codes.Internal, "volleygrpc: cardinality violation: the method has one response, and there is none")
	errManyResponses = status.Error(codes.Internal, "volleygrpc: cardinality violation: the method has one response, and there are more")
	errSendClosed    = status.Error(codes.Internal, "volleygrpc: SendMsg after CloseSend")
	errHeaderSent    = status.Error(codes.Internal, "volleygrpc: the header has been sent")
	errEnded         = status.Error(codes.Internal, "volleygrpc: the RPC has ended")
	errMalformed     = internalError(wire.ErrMalformed)

	// errPanicked has the text that package service gives to the caller of a unary method.
	errPanicked = status.Error(codes.Internal, "the handler panicked")
)

func internalError(err error) error { return status.Errorf(codes.Internal, "volleygrpc: %v", err) }

func tooLong(length, limit int) error {
	return status.Errorf(codes.ResourceExhausted, "volleygrpc: the message has %d bytes, and the limit is %d", length, limit)
}

func contextError(err error) error { return status.FromContextError(err).Err() }

// handlerStatus returns nil for nil.
func handlerStatus(err error) *status.Status {
	if st, ok := status.FromError(err); ok {
		return st
	}
	return status.FromContextError(err)
}

// clientError makes a status of an error from package service, or from reading one of its streams.
func clientError(err error) error {
	if remote, ok := errors.AsType[*service.RemoteError](err); ok {
		return status.Error(codes.Internal, remote.Message)
	}
	code := codes.Unavailable
	switch {
	case errors.Is(err, wire.ErrMalformed):
		return errMalformed
	case errors.Is(err, io.EOF):
		return status.Error(codes.Unavailable, "volleygrpc: the server has closed the stream without a status")
	case errors.Is(err, context.DeadlineExceeded):
		code = codes.DeadlineExceeded
	case errors.Is(err, context.Canceled), errors.Is(err, volley.ErrClosed):
		code = codes.Canceled
	case errors.Is(err, service.ErrNotFound), errors.Is(err, volley.ErrInvalid): // no method can have an invalid name
		code = codes.Unimplemented
	case errors.Is(err, service.ErrTooLong):
		code = codes.ResourceExhausted
	}
	return status.Error(code, err.Error())
}
