package volleygrpc_test

import (
	"context"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleygrpc"
)

func TestOtherPackagesDoNotLinkGRPC(t *testing.T) {
	const module = "github.com/volley/volley"
	list := func(packages ...string) string {
		out, err := exec.CommandContext(t.Context(), testenv.Command(t, "go"), append([]string{"list", "-deps"}, packages...)...).Output()
		require.NoError(t, err)
		return string(out)
	}
	assert.NotContains(t, list(module, module+"/service", module+"/cmd/volley"), "google.golang.org/")
	assert.Contains(t, list(module+"/volleygrpc"), "google.golang.org/grpc\n")
}

// echoRig has methods that allocate nothing themselves. They serve one RPC at a time.
func echoRig(t testing.TB) *rig {
	r, m := newRig(t, nil, setup{}), new(wrapperspb.BytesValue)
	unary := func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		return m, decode(m)
	}
	stream := func(_ any, s grpc.ServerStream) (err error) {
		for err == nil {
			if err = s.RecvMsg(m); err == nil {
				err = s.SendMsg(m)
			}
		}
		return err
	}
	volleygrpc.NewRegistrar(r.server).RegisterService(&grpc.ServiceDesc{
		ServiceName: "Echo",
		Methods:     []grpc.MethodDesc{{MethodName: "Call", Handler: unary}},
		Streams:     []grpc.StreamDesc{{StreamName: "Stream", Handler: stream, ClientStreams: true, ServerStreams: true}},
	}, nil)
	return r
}

// A cost counts the allocations of a round trip at both ends, besides the bytes that protobuf copies into each message.
type cost struct {
	name        string
	size        int
	ctx         context.Context
	allocations int
}

const ofProtobuf = 2

func unaryCosts(withDeadline context.Context) []cost {
	plain := context.Background()
	return []cost{
		{"short", 64, plain, 1},
		{"long", 100 << 10, plain, 1},
		{"deadline", 64, withDeadline, 2},
		{"metadata", 64, metadata.AppendToOutgoingContext(plain, "authorization", "Bearer 0123456789", "trace-bin", "\x00\x01"), 10},
	}
}

func (c cost) roundTrip(r *rig) func() error {
	in, out := wrapperspb.Bytes(make([]byte, c.size)), new(wrapperspb.BytesValue)
	opts := []grpc.CallOption{grpc.StaticMethod()}
	return func() error { return r.conn.Invoke(c.ctx, "/Echo/Call", in, out, opts...) }
}

func TestAllocations(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates, and empties pools")
	}
	r := echoRig(t)
	count := func(roundTrip func() error) int {
		return int(testing.AllocsPerRun(200, func() {
			if err := roundTrip(); err != nil {
				t.Error(err)
			}
		})) - ofProtobuf
	}
	for _, c := range unaryCosts(r.ctx) {
		assert.LessOrEqual(t, count(c.roundTrip(r)), c.allocations, c.name)
	}

	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	stream, err := r.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/Echo/Stream")
	require.NoError(t, err)
	m := wrapperspb.Bytes(make([]byte, 64))
	assert.Zero(t, count(func() error {
		if err := stream.SendMsg(m); err != nil {
			return err
		}
		return stream.RecvMsg(m)
	}))
}

func BenchmarkUnary(b *testing.B) {
	r := echoRig(b)
	for _, c := range unaryCosts(r.ctx) {
		b.Run(c.name, func(b *testing.B) {
			roundTrip := c.roundTrip(r)
			b.ReportAllocs()
			for b.Loop() {
				if err := roundTrip(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
