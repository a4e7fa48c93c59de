//go:build verbs && linux && cgo

package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

var (
	errAborted   = errors.New("this process aborted the connection")
	errNoGoodbye = errors.New("the connection closed without a goodbye")
	errPeerLeft  = errors.New("the peer closed the connection")
)

// A state is a stage in a link's life. A link never returns to an earlier one.
type state uint8

const (
	joining state = iota
	open
	leaving     // after Shutdown, until the peer's adapter has acknowledged everything
	peerLeaving // the peer has said goodbye, and its last messages are still to be polled
	halted      // the queue pair has stopped, and Poll has yet to tell the sink
	ended
)

// A link is one queue pair and its side channel. The library's lock guards all of it.
type link struct {
	poller    *poller
	device    *device
	port      *port
	qp        *ibverbs.QP
	path      string // names both ends
	bandwidth int
	sink      btl.Sink
	probed    chan error // tells join whether the path works

	state              state
	err                error // why it halted
	aborted            bool  // by this process, so err is reported even after a goodbye
	discarding         bool  // nothing more is delivered
	lastWQE            bool  // the queue pair will take no more receive buffers
	isPending, stalled bool  // in the poller's lists

	sendQueue
	received    uint64 // messages, without updates
	out         outgoing
	in          incoming
	access      accesses
	registering int // jobs that have yet to finish

	fd                 int // of the side channel
	tls                *secure.Conn
	goodbye            [wire.GoodbyeSize]byte
	gotGoodbye, hungUp bool // the whole goodbye has arrived; the channel closed without one
}

func (l *link) Limits() btl.Limits {
	return btl.Limits{MaxFrame: plan.BufferSize, Eager: plan.Eager, Bandwidth: l.bandwidth}
}

// Device implements btl.Locator.
func (l *link) Device() string { return l.port.Name }

func (l *link) Shutdown() {
	if l.state < ended {
		l.state, l.discarding = max(l.state, leaving), true
		l.poller.schedule(l)
	}
}

func (l *link) Abort() { l.abort(errAborted) }

func (l *link) abort(err error) {
	l.halt(nil)
	if !l.aborted {
		l.aborted, l.err = true, cmp.Or(l.err, err)
	}
}

// lose handles a fault of the device or the network.
func (l *link) lose(err error) {
	if l.state == joining {
		l.reportProbe(err)
	} else if l.state < halted {
		l.halt(fmt.Errorf("%s: %w", l.path, err))
	}
}

// reportProbe passes the first result for the path to the handshake.
func (l *link) reportProbe(err error) {
	select {
	case l.probed <- err:
	default:
	}
}

// halt stops the queue pair, and leaves the rest to the next Poll.
func (l *link) halt(err error) {
	if l.state < halted {
		if d := l.device; d.owner == l {
			d.post() // Send has taken these
		}
	}
	if l.state < halted {
		l.state, l.err = halted, err
		_ = l.qp.Halt() // fails only if the device is gone
		l.poller.schedule(l)
	}
}

// advance does what only Poll may do, and reports whether nothing is left to wait for.
func (l *link) advance() (idle bool) {
	switch l.state {
	case open, leaving:
		idle = l.readOffers()
		idle = l.sendPieces() && idle
		idle = l.advanceAccesses() && idle
		idle = l.state <= leaving && l.sendUpdate() && idle
		l.device.post()
		if l.state != leaving {
			return idle
		}
		if l.out.streams.Len() > 0 || l.in.finished > 0 || l.retired < l.mustComplete {
			return false
		}
		l.writeSideChannel(wire.Goodbye(l.sent))
		l.halt(nil)
	case peerLeaving:
		if l.hasAll() {
			l.halt(nil)
		}
	case halted:
		if l.registering == 0 {
			l.end()
		}
	case ended:
		l.destroyIfDrained()
	}
	return true
}

// writeSideChannel puts a few bytes into the socket's empty buffer, which fails only if the peer has gone.
func (l *link) writeSideChannel(b []byte) {
	record, _ := l.tls.Seal(nil, b)
	_ = sys.Send(l.fd, record)
}

// hasAll reports whether all that the peer sent before its goodbye is here, or is not wanted.
func (l *link) hasAll() bool { return l.discarding || l.received >= wire.ParseGoodbye(l.goodbye) }

// readSideChannel reads the side channel. Closing without a goodbye is how a crash looks.
func (l *link) readSideChannel() {
	if l.gotGoodbye || l.hungUp {
		return
	}
	record := make([]byte, wire.GoodbyeSize+secure.RecordOverhead)
	arrived, err := sys.Read(l.fd, record)
	var n int
	if arrived > 0 {
		l.tls.Feed(record[:arrived])
		n, err = l.tls.Read(l.goodbye[:])
	}
	switch {
	case errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR):
	case arrived == 0 || err != nil:
		l.hungUp = true
		l.halt(errNoGoodbye)
	case n == len(l.goodbye):
		l.gotGoodbye, l.state = true, max(l.state, peerLeaving)
		l.poller.forget(l.fd)
		l.poller.schedule(l)
	}
}

// end delivers what has arrived, completes all transfers, and tells the sink.
func (l *link) end() {
	d := l.device
	d.drain()
	l.finishRead()
	// A peer that shuts down stops answering, and the adapter may report that before its goodbye is read.
	l.readSideChannel()
	if !l.aborted && (l.gotGoodbye && l.hasAll() || l.hungUp && l.discarding) {
		l.err = nil
	}
	l.forgetRead()
	l.in.next.discard()
	l.failStreams(cmp.Or(l.err, errPeerLeft))
	l.failAccesses(cmp.Or(l.err, errPeerLeft))
	l.release()
	l.destroyIfDrained()
	l.sink.Ended(l.err)
}

// release gives up all but the queue pair.
func (l *link) release() {
	l.state, l.in = ended, incoming{}
	l.retire(l.posted)
	l.device.live--
	l.poller.retryStalled()
	if l.fd >= 0 {
		l.poller.forget(l.fd)
		sys.Close(l.fd)
	}
}

// destroyIfDrained destroys the queue pair once the device has reported LastWQEReached. Destroying it sooner can leak a
// shared receive buffer. If that event never comes, it stays until the device closes.
func (l *link) destroyIfDrained() {
	if d := l.device; l.lastWQE && d.links[l.qp.Number] == l {
		d.drain()
		l.destroy()
	}
}

func (l *link) destroy() {
	d := l.device
	delete(d.links, l.qp.Number)
	d.recent = nil
	if err := l.qp.Close(); err != nil {
		d.fail(err)
	}
}
