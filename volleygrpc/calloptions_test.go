package volleygrpc_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/volley/volley/service"
)

// jsonCodec and jsonCodecV2 are the same codec, in gRPC's two forms.
type (
	jsonCodec   struct{ name string }
	jsonCodecV2 struct{ jsonCodec }
)

func init() {
	encoding.RegisterCodec(jsonCodec{"json"})
	encoding.RegisterCodecV2(jsonCodecV2{jsonCodec{"json2"}})
}

func (c jsonCodec) Name() string                { return c.name }
func (c jsonCodec) String() string              { return c.name }
func (jsonCodec) Marshal(m any) ([]byte, error) { return protojson.Marshal(m.(proto.Message)) }
func (jsonCodec) Unmarshal(data []byte, m any) error {
	return protojson.Unmarshal(data, m.(proto.Message))
}

func (c jsonCodecV2) Marshal(m any) (mem.BufferSlice, error) {
	data, err := c.jsonCodec.Marshal(m)
	return mem.BufferSlice{mem.SliceBuffer(data[:1]), mem.SliceBuffer(data[1:])}, err
}

func (c jsonCodecV2) Unmarshal(data mem.BufferSlice, m any) error {
	return c.jsonCodec.Unmarshal(data.Materialize(), m)
}

type token struct {
	private bool
	err     error
}

func (k token) RequireTransportSecurity() bool { return k.private }

func (k token) GetRequestMetadata(ctx context.Context, uri ...string) (map[string]string, error) {
	info, _ := credentials.RequestInfoFromContext(ctx)
	return map[string]string{"X-Grpc-Test-Echo-Initial": uri[0], echoTrailer: info.Method}, k.err
}

type ownOption struct{ grpc.EmptyCallOption }

func TestCallOptions(t *testing.T) {
	type options = []grpc.CallOption
	r := newRig(t, interopServer{}, setup{})
	for name, c := range map[string]struct {
		opts options
		code codes.Code
	}{
		"none":                    {nil, codes.OK},
		"those that ask little":   {options{grpc.EmptyCallOption{}, grpc.MaxRetryRPCBufferSize(0), grpc.UseCompressor("identity")}, codes.OK},
		"wait for ready":          {options{grpc.WaitForReady(true)}, codes.OK},
		"fail fast":               {options{grpc.WaitForReady(false)}, codes.OK},
		"at the receive limit":    {options{grpc.MaxCallRecvMsgSize(1006)}, codes.OK},
		"past the receive limit":  {options{grpc.MaxCallRecvMsgSize(1005)}, codes.ResourceExhausted},
		"past it, decompressed":   {options{grpc.MaxCallRecvMsgSize(1005), grpc.UseCompressor("gzip")}, codes.ResourceExhausted},
		"past the send limit":     {options{grpc.MaxCallSendMsgSize(100)}, codes.ResourceExhausted},
		"the last limit wins":     {options{grpc.MaxCallSendMsgSize(100), grpc.MaxCallSendMsgSize(200)}, codes.OK},
		"a subtype":               {options{grpc.CallContentSubtype("JSON")}, codes.OK},
		"a subtype of version 2":  {options{grpc.CallContentSubtype("json2")}, codes.OK},
		"an unknown subtype":      {options{grpc.CallContentSubtype("xml")}, codes.Internal},
		"a codec":                 {options{grpc.ForceCodec(jsonCodec{"JSON"})}, codes.OK},
		"a codec of version 2":    {options{grpc.ForceCodecV2(jsonCodecV2{jsonCodec{"json"}})}, codes.OK},
		"a codec and a subtype":   {options{grpc.CallContentSubtype("json"), grpc.CustomCodecCallOption{Codec: jsonCodec{}}}, codes.OK},
		"a codec of the client's": {options{grpc.ForceCodec(jsonCodec{"xml"})}, codes.Internal},
		"an unknown compressor":   {options{grpc.UseCompressor("lzw")}, codes.Internal},
		"an authority":            {options{grpc.CallAuthority("example.com")}, codes.Internal},
		"an option for nobody":    {options{ownOption{}}, codes.Internal},
		"private credentials":     {options{grpc.PerRPCCredentials(token{private: true})}, codes.Unauthenticated},
		"credentials that fail":   {options{grpc.PerRPCCredentials(token{err: errors.New("no")})}, codes.Internal},
		"with a status":           {options{grpc.PerRPCCredentials(token{err: status.Error(codes.Unavailable, "")})}, codes.Unavailable},
		"with a handler's status": {options{grpc.PerRPCCredentials(token{err: status.Error(codes.NotFound, "")})}, codes.Internal},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, call rpc) {
				var finishes []error
				err := call(r.ctx, r, 100, 1000, append(c.opts, grpc.OnFinish(func(err error) { finishes = append(finishes, err) }))...)
				assertCode(t, c.code, err)
				assert.Equal(t, []error{err}, finishes)
			})
		})
	}
}

