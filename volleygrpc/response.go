package volleygrpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// responseMetadata is what a handler has set. Its owner locks it.
type responseMetadata struct {
	header, trailer   metadata.MD // nil while there is none
	headerSent, ended bool
}

func (r *responseMetadata) addHeader(md metadata.MD) error {
	switch {
	case len(md) == 0:
	case r.ended:
		return errEnded
	case r.headerSent:
		return errHeaderSent
	default:
		r.header = metadata.Join(r.header, md)
	}
	return nil
}

// completeHeader adds md, and lets nothing more be added.
func (r *responseMetadata) completeHeader(md metadata.MD) error {
	switch {
	case r.ended:
		return errEnded
	case r.headerSent:
		return errHeaderSent
	}
	err := r.addHeader(md)
	r.headerSent = true
	return err
}

func (r *responseMetadata) addTrailer(md metadata.MD) error {
	switch {
	case len(md) == 0:
	case r.ended:
		return errEnded
	default:
		r.trailer = metadata.Join(r.trailer, md)
	}
	return nil
}

// withRPC adds what gRPC's functions look for in a handler's context. Even a nil md is found there.
func withRPC(ctx context.Context, rpc grpc.ServerTransportStream, md metadata.MD) context.Context {
	return metadata.NewIncomingContext(grpc.NewContextWithServerTransportStream(ctx, rpc), md)
}
