package volleygrpc_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/volley/volley/volleygrpc"
)

func TestRegisterServiceChecks(t *testing.T) {
	registrar := volleygrpc.NewRegistrar(newRig(t, nil, setup{}).server)
	assert.PanicsWithValue(t, "volleygrpc: RegisterService: int does not implement grpc_testing.TestServiceServer", func() {
		registrar.RegisterService(&pb.TestService_ServiceDesc, 1)
	})
	registrar.RegisterService(&pb.TestService_ServiceDesc, nil)
	assert.PanicsWithValue(t, `volleygrpc: RegisterService: "grpc.testing.TestService" is registered already`, func() {
		pb.RegisterTestServiceServer(registrar, interopServer{})
	})
}

func TestCardinality(t *testing.T) {
	r := newRig(t, interopServer{}, setup{})
	open := func(desc grpc.StreamDesc, method string, requests ...any) grpc.ClientStream {
		stream, err := r.conn.NewStream(r.ctx, &desc, method)
		require.NoError(t, err)
		for _, request := range requests {
			require.NoError(t, stream.SendMsg(request))
		}
		require.NoError(t, stream.CloseSend())
		return stream
	}
	assertViolation := func(err error, text string) {
		t.Helper()
		assertCode(t, codes.Internal, err)
		assert.ErrorContains(t, err, text)
	}
	both := grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	for _, method := range []string{unaryName, pb.TestService_StreamingOutputCall_FullMethodName} {
		assertViolation(open(both, method).RecvMsg(&pb.Empty{}), "one request, and there is none")
		assertViolation(open(both, method, &pb.Empty{}, &pb.Empty{}).RecvMsg(&pb.Empty{}), "one request, and there are more")
	}

	var response pb.StreamingOutputCallResponse
	assertViolation(r.conn.Invoke(r.ctx, duplexName, ask(0), &response), "one response, and there is none")
	assertViolation(r.conn.Invoke(r.ctx, duplexName, ask(0, 1, 1), &response), "one response, and there are more")
	require.NoError(t, r.conn.Invoke(r.ctx, duplexName, ask(0, 7), &response))
	assert.Len(t, response.GetPayload().GetBody(), 7)

	stream := open(grpc.StreamDesc{}, unaryName, &pb.Empty{})
	assert.NoError(t, stream.RecvMsg(&pb.Empty{}))
	assert.Same(t, io.EOF, stream.RecvMsg(&pb.Empty{}))
	assertViolation(open(both, duplexName).SendMsg(ask(0)), "after CloseSend")
}
