package volleygrpc_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/service"
	"github.com/volley/volley/volleygrpc"
	"github.com/volley/volley/volleytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	unaryName  = pb.TestService_UnaryCall_FullMethodName
	duplexName = pb.TestService_FullDuplexCall_FullMethodName
)

type (
	duplexServer = pb.TestService_FullDuplexCallServer
	duplexClient = pb.TestService_FullDuplexCallClient
)

// A setup is how a rig differs from the default.
type setup struct {
	process        []volley.Option
	server, client []service.Option
	grpc           []volleygrpc.Option
}

// A rig is a server and a client, each with a Process of its own.
type rig struct {
	pb.TestServiceClient
	ctx    context.Context
	server *service.Server
	client *service.Client
	conn   grpc.ClientConnInterface
}

// newRig registers impl unless that is nil.
func newRig(t testing.TB, impl pb.TestServiceServer, s setup) *rig {
	t.Helper()
	secret := service.WithSecret([]byte("a secret for the tests"))
	r := &rig{ctx: testenv.Watchdog(t)}
	r.server = service.NewServer(volleytest.New(t, 1, s.process...).Process(0), append(s.server, secret)...)
	if impl != nil {
		pb.RegisterTestServiceServer(volleygrpc.NewRegistrar(r.server, s.grpc...), impl)
	}
	address, err := r.server.Listen("127.0.0.1:0")
	require.NoError(t, err)
	r.client, err = service.Dial(r.ctx, volleytest.New(t, 1, s.process...).Process(0), address, append(s.client, secret)...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, errors.Join(r.client.Close(), r.server.Close())) })
	r.conn = volleygrpc.NewConn(r.client, s.grpc...)
	r.TestServiceClient = pb.NewTestServiceClient(r.conn)
	return r
}

func (r *rig) duplex(ctx context.Context, t *testing.T, opts ...grpc.CallOption) duplexClient {
	t.Helper()
	stream, err := r.FullDuplexCall(ctx, opts...)
	require.NoError(t, err)
	return stream
}

// An rpc sends one request of a size, asks for one response of a size, and returns the RPC's error.
type rpc func(ctx context.Context, r *rig, request, response int, opts ...grpc.CallOption) error

func unaryRPC(ctx context.Context, r *rig, request, response int, opts ...grpc.CallOption) error {
	_, err := r.UnaryCall(ctx, &pb.SimpleRequest{Payload: payload(request), ResponseSize: int32(response)}, opts...)
	return err
}

func streamRPC(ctx context.Context, r *rig, request, response int, opts ...grpc.CallOption) error {
	stream, err := r.FullDuplexCall(ctx, opts...)
	if err != nil {
		return err
	}
	if err := stream.Send(ask(request, response)); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return cmp.Or(stream.CloseSend(), drain(stream))
}

// drain returns nil if the stream ends with OK.
func drain(stream duplexClient) error {
	for {
		if _, err := stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func eachKind(t *testing.T, test func(*testing.T, rpc)) {
	t.Run("unary", func(t *testing.T) { test(t, unaryRPC) })
	t.Run("stream", func(t *testing.T) { test(t, streamRPC) })
}

func payload(size int) *pb.Payload { return &pb.Payload{Body: make([]byte, size)} }

func ask(request int, responses ...int) *pb.StreamingOutputCallRequest {
	m := &pb.StreamingOutputCallRequest{Payload: payload(request)}
	for _, size := range responses {
		m.ResponseParameters = append(m.ResponseParameters, &pb.ResponseParameters{Size: int32(size)})
	}
	return m
}

func assertCode(t *testing.T, want codes.Code, err error) {
	t.Helper()
	st, ok := status.FromError(err)
	assert.True(t, ok, "%v is no status", err)
	assert.Equal(t, want.String(), st.Code().String(), "%v", err)
}

// A handler runs for UnaryCall and for FullDuplexCall, which reads nothing.
type handler func(context.Context) error

type handlerServer struct {
	pb.UnimplementedTestServiceServer
	handler
}

func handling(h handler) pb.TestServiceServer { return handlerServer{handler: h} }

func (s handlerServer) UnaryCall(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{}, s.handler(ctx)
}

func (s handlerServer) FullDuplexCall(stream duplexServer) error { return s.handler(stream.Context()) }

type streamServer struct {
	pb.UnimplementedTestServiceServer
	handler func(duplexServer) error
}

func streaming(h func(duplexServer) error) pb.TestServiceServer { return streamServer{handler: h} }

func (s streamServer) FullDuplexCall(stream duplexServer) error { return s.handler(stream) }
