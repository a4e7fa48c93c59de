//go:build verbs && linux && cgo

package verbs

import (
	"bytes"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testenv"
)

// A side is one end of a foreign link, and its sink.
type side struct {
	btl.Link
	btl.Sink // of which a foreign link must not call the methods for streams
	link     *link
	refusal  error // what Attach returns
	joined   error

	frames [][]byte
	ended  bool
	err    error
}

func (s *side) Deliver(frame []byte) error {
	s.frames = append(s.frames, bytes.Clone(frame))
	return nil
}

func (s *side) Ended(err error) { s.ended, s.err = true, err }

func (s *side) attach(l btl.Link) (btl.Sink, error) {
	if s.refusal == nil {
		s.Link, s.link = l, l.(foreignLink).link
	}
	return s, s.refusal
}

// openService returns two processes without a link: the server a, and the client b. They use the ports given, or else the first.
func openService(t *testing.T, ports ...string) *pair {
	first := rxe.Need(t)[0]
	ports = append(ports, first, first)
	p := &pair{t: t, ctx: testenv.Watchdog(t), port: ports[0]}
	p.a = p.open(0, "verbs_buffers=8")
	p.port = ports[1]
	p.b = p.open(0, "verbs_buffers=8")
	return p
}

func unixSockets(t *testing.T) (sockets [2]net.Conn) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		sockets[i], err = net.FileConn(file)
		require.NoError(t, err)
		file.Close()
	}
	return sockets
}

func tcpSockets(t *testing.T) (sockets [2]net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	sockets[1], err = net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	sockets[0], err = listener.Accept()
	require.NoError(t, err)
	return sockets
}

var serviceKey secure.Key

// meet runs the server's and the client's part on a connection with TLS, and polls until both have returned.
func (p *pair) meet(sockets [2]net.Conn, parts ...func(*oob.Conn)) {
	result := make(chan []error, 1)
	go func() {
		result <- testenv.Together(2, func(i int) error {
			defer sockets[i].Close()
			session, err := serviceKey.Handshake(sockets[i], [...]secure.Role{secure.Server, secure.Client}[i])
			if err == nil {
				parts[i](&oob.Conn{Conn: sockets[i], TLS: session})
			}
			return err
		})
	}()
	p.until(func() bool { return len(result) > 0 })
	require.Equal(p.t, []error{nil, nil}, <-result)
}

// joining returns the part of a or b. A link that it attaches ends with the test.
func (p *pair) joining(e *end, s *side) func(*oob.Conn) {
	p.t.Cleanup(func() {
		if s.link != nil {
			p.do(s.Abort)
			p.awaitEnd(s)
		}
	})
	return func(conn *oob.Conn) {
		s.joined = e.JoinForeign(p.ctx, oob.Foreign{Conn: conn, Client: e == p.b, Attach: s.attach})
	}
}

func (p *pair) tryJoin(sockets [2]net.Conn) (server, client *side) {
	server, client = new(side), new(side)
	p.meet(sockets, p.joining(p.a, server), p.joining(p.b, client))
	return server, client
}

func (p *pair) joinOver(sockets [2]net.Conn) (server, client *side) {
	server, client = p.tryJoin(sockets)
	require.NoError(p.t, server.joined)
	require.NoError(p.t, client.joined)
	p.until(func() bool { return server.link.credits > 0 })
	return server, client
}

func (p *pair) join() (server, client *side) { return p.joinOver(unixSockets(p.t)) }

func (p *pair) awaitEnd(sides ...*side) {
	for _, s := range sides {
		p.until(func() bool { return s.ended })
	}
}

// exchange requires that a frame of the greatest length gets through in each direction.
func (p *pair) exchange(server, client *side) {
	for seed, sides := range [][2]*side{{server, client}, {client, server}} {
		from, to := sides[0], sides[1]
		frame := testenv.Noise(seed, from.Limits().MaxFrame)
		to.frames = nil
		p.until(func() bool { return from.Send(frame[:8], frame[8:]) })
		p.until(func() bool { return to.frames != nil })
		require.Equal(p.t, [][]byte{frame}, to.frames)
		to.frames = nil
	}
}
