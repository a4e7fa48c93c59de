package oob

import (
	"bytes"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/testing/testenv"
)

// A script is a socket that gives what it was told to, and drops what it gets.
type script struct {
	net.Conn
	in *bytes.Reader
}

func (s script) Read(b []byte) (int, error) { return s.in.Read(b) }
func (script) Write(b []byte) (int, error)  { return len(b), nil }

// FuzzHandshake plays a stranger, who has only seen another connection, to both sides.
func FuzzHandshake(f *testing.F) {
	h := hello{Service: hashService("test"), From: toWire(name(1)), To: toWire(name(0))}
	replayed := func(role secure.Role) secure.Proof { return secure.Binding{1}.Prove(testSecret, role, encode(h)) }
	asDialer := encode(ourPreamble, h, replayed(secure.Client))
	f.Add(append(asDialer, yes))
	f.Add(encode(ourPreamble, reply{Answer: later}, reply{Answer: yes, Proof: replayed(secure.Server)}, yes))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		c, in := NewConnector(Config{Self: name(0), Service: "test"}), bytes.NewReader(input)
		conn := &Conn{Conn: script{in: in}}
		_, err := c.authenticate(conn, func() ([]byte, error) { return testSecret, nil })
		require.Error(t, err)
		require.LessOrEqual(t, len(input)-in.Len(), len(asDialer))
		require.Empty(t, c.lines, "a stranger leaves nothing behind")

		in.Reset(input)
		id := ConnID{Peer: name(1)}
		require.Error(t, c.introduce(conn, c.lineFor(id).slotFrom(id), testSecret, func() {}))
	})
}

// relay returns an address whose connections are passed on to another, through wrap. It returns all that it has carried.
func relay(t *testing.T, to Candidate, wrap func(socket net.Conn, role secure.Role) io.ReadWriter) (Candidate, <-chan []byte) {
	carried := make(chan []byte, 8)
	return fakeServer(t, func(near net.Conn) {
		far, err := net.Dial(to.Network, to.Address)
		if err != nil { // a connection that was overtaken may outlast the test
			return
		}
		var there, back bytes.Buffer
		dialer, listener, done := wrap(near, secure.Server), wrap(far, secure.Client), make(chan struct{})
		go func() {
			defer close(done)
			defer far.Close()
			_, _ = io.Copy(listener, io.TeeReader(dialer, &there))
		}()
		_, _ = io.Copy(dialer, io.TeeReader(listener, &back))
		near.Close()
		<-done
		carried <- append(there.Bytes(), back.Bytes()...)
	}), carried
}

func TestARelayThatForwardsLearnsNothing(t *testing.T) {
	a, b := newPeer(t, 0), newPeer(t, 1)
	at, carried := relay(t, b.at, func(socket net.Conn, _ secure.Role) io.ReadWriter { return socket })
	require.NoError(t, a.Connect(testenv.Watchdog(t), ConnID{Peer: name(1)}, []Candidate{at}))
	require.NoError(t, send(a.joined()[0], []byte("confidential")))
	a.joined()[0].Close()
	seen := <-carried
	require.Greater(t, len(seen), 1000)
	for _, private := range [][]byte{[]byte("confidential"), testSecret, encode(testJob), encode(ourPreamble)} {
		assert.False(t, bytes.Contains(seen, private), "%q", private)
	}
}

func TestARelayThatReadsIsRefusedAndOvertaken(t *testing.T) {
	ctx := testenv.Watchdog(t)
	a, b := newPeer(t, 0), newPeer(t, 1)
	at, carried := relay(t, b.at, func(socket net.Conn, role secure.Role) io.ReadWriter {
		conn, err := new(secure.Key).Handshake(socket, role)
		if err != nil {
			return socket
		}
		return conn
	})
	err := a.Connect(ctx, ConnID{Peer: name(1)}, []Candidate{at})
	require.ErrorIs(t, err, secure.ErrWrongSecret)
	require.NotErrorIs(t, err, btl.ErrGone)
	require.Contains(t, string(<-carried), "volley", "the relay did read the hello")
	require.Empty(t, b.joined())
	require.NoError(t, a.Connect(ctx, ConnID{Peer: name(1)}, []Candidate{at, b.at}))
}

// A damager flips one bit of what it reads.
type damager struct {
	net.Conn
	at int
}

func (d *damager) Read(b []byte) (int, error) {
	n, err := d.Conn.Read(b)
	if d.at >= 0 && d.at < n {
		b[d.at] ^= 1
	}
	d.at -= n
	return n, err
}

func TestADamagedHandshakeIsNoEvidence(t *testing.T) {
	for _, damaged := range []secure.Role{secure.Client, secure.Server} {
		a, b := newPeer(t, 0), newPeer(t, 1)
		at, _ := relay(t, b.at, func(socket net.Conn, role secure.Role) io.ReadWriter {
			if role == damaged {
				return &damager{socket, 20}
			}
			return socket
		})
		at.Proven = true
		err := a.Connect(testenv.Watchdog(t), ConnID{Peer: name(1)}, []Candidate{at})
		require.Error(t, err)
		require.False(t, isAny(err, ErrEnded, btl.ErrGone), "%v", err)
	}
}