func TestCredentialsAreMetadata(t *testing.T) {
	r := newRig(t, interopServer{}, setup{})
	var header, trailer metadata.MD
	require.NoError(t, unaryRPC(r.ctx, r, 0, 0, grpc.PerRPCCredentials(token{}), grpc.Header(&header), grpc.Trailer(&trailer)))
	assert.Equal(t, metadata.Pairs(echoHeader, "/grpc.testing.TestService"), header)
	assert.Equal(t, metadata.Pairs(echoTrailer, unaryName), trailer)
}

func TestPeer(t *testing.T) {
	r := newRig(t, handling(func(ctx context.Context) error {
		client, ok := peer.FromContext(ctx)
		if assert.True(t, ok) {
			assert.Contains(t, client.Addr.String(), "127.0.0.1:")
		}
		return nil
	}), setup{})
	eachKind(t, func(t *testing.T, call rpc) {
		require.NoError(t, call(r.ctx, r, 0, 0), "a handler finds its peer without the option too")
		var server peer.Peer
		require.NoError(t, call(r.ctx, r, 0, 0, grpc.Peer(&server)))
		assert.Contains(t, server.Addr.String(), "127.0.0.1:")
	})
}

func TestEachEndsLimit(t *testing.T) {
	limit := []service.Option{service.WithMaxMessage(10_000)}
	r := newRig(t, interopServer{}, setup{server: limit, client: limit})
	eachKind(t, func(t *testing.T, call rpc) {
		for _, opt := range []grpc.CallOption{grpc.MaxCallRecvMsgSize(1 << 30), grpc.UseCompressor("gzip")} {
			assertCode(t, codes.ResourceExhausted, call(r.ctx, r, 10_000, 0, opt))
			assertCode(t, codes.ResourceExhausted, call(r.ctx, r, 0, 10_000, opt))
			assert.NoError(t, call(r.ctx, r, 9_900, 9_900, opt))
		}
	})
}

func TestMessagesThatCannotBeMarshalled(t *testing.T) {
	r := newRig(t, interopServer{}, setup{})
	assertCode(t, codes.Internal, r.conn.Invoke(r.ctx, unaryName, "text", &pb.SimpleResponse{}))
	assertCode(t, codes.Internal, r.conn.Invoke(r.ctx, unaryName, &pb.SimpleRequest{}, "text"))
	assert.NoError(t, r.conn.Invoke(r.ctx, unaryName, nil, &pb.SimpleResponse{}))

	stream := r.duplex(r.ctx, t)
	assertCode(t, codes.Internal, stream.SendMsg("text"))
	assertCode(t, codes.Internal, drain(stream))

	r = newRig(t, streaming(func(s duplexServer) error {
		assertCode(t, codes.Internal, s.SendMsg("text"))
		return nil // too late
	}), setup{})
	assertCode(t, codes.Internal, streamRPC(r.ctx, r, 0, 0))
}
