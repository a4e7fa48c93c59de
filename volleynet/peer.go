package volleynet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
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
	comm          *volley.Comm
	rank          int
	drainRequests atomic.Uint64 // how many kindDrain frames have been sent
	buf           [frameSize]byte

	mu         sync.Mutex
	conns      map[port]*conn
	last       port
	control    volley.Request              // the receive into buf
	sends      map[volley.Request]struct{} // the pending ones, which fail cancels
	pendingErr error                       // set by failAfterFrames
	err        error
}

func newPeer(comm *volley.Comm, rank int) *peer {
	sentinel := comm.Issend(rank, sentinelTag, nil)
	p := &peer{comm: comm, rank: rank, conns: map[port]*conn{}, sends: map[volley.Request]struct{}{sentinel: {}}}
	p.postReceive()
	after(sentinel, func(_ volley.Status, err error) {
		if err == nil { // any error ends the control receive too
			p.failAfterFrames(errFreed)
		}
	})
	return p
}

// failAfterFrames makes the peer fail once the frames that have arrived are handled.
func (p *peer) failAfterFrames(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pendingErr = cmp.Or(p.pendingErr, cause)
	p.control.Cancel()
}

func (p *peer) postReceive() {
	p.mu.Lock()
	defer p.mu.Unlock()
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
	p.postReceive()
}

func (p *peer) handle(message []byte) error {
	f, err := parseFrame(message)
	if err != nil {
		return err
	}
	if f.kind == kindDrain {
		for _, c := range p.all() {
			c.in.prefetch()
			c.out.collectCredit()
		}
		return nil
	}
	p.mu.Lock()
	c := p.conns[f.to]
	p.mu.Unlock()
	if c == nil {
		return errProtocol
	}
	return c.handle(f)
}

// fail ends every connection with the peer, and refuses new ones. It leaves no operation pending.
func (p *peer) fail(err error) {
	p.mu.Lock()
	conns, sends := p.conns, p.sends
	p.conns, p.sends, p.err = nil, nil, err
	p.mu.Unlock()
	for _, c := range conns {
		c.fail(err)
	}
	for send := range sends {
		send.Cancel()
	}
	p.discard(sentinelTag) // so that the peer stops waiting for this side
}

func (p *peer) all() []*conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.conns))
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
	return nil
}

// remove frees c's port. No message or receive may be pending on its tags, or still to come.
func (p *peer) remove(c *conn) {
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

// requestDrain sends kindDrain, unless one has been sent since the caller read seen from drainRequests.
func (p *peer) requestDrain(seen uint64) {
	if p.drainRequests.CompareAndSwap(seen, seen+1) {
		p.sendFrame(frame{kind: kindDrain})
	}
}

// discard drops the messages that have arrived with a tag.
func (p *peer) discard(tag int) {
	for {
		if _, found, _ := p.comm.Iprobe(p.rank, tag); !found {
			return
		}
		p.comm.Irecv(p.rank, tag, nil).Cancel() // the peer may have just withdrawn it
	}
}
