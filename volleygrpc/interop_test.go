package volleygrpc_test

import (
	"context"
	"errors"
	"io"
	"runtime"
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
)

// These are the cases of gRPC's interoperability suite. Its own Go functions would bring in OAuth and xDS.

const (
	echoHeader, echoTrailer     = "x-grpc-test-echo-initial", "x-grpc-test-echo-trailing-bin"
	largeRequest, largeResponse = 271828, 314159
)

var requestSizes, responseSizes = []int{27182, 8, 1828, 45904}, []int{31415, 9, 2653, 58979}

type interopServer struct {
	pb.UnimplementedTestServiceServer
}

func echoMetadata(ctx context.Context) error {
	md, _ := metadata.FromIncomingContext(ctx)
	if md[echoHeader] == nil {
		return nil
	}
	return errors.Join(grpc.SendHeader(ctx, metadata.MD{echoHeader: md[echoHeader]}), grpc.SetTrailer(ctx, metadata.MD{echoTrailer: md[echoTrailer]}))
}

func echoStatus(st *pb.EchoStatus) error {
	return status.Error(codes.Code(st.GetCode()), st.GetMessage())
}

func respond(request *pb.StreamingOutputCallRequest, send func(*pb.StreamingOutputCallResponse) error) error {
	for _, p := range request.GetResponseParameters() {
		if err := send(&pb.StreamingOutputCallResponse{Payload: payload(int(p.GetSize()))}); err != nil {
			return err
		}
	}
	return echoStatus(request.GetResponseStatus())
}

func (interopServer) EmptyCall(context.Context, *pb.Empty) (*pb.Empty, error) {
	return &pb.Empty{}, nil
}

func (interopServer) UnaryCall(ctx context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	if err := echoMetadata(ctx); err != nil {
		return nil, err
	}
	return &pb.SimpleResponse{Payload: payload(int(request.GetResponseSize()))}, echoStatus(request.GetResponseStatus())
}

func (interopServer) StreamingOutputCall(request *pb.StreamingOutputCallRequest, stream pb.TestService_StreamingOutputCallServer) error {
	return respond(request, stream.Send)
}

func (interopServer) StreamingInputCall(stream pb.TestService_StreamingInputCallServer) error {
	for total := 0; ; {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&pb.StreamingInputCallResponse{AggregatedPayloadSize: int32(total)})
		} else if err != nil {
			return err
		}
		total += len(request.GetPayload().GetBody())
	}
}

