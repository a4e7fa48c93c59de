package tcp

import (
	"context"
	"fmt"
	"io"
	"net"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
)

// The one byte that each end sends between the handshake and its first frame.
const (
	dialerReady   = 'D'
	acceptorReady = 'A'
)

// join turns an authenticated connection into a link.
func (t *transport) join(ctx context.Context, conn net.Conn, id oob.ConnID, dialed bool) error {
	defer conn.Close()
	if id.Rail >= t.rails {
		return fmt.Errorf("the peer wants link %d, but tcp_links is %d", id.Rail+1, t.rails)
	}
	fd, err := sys.DupSocket(conn)
	if err != nil {
		return err
	}
	hostWatch := oob.NewHostWatch(conn, t.host.Timeout)
	if err := awaitPeer(conn, dialed); err != nil {
		if dialed && oob.OwesGoodbye(context.Cause(ctx)) {
			_, _ = conn.Write(goodbye) // in case the peer has attached
		}
		sys.Close(fd)
		return err
	}
	conn.Close()
	t.host.Do(func() { err = t.attach(fd, id.Peer, dialed, hostWatch) })
	return err
}

// awaitPeer has the dialer send its ready byte, and each end read the other's.
func awaitPeer(conn net.Conn, dialed bool) error {
	want := byte(dialerReady)
	if dialed {
		want = acceptorReady
		if _, err := conn.Write([]byte{dialerReady}); err != nil {
			return err
		}
	}
	var got [1]byte
	if _, err := io.ReadFull(conn, got[:]); err != nil {
		return fmt.Errorf("the peer did not take the link: %w", err)
	}
	if got[0] != want {
		return fmt.Errorf("%w: it began with %#x", errCorrupt, got[0])
	}
	return nil
}

// attach runs under the lock, and owns fd.
func (t *transport) attach(fd int, peer btl.Name, dialed bool, hostWatch *oob.HostWatch) error {
	// The link starts held, so nothing is sent unless Attach succeeds. The ready byte is queued before any frame that
	// Attach sends.
	l := &link{poller: &t.poller, fd: fd, held: true, hostWatch: hostWatch}
	if !dialed {
		l.out.borrow(&t.buffers)
		l.out.write([]byte{acceptorReady})
	}
	if err := t.add(l); err != nil {
		l.release()
		return err
	}
	var err error
	l.sink, err = t.host.Attach(peer, l)
	if err != nil {
		if l.state < closed {
			last := l.out.bytes()
			if oob.OwesGoodbye(err) {
				last = append(last, goodbye...)
			}
			_, _ = send(fd, last)
			l.release()
		}
		l.state = ended
		return err
	}
	l.Flush()
	if hostWatch != nil {
		t.watchHosts()
	}
	return nil
}
