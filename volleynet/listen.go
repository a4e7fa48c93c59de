package volleynet

import (
	"cmp"
	"errors"
	"net"
	"sync"
	"syscall"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/core"
)

// backlog is how many connections may wait for Accept. Further dials wait for room.
const backlog = 1024

// An acceptor answers dials from the first Listen on. It refuses them while there is no listener.
type acceptor struct {
	endpoint *endpoint
	buf      [frameSize]byte

	mu       sync.Mutex
	changed  sync.Cond
	dialRecv volley.Request // the receive into buf, or zero
	listener *listener
	queue    core.Queue[*conn]
	err      error // why no more dials can come
}

type listener struct{ acceptor *acceptor }

func (a *acceptor) open() (*listener, error) {
	comm := a.endpoint.comm
	if !comm.IsInter() {
		// This sends to self, so that a receive from any source stays possible after all other ranks have gone.
		if _, err := a.endpoint.peer(comm.Rank()); err != nil {
			return nil, err
		}
	}
	if _, _, err := comm.Iprobe(volley.AnySource, unusedTag); err != nil && errorRank(err) < 0 && !outOfReach(err) {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return nil, a.err
	} else if a.listener != nil {
		return nil, syscall.EADDRINUSE
	}
	a.listener = &listener{a}
	a.postReceive()
	return a.listener, nil
}

// errorRank returns the rank that an error concerns. It is negative if the error concerns the whole Comm.
func errorRank(err error) int {
	if op, ok := errors.AsType[*volley.OpError](err); ok {
		return op.Rank
	}
	return volley.ProcNull
}

// postReceive posts the receive for the next dial, if there is room. The caller holds mu.
func (a *acceptor) postReceive() {
	if a.dialRecv == (volley.Request{}) && a.err == nil && a.queue.Len() < backlog {
		a.dialRecv = a.endpoint.comm.Irecv(volley.AnySource, dialTag, a.buf[:])
		after(a.dialRecv, a.received)
	}
}

func (a *acceptor) received(status volley.Status, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.err != nil:
	case err == nil:
		if f, err := parseFrame(a.buf[:status.Len]); err == nil && f.kind == kindDial {
			a.answer(status.Source, f.from)
		}
	case outOfReach(err):
	case errorRank(err) >= 0: // a member's failure does not end the listener
		a.endpoint.comm.AckFailed()
	default:
		a.err = err
		a.changed.Broadcast()
	}
	a.dialRecv = volley.Request{}
	a.postReceive()
}

// shut stops answering dials for good.
func (a *acceptor) shut(cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.err = cmp.Or(a.err, cause)
	a.dialRecv.Cancel()
	a.changed.Broadcast()
}

func (a *acceptor) answer(rank int, remote port) {
	p, err := a.endpoint.peer(rank)
	if err != nil {
		return
	}
	c := newConn(p)
	c.remote = remote
	if a.listener != nil {
		err = p.add(c)
	}
	if a.listener == nil || err != nil {
		p.sendFrame(frame{kind: kindRefuse, to: remote})
		return
	}
	p.sendFrame(frame{kind: kindAccept, to: remote, from: c.port})
	a.queue.Push(c)
	a.changed.Signal()
}

func (l *listener) Accept() (net.Conn, error) {
	a := l.acceptor
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.listener == l && a.err == nil && a.queue.Len() == 0 {
		a.changed.Wait()
	}
	if a.listener != l {
		return nil, l.describe("accept", net.ErrClosed)
	} else if a.queue.Len() == 0 {
		return nil, l.describe("accept", a.err)
	}
	defer a.postReceive()
	return a.queue.Pop(), nil
}

// Close also closes the connections that Accept has not returned.
func (l *listener) Close() error {
	a := l.acceptor
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.listener != l {
		return l.describe("close", net.ErrClosed)
	}
	for a.queue.Len() > 0 {
		a.queue.Pop().hangUp()
	}
	a.listener, a.queue = nil, core.Queue[*conn]{}
	a.changed.Broadcast()
	a.postReceive()
	return nil
}

func (l *listener) Addr() net.Addr { return addr{rank: l.acceptor.endpoint.comm.Rank()} }

func (l *listener) describe(op string, err error) error {
	return &net.OpError{Op: op, Net: network, Addr: l.Addr(), Err: err}
}
