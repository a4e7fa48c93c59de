package shm

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
)

// A link to a foreign process is a segment and a socket, and nothing else. It has no doorbell, since one peer could silence
// that for all: each wake-up is a byte on the socket. Its rings carry only frames, and the server takes no descriptor.
//
// foreignRingSize keeps what a client costs its server low.
const foreignRingSize = 64 << 10

// JoinForeign implements oob.Joiner:
//
//	server: the segment
//	client: a byte, once it has mapped that
//	server: attaches, and sends a byte
//	client: attaches
func (t *transport) JoinForeign(ctx context.Context, f oob.Foreign) (err error) {
	socket, err := localSocket(ctx, f)
	if err != nil {
		return err
	}
	defer socket.Close()
	l := &link{transport: t, socket: -1, peer: process{fd: -1}, dialed: f.Client, foreign: true}
	err = oob.WithContext(ctx, socket, func() error { return l.shareSegment(socket) })
	if err == nil {
		l.socket, err = sys.DupSocket(socket)
	}
	if err == nil {
		socket.Close()
		t.host.Do(func() { err = t.attach(l, f.Attach) })
	}
	if err != nil {
		l.release()
	}
	return err
}

func (l *link) shareSegment(socket *net.UnixConn) error {
	if l.dialed {
		return l.mapServersSegment(socket)
	}
	memory, fd, err := newSegment(foreignRingSize)
	if err != nil {
		return err
	}
	defer sys.Close(fd)
	l.use(memory)
	if err := sys.SendFDs(socket, 0, fd); err != nil {
		return err
	}
	_, err = io.ReadFull(socket, make([]byte, 1))
	return err
}

func (l *link) mapServersSegment(socket *net.UnixConn) error {
	err := receiveFDs(socket, 1, func(fds []int) error {
		memory, err := openSegment(fds[0])
		if err == nil {
			l.use(memory)
		}
		return err
	})
	if err == nil {
		_, err = socket.Write([]byte{0})
	}
	if err == nil {
		_, err = io.ReadFull(socket, make([]byte, 1))
	}
	return err
}

// An invitation leads a client that has come by TCP to a Unix socket, over which memory can be passed. The server sends it under
// TLS. Anybody in its network namespace can see the name, so the client shows the token.
type invitation struct{ Name, Token [16]byte }

func (i *invitation) address() string { return fmt.Sprintf("@volley.service.%x", i.Name) }

// localSocket returns a Unix socket to the peer.
func localSocket(ctx context.Context, f oob.Foreign) (*net.UnixConn, error) {
	if socket, local := f.Conn.Conn.(*net.UnixConn); local {
		return socket, nil
	}
	if f.Client {
		return followInvitation(ctx, f.Conn)
	}
	return invite(ctx, f.Conn)
}

func followInvitation(ctx context.Context, conn *oob.Conn) (*net.UnixConn, error) {
	var i invitation
	if err := binary.Read(conn, le, &i); err != nil {
		return nil, err
	}
	socket, err := new(net.Dialer).DialContext(ctx, "unix", i.address())
	if err != nil {
		return nil, err
	}
	if _, err := socket.Write(i.Token[:]); err != nil {
		socket.Close()
		return nil, err
	}
	return socket.(*net.UnixConn), nil
}

var errWrongToken = errors.New("a stranger has come to the socket that was meant for the client")

// invite takes only the first caller. If that is a stranger, the client uses another transport.
func invite(ctx context.Context, conn *oob.Conn) (*net.UnixConn, error) {
	var i invitation
	rand.Read(i.Name[:])
	rand.Read(i.Token[:])
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { sys.RefuseDescriptors(int(fd)) })
	}}
	listener, err := config.Listen(ctx, "unix", i.address())
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	if err := binary.Write(conn, le, &i); err != nil {
		return nil, err
	}
	go func() { // a client that gives up hangs up, and in any case conn is closed in the end
		_, _ = conn.Conn.Read(make([]byte, 1))
		listener.Close()
	}()
	socket, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	token := make([]byte, len(i.Token))
	err = oob.WithContext(ctx, socket, func() error {
		_, err := io.ReadFull(socket, token)
		return err
	})
	if subtle.ConstantTimeCompare(token, i.Token[:]) == 0 {
		socket.Close()
		return nil, cmp.Or(err, errWrongToken)
	}
	return socket.(*net.UnixConn), nil
}

// Delivered implements oob.Counter.
func (l *link) Delivered() (frames uint64, known bool) { return l.peerDelivered, l.hungUp }