func (interopServer) FullDuplexCall(stream duplexServer) error {
	err := echoMetadata(stream.Context())
	for err == nil {
		var request *pb.StreamingOutputCallRequest
		if request, err = stream.Recv(); err == nil {
			err = respond(request, stream.Send)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func assertResponses(t *testing.T, recv func() (*pb.StreamingOutputCallResponse, error), sizes ...int) {
	t.Helper()
	for _, size := range sizes {
		response, err := recv()
		require.NoError(t, err)
		assert.Len(t, response.GetPayload().GetBody(), size)
	}
}

func assertEnd(t *testing.T, stream duplexClient) {
	t.Helper()
	require.NoError(t, stream.CloseSend())
	_, err := stream.Recv()
	assert.Same(t, io.EOF, err)
}

func assertEchoedStatus(t *testing.T, r *rig, message string) {
	echo, want := &pb.EchoStatus{Code: int32(codes.Unknown), Message: message}, status.Error(codes.Unknown, message)
	_, err := r.UnaryCall(r.ctx, &pb.SimpleRequest{ResponseStatus: echo})
	assert.ErrorIs(t, err, want)
	stream := r.duplex(r.ctx, t)
	require.NoError(t, stream.Send(&pb.StreamingOutputCallRequest{ResponseStatus: echo}))
	assert.ErrorIs(t, drain(stream), want)
}

var interopCases = map[string]func(*testing.T, *rig){
	"empty_unary": func(t *testing.T, r *rig) {
		response, err := r.EmptyCall(r.ctx, &pb.Empty{})
		assert.NoError(t, err)
		assert.NotNil(t, response)
	},
	"large_unary": func(t *testing.T, r *rig) {
		response, err := r.UnaryCall(r.ctx, &pb.SimpleRequest{Payload: payload(largeRequest), ResponseSize: largeResponse})
		require.NoError(t, err)
		assert.Equal(t, make([]byte, largeResponse), response.GetPayload().GetBody())
	},
	"client_streaming": func(t *testing.T, r *rig) {
		stream, err := r.StreamingInputCall(r.ctx)
		require.NoError(t, err)
		for _, size := range requestSizes {
			require.NoError(t, stream.Send(&pb.StreamingInputCallRequest{Payload: payload(size)}))
		}
		response, err := stream.CloseAndRecv()
		require.NoError(t, err)
		assert.EqualValues(t, 74922, response.GetAggregatedPayloadSize())
	},
	"server_streaming": func(t *testing.T, r *rig) {
		stream, err := r.StreamingOutputCall(r.ctx, ask(0, responseSizes...))
		require.NoError(t, err)
		assertResponses(t, stream.Recv, responseSizes...)
		_, err = stream.Recv()
		assert.Same(t, io.EOF, err)
	},
	"ping_pong": func(t *testing.T, r *rig) {
		stream := r.duplex(r.ctx, t)
		for i, size := range requestSizes {
			require.NoError(t, stream.Send(ask(size, responseSizes[i])))
			assertResponses(t, stream.Recv, responseSizes[i])
		}
		assertEnd(t, stream)
	},
	"empty_stream": func(t *testing.T, r *rig) { assertEnd(t, r.duplex(r.ctx, t)) },
	"timeout_on_sleeping_server": func(t *testing.T, r *rig) {
		ctx, cancel := context.WithTimeout(r.ctx, time.Millisecond)
		defer cancel()
		stream, err := r.FullDuplexCall(ctx)
		if err == nil {
			_ = stream.Send(ask(27182)) // the deadline may have passed
			_, err = stream.Recv()
		}
		assertCode(t, codes.DeadlineExceeded, err)
	},
	"cancel_after_begin": func(t *testing.T, r *rig) {
		ctx, cancel := context.WithCancel(r.ctx)
		stream, err := r.StreamingInputCall(ctx)
		cancel()
		require.NoError(t, err)
		_, err = stream.CloseAndRecv()
		assertCode(t, codes.Canceled, err)
	},
	"cancel_after_first_response": func(t *testing.T, r *rig) {
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		stream := r.duplex(ctx, t)
		require.NoError(t, stream.Send(ask(27182, 31415)))
		assertResponses(t, stream.Recv, 31415)
		cancel()
		assertCode(t, codes.Canceled, drain(stream))
	},
	"status_code_and_message": func(t *testing.T, r *rig) { assertEchoedStatus(t, r, "test status message") },
	"special_status_message": func(t *testing.T, r *rig) {
		assertEchoedStatus(t, r, "\t\ntest with whitespace\r\nand Unicode BMP \u263a and non-BMP \U0001f608\t\n")
	},
	"custom_metadata": func(t *testing.T, r *rig) {
		wantHeader, wantTrailer := metadata.Pairs(echoHeader, "test_initial_metadata_value"), metadata.Pairs(echoTrailer, "\xab\xab\xab")
		ctx := metadata.NewOutgoingContext(r.ctx, metadata.Join(wantHeader, wantTrailer))
		var header, trailer metadata.MD
		require.NoError(t, unaryRPC(ctx, r, largeRequest, largeResponse, grpc.Header(&header), grpc.Trailer(&trailer)))
		assert.Equal(t, wantHeader, header)
		assert.Equal(t, wantTrailer, trailer)

		stream := r.duplex(ctx, t)
		header, err := stream.Header()
		require.NoError(t, err)
		assert.Equal(t, wantHeader, header)
		require.NoError(t, stream.Send(ask(largeRequest, largeResponse)))
		assertResponses(t, stream.Recv, largeResponse)
		assertEnd(t, stream)
		assert.Equal(t, wantTrailer, stream.Trailer())
	},
	"unimplemented_method": func(t *testing.T, r *rig) {
		_, err := r.UnimplementedCall(r.ctx, &pb.Empty{})
		assertCode(t, codes.Unimplemented, err)
		assertCode(t, codes.Unimplemented, r.conn.Invoke(r.ctx, "/grpc.testing.TestService/Unknown", &pb.Empty{}, &pb.Empty{}))
		assertCode(t, codes.Unimplemented, r.conn.Invoke(r.ctx, "", &pb.Empty{}, &pb.Empty{}))
	},
	"unimplemented_service": func(t *testing.T, r *rig) {
		_, err := pb.NewUnimplementedServiceClient(r.conn).UnimplementedCall(r.ctx, &pb.Empty{})
		assertCode(t, codes.Unimplemented, err)
		_, err = pb.NewBenchmarkServiceClient(r.conn).StreamingCall(r.ctx)
		assertCode(t, codes.Unimplemented, err)
	},
	"client_and_server_compressed": func(t *testing.T, r *rig) {
		// The limits apply to the compressed bytes on the way out.
		opts := []grpc.CallOption{grpc.UseCompressor("gzip"), grpc.MaxCallSendMsgSize(2000)}
		response, err := r.UnaryCall(r.ctx, &pb.SimpleRequest{Payload: payload(27182), ResponseSize: 31415}, opts...)
		require.NoError(t, err)
		assert.Len(t, response.GetPayload().GetBody(), 31415)
		assert.NoError(t, streamRPC(r.ctx, r, 27182, 31415, opts...))
	},
	"concurrent_unary": func(t *testing.T, r *rig) {
		const callers = 32
		sizes := make(chan [2]int)
		for i := range callers {
			go func() {
				response, err := r.UnaryCall(r.ctx, &pb.SimpleRequest{Payload: payload(i * 1000), ResponseSize: int32(i * 999)})
				assert.NoError(t, err)
				sizes <- [2]int{i * 999, len(response.GetPayload().GetBody())}
			}()
		}
		for range callers {
			size := <-sizes
			assert.Equal(t, size[0], size[1])
		}
	},
}

func TestInterop(t *testing.T) {
	for transport, process := range map[string][]volley.Option{"shm": nil, "tcp": {volley.WithParam("btl", "tcp")}} {
		t.Run(transport, func(t *testing.T) {
			if transport == "shm" && runtime.GOOS != "linux" {
				t.Skip("shared memory needs Linux")
			}
			r := newRig(t, interopServer{}, setup{process: process})
			require.Equal(t, transport, r.client.Transport())
			for name, test := range interopCases {
				t.Run(name, func(t *testing.T) { test(t, r) })
			}
			assert.NoError(t, r.server.Shutdown(r.ctx), "every stream has been released")
		})
	}
}
