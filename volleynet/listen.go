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

// A door answers dials from the first Listen on, and refuses them while there is no listener.
type door struct {
	endpoint *endpoint
	buf      [frameSize]byte

	mu       sync.Mutex
	changed  sync.Cond
	knock    volley.Request // the receive into buf, or zero
	listener *listener
	queue    core.Queue[*conn]
	err      error // why no more dials can come
}

type listener struct{ door *door }

func (d *door) open() (*listener, error) {
	comm := d.endpoint.comm
	if !comm.IsInter() {
		// Having sent to itself, a rank can wait for dials though all others are gone.
		if _, err := d.endpoint.peer(comm.Rank()); err != nil {
			return nil, err
		}
	}
	if _, _, err := comm.Iprobe(volley.AnySource, silentTag); err != nil && blamed(err) < 0 {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return nil, d.err
	} else if d.listener != nil {
		return nil, syscall.EADDRINUSE
	}
	d.listener = &listener{d}
	d.expect()
	return d.listener, nil
}

// blamed returns the rank that an error is about, which is negative if it is about the whole Comm.
func blamed(err error) int {
	if op, ok := errors.AsType[*volley.OpError](err); ok {
		return op.Rank
	}
	return volley.ProcNull
}

// expect needs the lock.
func (d *door) expect() {
	if d.knock == (volley.Request{}) && d.err == nil && d.queue.Len() < backlog {
		d.knock = d.endpoint.comm.Irecv(volley.AnySource, dialTag, d.buf[:])
		after(d.knock, d.received)
	}
}

func (d *door) received(status volley.Status, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.err != nil:
	case err == nil:
		if f, err := parseFrame(d.buf[:status.Len]); err == nil && f.kind == kindDial {
			d.answer(status.Source, f.from)
		}
	case blamed(err) >= 0: // one member's trouble is not the listener's
		d.endpoint.comm.AckFailed()
	default:
		d.err = err
		d.changed.Broadcast()
	}
	d.knock = volley.Request{}
	d.expect()
}

// shut ends the door for good.
func (d *door) shut(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.err = cmp.Or(d.err, cause)
	d.knock.Cancel()
	d.changed.Broadcast()
}

func (d *door) answer(rank int, far port) {
	p, err := d.endpoint.peer(rank)
	if err != nil {
		return
	}
	c := newConn(p)
	c.far = far
	if d.listener == nil || p.add(c) != nil {
		p.tell(frame{kind: kindRefuse, to: far})
		return
	}
	p.tell(frame{kind: kindAccept, to: far, from: c.port})
	d.queue.Push(c)
	d.changed.Signal()
}

func (l *listener) Accept() (net.Conn, error) {
	d := l.door
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.listener == l && d.err == nil && d.queue.Len() == 0 {
		d.changed.Wait()
	}
	if d.listener != l {
		return nil, l.describe("accept", net.ErrClosed)
	} else if d.queue.Len() == 0 {
		return nil, l.describe("accept", d.err)
	}
	defer d.expect()
	return d.queue.Pop(), nil
}

// Close also closes the connections that Accept has not returned.
func (l *listener) Close() error {
	d := l.door
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.listener != l {
		return l.describe("close", net.ErrClosed)
	}
	for d.queue.Len() > 0 {
		d.queue.Pop().hangUp()
	}
	d.listener, d.queue = nil, core.Queue[*conn]{}
	d.changed.Broadcast()
	d.expect()
	return nil
}

func (l *listener) Addr() net.Addr { return addr{rank: l.door.endpoint.comm.Rank()} }

func (l *listener) describe(op string, err error) error {
	return &net.OpError{Op: op, Net: network, Addr: l.Addr(), Err: err}
}
