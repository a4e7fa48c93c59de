package secure

import (
	"bytes"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley/internal/param"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var secret = []byte("the job's secret")

// meet carries a handshake's messages, until one end has none or fails.
func meet(client, server *Tunnel) (flights int, err error) {
	message, err := client.Step(nil)
	for ends := []*Tunnel{server, client}; message != nil && err == nil; flights++ {
		message, err = ends[flights%2].Step(message)
	}
	return flights, err
}

func newPair(t testing.TB) (client, server *Tunnel) {
	client, server = new(Key).Tunnel(Client, secret), new(Key).Tunnel(Server, secret)
	flights, err := meet(client, server)
	require.NoError(t, err)
	require.Equal(t, 4, flights)
	require.True(t, client.Ready() && server.Ready())
	return client, server
}

func TestATunnelCarriesMessagesBothWays(t *testing.T) {
	client, server := newPair(t)
	require.Equal(t, uint16(tls.VersionTLS13), client.conn.tls.ConnectionState().Version)
	for i, size := range []int{0, 12, RecordPayload, RecordPayload + 1, 1 << 20} {
		from, to := []*Tunnel{client, server}[i%2], []*Tunnel{server, client}[i%2]
		plain := bytes.Repeat([]byte("confidential"), size)[:size]
		sealed, err := from.Seal(plain)
		require.NoError(t, err)
		require.Len(t, sealed, size+(size+RecordPayload-1)/RecordPayload*RecordOverhead)
		require.NotContains(t, string(sealed), "confidential")
		opened, err := to.Open(sealed)
		require.NoError(t, err)
		require.True(t, bytes.Equal(plain, opened))
	}
}

func TestATunnelNeedsTheSecret(t *testing.T) {
	client, server := new(Key).Tunnel(Client, []byte("another")), new(Key).Tunnel(Server, secret)
	defer client.Close()
	_, err := meet(client, server)
	require.ErrorIs(t, err, ErrWrongSecret)
	require.False(t, client.Ready() || server.Ready())
}

func TestAProofIsGoodForOneConnectionRoleAndClaim(t *testing.T) {
	proof := Binding{1}.Prove(secret, Client, []byte("rank 1"))
	assert.True(t, Binding{1}.Verify(proof, secret, Client, []byte("rank 1")))
	assert.False(t, Binding{2}.Verify(proof, secret, Client, []byte("rank 1")))
	assert.False(t, Binding{1}.Verify(proof, secret, Server, []byte("rank 1")))
	assert.False(t, Binding{1}.Verify(proof, secret, Client, []byte("rank 2")))
}

func TestRecordsMayArriveInAnyPieces(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	client, server := newPair(t)
	for _, most := range []int{1, 7, 100, 40_000} {
		var sent, records, got []byte
		for range 20 {
			plain := bytes.Repeat([]byte{byte(random.Int())}, 1+random.IntN(3*most))
			records, _ = client.conn.Seal(records, plain)
			sent = append(sent, plain...)
		}
		for piece := range slices.Chunk(records, most) {
			for server.conn.Feed(piece); server.conn.Pending(); {
				room := make([]byte, 1+random.IntN(most))
				n, err := server.conn.Read(room)
				require.NoError(t, err)
				got = append(got, room[:n]...)
			}
		}
		require.True(t, bytes.Equal(sent, got), "pieces of %d", most)
	}
}

func TestWhatFollowsARecordStaysInTheSocket(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	go func() {
		defer near.Close()
		if conn, err := new(Key).Handshake(near, Client); assert.NoError(t, err) {
			record, _ := conn.Seal(nil, []byte("sealed"))
			_, _ = near.Write(append(record, "clear"...))
		}
	}()
	conn, err := new(Key).Handshake(far, Server)
	require.NoError(t, err)
	room := make([]byte, 100)
	n, err := conn.Read(room)
	require.NoError(t, err)
	require.Equal(t, "sealed", string(room[:n]))
	rest, err := io.ReadAll(far)
	require.NoError(t, err)
	require.Equal(t, "clear", string(rest))
}

func TestALongHandshakeIsRefused(t *testing.T) {
	hello := append([]byte{1, 0, 0xff, 0xff}, make([]byte, 0xffff)...)
	var records []byte
	for part := range slices.Chunk(hello, 1024) {
		records = append(append(records, 22, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	_, err := new(Key).Tunnel(Server, secret).Step(records)
	require.ErrorIs(t, err, errLongHandshake)
}

// FuzzTunnel plays a stranger to a handshake, and to a tunnel that is ready.
func FuzzTunnel(f *testing.F) {
	other, _ := newPair(f)
	replayed, _ := other.Seal([]byte("from another tunnel"))
	f.Add(replayed)
	f.Add(replayed[:8])
	f.Add([]byte{23, 3, 3, 0, 0, 21, 3, 3, 0, 2, 1, 0})
	var key Key
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, role := range []Role{Client, Server} {
			tunnel := key.Tunnel(role, secret)
			_, _ = tunnel.Step(input)
			require.False(t, tunnel.Ready())
			tunnel.Close()
		}
		_, server := newPair(t)
		plain, err := server.Open(input)
		require.Empty(t, plain)
		require.Equal(t, len(input) > 0, err != nil)
	})
}

func TestPolicies(t *testing.T) {
	for word, want := range map[string][2]bool{"off": {false, false}, "auto": {false, true}, "ON": {true, true}} {
		params, _, err := param.Resolve(param.Setting{Name: "encrypt", Value: word})
		require.NoError(t, err)
		assert.Equal(t, want, [2]bool{PolicyOf(params).Encrypts(false), PolicyOf(params).Encrypts(true)}, word)
	}
	assert.Equal(t, Auto, PolicyOf(param.Values{}))
}
