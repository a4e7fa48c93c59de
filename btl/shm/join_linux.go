package shm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/fdset"
)

// join turns an authenticated connection into a link. Whatever can fail comes before either side
// attaches, so that the two can still fall back to another transport:
//
//	acceptor: its doorbell
//	dialer:   its doorbell, and the segment
//	acceptor: attaches, and says ready
//	dialer:   attaches
func (t *transport) join(ctx context.Context, conn *oob.Conn, id oob.ConnID, dialed bool) (err error) {
	socket := conn.Conn.(*net.UnixConn)
	l := &link{transport: t, socket: -1, peer: process{fd: -1}, dialed: dialed}
	defer conn.Close()
	defer func() {
		if err != nil {
			l.abandonJoin(errors.Join(context.Cause(ctx), err))
		}
	}()
	if id.Rail != 0 {
		return fmt.Errorf("no rail %d", id.Rail)
	}
	l.socket, err = sys.DupSocket(socket)
	if err == nil && t.config.singleCopy {
		l.peer, err = openPeer(l.socket)
	}
	if err != nil {
		return err
	}
	if dialed {
		err = l.offerSegment(socket)
	} else {
		err = l.takeSegment(socket)
	}
	if err != nil {
		return err
	}
	conn.Close()
	l.canRead, l.canWrite = l.peer.pid != 0, l.peer.pid != 0
	t.host.Do(func() { err = t.attach(l, func(l btl.Link) (btl.Sink, error) { return t.host.Attach(id.Peer, l) }) })
	return err
}

func (l *link) offerSegment(conn *net.UnixConn) error {
	err := receiveFDs(conn, 1, func(fds []int) (err error) {
		l.doorbell, err = openDoorbell(fds[0])
		return err
	})
	if err != nil {
		return err
	}
	memory, fd, err := newSegment(l.transport.config.ringSize)
	if err != nil {
		return err
	}
	defer sys.Close(fd)
	l.use(memory)
	if err := sys.SendFDs(conn, 0, l.transport.doorbellFD, fd); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
		return fmt.Errorf("the peer did not take the segment: %w", err)
	}
	return nil
}

func (l *link) takeSegment(conn *net.UnixConn) error {
	if err := sys.SendFDs(conn, 0, l.transport.doorbellFD); err != nil {
		return err
	}
	return receiveFDs(conn, 2, func(fds []int) (err error) {
		l.doorbell, err = openDoorbell(fds[0])
		if err != nil {
			return err
		}
		memory, err := openSegment(fds[1])
		if err == nil {
			l.use(memory)
		}
		return err
	})
}

func (t *transport) attach(l *link, offer func(btl.Link) (btl.Sink, error)) (err error) {
	if err := t.sockets.Watch(l.socket, fdset.Read); err != nil {
		l.release() // so that no goodbye is said
		return err
	}
	l.sink, err = offer(l)
	l.reader, _ = l.sink.(btl.RingSink)
	if !l.dialed && (err == nil || !l.foreign) {
		sendWakeByte(l.socket) // even after a refusal, so that a rank's link ends in order
	}
	if err != nil {
		t.sockets.Forget(l.socket)
		return err
	}
	if !l.foreign {
		l.bit = t.attached % doorbellBits
		l.mine.bit.Swap(l.bit)
		t.attached++
		t.byBit[l.bit] = append(t.byBit[l.bit], l)
	}
	t.links[l.socket] = l
	l.activate()
	return nil
}

// abandonJoin says goodbye, in case the peer has attached, and releases what join took.
func (l *link) abandonJoin(reason error) {
	if l.memory != nil && oob.OwesGoodbye(reason) {
		l.mine.Stopped.Swap(stateShutDown)
	}
	l.release()
}

// receiveFDs lends the next count descriptors to use.
func receiveFDs(conn *net.UnixConn, count int, use func(fds []int) error) error {
	n, fds, err := sys.ReadFDs(conn, make([]byte, 1), count)
	if err != nil {
		return err
	}
	for _, fd := range fds {
		defer sys.Close(fd)
	}
	switch {
	case n == 0:
		return errors.New("the peer hung up before it had sent its shared memory")
	case len(fds) != count: // the kernel drops those for which there is no room
		return fmt.Errorf("receiving the peer's shared memory: %w", syscall.EMFILE)
	}
	return use(fds)
}
