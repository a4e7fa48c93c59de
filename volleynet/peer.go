package volleynet

import (
	"errors"
	"fmt"
	"sync"
	"syscall"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/request"
)

var (
	errFreed    = fmt.Errorf("%w: the peer has let go of the Comm", syscall.ECONNRESET)
	errCutShort = fmt.Errorf("%w: the peer left before the last of its data had gone", syscall.ECONNRESET)
	errNoPorts  = fmt.Errorf("%w: %d connections with this rank are open", syscall.EADDRNOTAVAIL, maxPort)
)

// A peer holds the connections with one rank, and handles its frames one at a time. Messages match in order, so when a
// frame is handled, the data sent before it has arrived.
type peer struct {
	comm      *volley.Comm
	rank      int
	undrained undrained
	buf       [maxFrameSize]byte

	mu    sync.Mutex
	conns map[port]*conn
	last  port
	// The receive into buf, and the send of sentinelTag. Each is zero from when it has found the rank out of reach until
	// somebody wants the rank again.
	control, sentinel volley.Request
	sends             map[volley.Request]struct{} // the other pending ones, which fail cancels
	pendingErr        error                       // set by failAfterFrames
	err               error
}

func newPeer(comm *volley.Comm, rank int) *peer {
	return &peer{comm: comm, rank: rank, conns: map[port]*conn{}, sends: map[volley.Request]struct{}{}}
}

// outOfReach reports whether err says nothing lasting of a rank. There was no link then, so no frame was lost.
func outOfReach(err error) bool { return errors.Is(err, volley.ErrUnreachable) }

// watch starts the sentinel and the control receive, unless they are pending.
func (p *peer) watch() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchLocked()
}

func (p *peer) watchLocked() {
	if p.pendingErr != nil || p.err != nil {
		return
	}
	if p.sentinel == (volley.Request{}) {
		p.sentinel = p.comm.Issend(p.rank, sentinelTag, nil)
		after(p.sentinel, p.sentinelEnded)
	}
	if p.control == (volley.Request{}) {
		p.postReceive()
	}
}

func (p *peer) sentinelEnded(_ volley.Status, err error) {
	switch {
	case err == nil:
		p.failAfterFrames(errFreed)
	case outOfReach(err): // any other error ends the control receive too
		p.giveUp(&p.sentinel)
	}
}

// giveUp forgets the sentinel or the control receive, which has found the rank out of reach. Each dial learns of that from its own
// send, and one that has begun since needs both again.
func (p *peer) giveUp(r *volley.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*r = volley.Request{}
	if len(p.conns) > 0 {
		p.watchLocked()
	}
	if r == &p.control && p.pendingErr != nil {
		go p.fail(p.pendingErr)
	}
}

// failAfterFrames makes the peer fail once the frames that have arrived are handled.
func (p *peer) failAfterFrames(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pendingErr != nil {
		return
	}
	p.pendingErr = cause
	p.control.Cancel()
	if p.control == (volley.Request{}) {
		go p.fail(cause)
	}
}

// postReceive is called with mu held.
func (p *peer) postReceive() {
	p.control = p.comm.Irecv(p.rank, controlTag, p.buf[:])
	if p.pendingErr != nil {
		p.control.Cancel() // a frame that has already arrived is still received
	}
	after(p.control, p.received)
}

func (p *peer) received(status volley.Status, err error) {
	switch {
	case err == nil:
		err = p.handle(p.buf[:status.Len])
	case outOfReach(err):
		p.giveUp(&p.control)
		return
	case errors.Is(err, volley.ErrCanceled):
		p.mu.Lock()
		err = p.pendingErr
		p.mu.Unlock()
	case errors.Is(err, volley.ErrTruncated):
		err = errProtocol
	}
	if err != nil {
		p.fail(err)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.postReceive()
}

func (p *peer) handle(message []byte) error {
	f, err := parseFrame(message)
	if err != nil {
		return err
	}
	if f.kind == kindDrain {
		p.drain(f.ports)
		return nil
	}
	c := p.conn(f.to)
	if c == nil {
		return errProtocol
	}
	return c.handle(f)
}

// fail ends every connection with the peer, and refuses new ones. It leaves no operation pending.
func (p *peer) fail(err error) {
	p.mu.Lock()
	conns, sends, sentinel := p.conns, p.sends, p.sentinel
	p.conns, p.sends, p.err = nil, nil, err
	p.mu.Unlock()
	for _, c := range conns {
		c.fail(err)
		p.undrained.remove(c)
	}
	sentinel.Cancel()
	for send := range sends {
		send.Cancel()
	}
	p.discard(sentinelTag) // so that the peer stops waiting for this side
}

// conn returns nil for a port that is free.
func (p *peer) conn(at port) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.conns[at]
}

// add gives c a port.
func (p *peer) add(c *conn) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return p.err
	} else if len(p.conns) == maxPort {
		return errNoPorts
	}
	for c.port == 0 || p.conns[c.port] != nil {
		p.last = p.last%maxPort + 1
		c.port = p.last
	}
	p.conns[c.port] = c
	p.watchLocked()
	return nil
}

// remove frees c's port. No message or receive may be pending on its tags, or still to come.
func (p *peer) remove(c *conn) {
	p.undrained.remove(c)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, c.port)
}

// post starts a send whose result can be ignored, since any error also fails the control receive.
func (p *peer) post(tag int, message []byte) volley.Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return volley.Request{}
	}
	send := p.comm.Isend(p.rank, tag, message)
	if !request.Handle(send).WasSent() {
		p.track(send)
	}
	return send
}

// track keeps send in sends until it completes. The caller holds mu.
func (p *peer) track(send volley.Request) {
	p.sends[send] = struct{}{}
	request.Handle(send).AfterFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.sends, send)
	})
}

func (p *peer) sendFrame(f frame) volley.Request { return p.post(controlTag, f.encode()) }

// discard drops the messages that have arrived with a tag.
func (p *peer) discard(tag int) {
	for {
		if _, found, _ := p.comm.Iprobe(p.rank, tag); !found {
			return
		}
		p.comm.Irecv(p.rank, tag, nil).Cancel() // the peer may have just withdrawn it
	}
}
