package wire_test

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/volley/volley/volleygrpc/internal/wire"
)

var goldenRequests = map[string]wire.Request{
	"\x00": {},
	"\x0f" + "\x05k-bin\x01\xff\x05k-bin\x00\x00" + "\x04json" + "\xe8\x07" + "\x04gzip": {
		Metadata: metadata.MD{"k-bin": {"\xff", ""}}, Subtype: "json", Timeout: time.Microsecond, Compressor: "gzip",
	},
	"\x01\x01k\x01v\x00": {Metadata: metadata.Pairs("k", "v")},
	"\x02\x01s":          {Subtype: "s"},
	"\x04\x01":           {Timeout: 1},
}

func goldenResponses() map[string]wire.Response {
	detailed := status.New(codes.NotFound, "no").Proto()
	detailed.Details = []*anypb.Any{{TypeUrl: "url", Value: []byte{1}}}
	return map[string]wire.Response{
		"\x00":     {},
		"\x01\x00": {Header: metadata.MD{}},
		"\x02\x00": {Trailer: metadata.MD{}},
		"\x07" + "\x01h\x011\x00" + "\x01t\x012\x00" + "\x05\x02no\x01\x03url\x01\x01": {
			Header: metadata.Pairs("h", "1"), Trailer: metadata.Pairs("t", "2"), Status: status.FromProto(detailed),
		},
	}
}

func assertSameResponse(t *testing.T, want, got wire.Response) {
	t.Helper()
	assert.Equal(t, want.Header, got.Header)
	assert.Equal(t, want.Trailer, got.Trailer)
	assert.True(t, proto.Equal(want.Status.Proto(), got.Status.Proto()), "%v is not %v", got.Status, want.Status)
}

// A change here breaks programs that were built before it.
func TestServiceProtocolVersion1(t *testing.T) {
	for golden, request := range goldenRequests {
		encoded, err := request.Append(nil)
		require.NoError(t, err)
		assert.Equal(t, golden, string(encoded))
		var parsed wire.Request
		require.NoError(t, parsed.ParseOpen(encoded))
		assert.Equal(t, request, parsed)
	}
	for golden, response := range goldenResponses() {
		encoded, err := response.Append(nil)
		require.NoError(t, err)
		assert.Equal(t, golden, string(encoded))
		var parsed wire.Response
		_, err = parsed.ParseReply(encoded)
		require.NoError(t, err)
		assertSameResponse(t, response, parsed)
	}
	assert.Equal(t, []wire.Kind{1, 2, 3, 4}, []wire.Kind{wire.Open, wire.Header, wire.Message, wire.End})
	assert.Equal(t, []int{64 << 10, 1 << 20}, []int{wire.MaxMetadata, wire.MaxStatus})
}

func TestMetadataIsBounded(t *testing.T) {
	const pair, most = "\x01k\x00", wire.MaxMetadata / 33
	for pairs, fits := range map[int]bool{most: true, most + 1: false} {
		_, err := (&wire.Request{Metadata: metadata.MD{"k": make([]string, pairs)}}).Append(nil)
		assert.Equal(t, fits, err == nil)
		assert.Equal(t, fits, new(wire.Request).ParseOpen([]byte("\x01"+strings.Repeat(pair, pairs)+"\x00")) == nil)
	}
}

func TestMalformedEnvelopes(t *testing.T) {
	for _, request := range []string{
		"", "\x10", "\x00x", "\x01", "\x01\x01k", "\x01\x01k\x05v\x00", "\x01\x01K\x00\x00", "\x01\x02te\x00\x00", "\x01\x02:a\x00\x00",
		"\x01\x01k\x01\n\x00", "\x02\x80\x02" + strings.Repeat("s", 256), "\x04" + strings.Repeat("\xff", 9) + "\x01",
	} {
		assert.ErrorIs(t, new(wire.Request).ParseOpen([]byte(request)), wire.ErrMalformed, "%q", request)
	}
	for _, end := range []string{
		"\x01\x00", "\x04\x05", "\x04\x05\x01\xff\x00", "\x04\x05\x00\x01", "\x04\x05\x00\x00x", "\x04\x05\x00\x81\x20" + strings.Repeat("\x00", 2*4097),
	} {
		assert.ErrorIs(t, new(wire.Response).ParseEnd([]byte(end)), wire.ErrMalformed, "%.20q", end)
	}
}

func TestMemoryGrowsOnlyAsBytesArrive(t *testing.T) {
	const arrived = 100_000
	r := wire.NewReader(strings.NewReader("\x03\x00\x00\x00\x40" + strings.Repeat("x", arrived)))
	_, length, err := r.Next()
	require.NoError(t, err)
	require.Equal(t, 1<<30, length)
	var scratch []byte
	_, err = r.Body(length, &scratch)
	assert.ErrorIs(t, err, wire.ErrMalformed)
	assert.Less(t, cap(scratch), 3*arrived)
}

// Whatever a parser accepts can be encoded, and then parses to the same.
func FuzzRequest(f *testing.F) {
	for golden := range goldenRequests {
		f.Add([]byte(golden))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var call, open wire.Request
		message, callErr := call.ParseCall(b)
		if callErr == nil {
			b = b[:len(b)-len(message)]
		}
		if err := open.ParseOpen(b); err != nil {
			require.Error(t, callErr)
			return
		}
		encoded, err := open.Append(nil)
		require.NoError(t, err)
		require.LessOrEqual(t, len(encoded), wire.MaxRequest)
		var again wire.Request
		require.NoError(t, again.ParseOpen(encoded))
		if len(open.Metadata) == 0 {
			open.Metadata = nil
		}
		assert.Equal(t, open, again)
	})
}

func FuzzResponse(f *testing.F) {
	for golden := range goldenResponses() {
		f.Add([]byte(golden))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var reply, again wire.Response
		if _, err := reply.ParseReply(b); err != nil {
			require.Error(t, new(wire.Response).ParseHeader(b))
			require.Error(t, new(wire.Response).ParseEnd(b))
			return
		}
		encoded, err := reply.Append(nil)
		require.NoError(t, err)
		require.LessOrEqual(t, len(encoded), wire.MaxResponse)
		_, err = again.ParseReply(encoded)
		require.NoError(t, err)
		assertSameResponse(t, reply, again)
	})
}

// The frames that a Reader returns are its input, and only an end between two of them is io.EOF.
func FuzzReader(f *testing.F) {
	f.Add([]byte("\x01\x01\x00\x00\x00\x00\x03\x00\x00\x00\x00"))
	f.Add([]byte("\x03\x01\x10\x00\x00" + strings.Repeat("x", 4097) + "\x04\x00"))
	f.Fuzz(func(t *testing.T, b []byte) {
		r := wire.NewReader(iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(b))))
		var scratch []byte
		for {
			kind, length, err := r.Next()
			if len(b) == 0 {
				require.Same(t, io.EOF, err)
				return
			}
			var body []byte
			if err == nil {
				body, err = r.Body(length, &scratch)
			}
			if err != nil {
				require.ErrorIs(t, err, wire.ErrMalformed)
				return
			}
			frame := append(wire.BeginFrame(nil, kind), body...)
			wire.EndFrame(frame)
			require.True(t, bytes.HasPrefix(b, frame))
			b = b[len(frame):]
		}
	})
}
