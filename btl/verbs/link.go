//go:build verbs && linux && cgo

package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/core"
)

var (
	errAborted  = errors.New("this process aborted the connection")
	errPeerLeft = errors.New("the peer closed the connection")
)

// packedFrames is where putting more frames into one SEND stops paying. The peer can start on these while the next are packed.
const packedFrames = 2000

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
	sink      btl.Sink // from the time of attaching until it has been told of the end
	path      string   // names both ends
	bandwidth int
	mostReads int        // in flight
	probed    chan error // tells join whether the path works
	successor

	state      state
	err        error // why it halted, or may not be attached
	unanswered bool  // that was the silence of the peer's adapter
	aborted    bool  // by this process, so err is reported even after a goodbye
	discarding bool  // nothing more is delivered
	lastWQE    bool  // the queue pair will take no more buffers from a shared queue
	isPending  bool  // in the poller's list
	waiting    bool  // it has work that waits for room, or for its peer

	sendQueue
	received    uint64           // messages, without updates
	ownReceives []ibverbs.Buffer // if its device has no shared receive queue
	out         outgoing
	in          incoming
	access      accesses
	exposed     core.Slots[*region]
	jobs        int         // that have yet to finish
	flushing    *time.Timer // nil unless it has halted, and the device may still be using buffers
	sideChannel
}

func (l *link) Limits() btl.Limits {
	return btl.Limits{MaxFrame: plan.BufferSize, Eager: plan.Eager, Bandwidth: l.bandwidth, Packed: packedFrames}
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
		l.err = cmp.Or(l.err, err)
		l.reportProbe(err)
	} else if l.state < halted {
		l.halt(fmt.Errorf("%s: %w", l.path, err))
	}
}

// reportProbe passes the first result since the last to the handshake.
func (l *link) reportProbe(err error) {
	select {
	case l.probed <- err:
	default:
	}
}

// halt stops the queue pair, and leaves the rest to the next Poll.
func (l *link) halt(err error) {
	if d := l.device; l.state < halted && d.owner == l {
		d.post() // Send has taken these
	}
	if l.state < halted {
		l.state, l.err = halted, err
		_ = l.qp.Halt() // fails only if the device is gone
		l.startFlush()
		l.poller.schedule(l)
	}
}

const (
	flushID = 1 << 62 // of no other request
	// longestFlush is for a provider that completes nothing that is posted to a stopped queue pair.
	longestFlush = time.Second
)

// startFlush posts a last request, whose completion shows that the device has let go of the buffers of all before it.
func (l *link) startFlush() {
	if l.retired == l.posted || l.device.failure != nil {
		return
	}
	if err := l.qp.Post([]ibverbs.Work{{ID: flushID, Opcode: ibverbs.Write, Flags: ibverbs.Signaled}}); err == nil {
		l.flushing = time.AfterFunc(longestFlush, func() { l.device.transport.host.Do(l.finishFlush) })
	}
}

func (l *link) finishFlush() {
	if l.flushing != nil {
		l.flushing.Stop()
		l.flushing = nil
		l.poller.schedule(l)
	}
}

// advance does what only Poll may do, and reports whether nothing is left to wait for.
func (l *link) advance() (idle bool) {
	switch l.state {
	case open, leaving:
		l.finishTransfers()
		l.readOffers()
		idle = l.startTransfers()
		idle = l.sendStreams() && idle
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
		} else {
			l.awaitLastMessages()
		}
	case halted:
		if l.jobs == 0 && l.flushing == nil {
			l.end()
		}
	case ended:
		l.destroyIfDrained()
		l.reportEnd()
	}
	return true
}

// end delivers what has arrived, completes all transfers, and gives up what the link holds.
func (l *link) end() {
	l.device.drain()
	l.finishTransfers()
	// A peer that shuts down stops answering, and the adapter may report that before its goodbye is read.
	l.readSideChannel()
	if !l.aborted && (l.gotGoodbye && l.hasAll() || l.hungUp && l.discarding) {
		l.err = nil
	}
	l.failStreams(cmp.Or(l.err, errPeerLeft))
	l.failTransfers(cmp.Or(l.err, errPeerLeft))
	l.concealAll()
	l.release()
	l.destroyIfDrained()
	if l.device.isChild() {
		l.startDisposal()
	} else {
		l.port.links--
	}
	l.reportEnd()
}

// reportEnd tells the sink once, when the link has no job left.
func (l *link) reportEnd() {
	if sink := l.sink; sink != nil && l.jobs == 0 {
		l.sink = nil
		sink.Ended(l.err)
	}
}

// release gives up all but the queue pair.
func (l *link) release() {
	l.state, l.in = ended, incoming{}
	l.retire(l.posted)
	l.device.live--
	l.closeSideChannel()
}

// destroyIfDrained destroys the queue pair once it can take no more buffers from a shared queue. Destroying it sooner can leak one.
// If the device never says so, the queue pair stays until that closes.
func (l *link) destroyIfDrained() {
	if d := l.device; (l.lastWQE || d.srq == nil) && !d.stopped && d.links[l.qp.Number] == l {
		d.drain()
		l.destroy()
	}
}

// destroy leaves a foreign link's queue pair to be freed with its device, without the lock.
func (l *link) destroy() {
	d := l.device
	if d.isChild() {
		d.delist(l)
		return
	}
	delete(d.links, l.qp.Number)
	d.recent = nil
	for i := range d.collected { // by Arm; the number may be used again
		if c := &d.completions[i]; c.QP == l.qp.Number {
			c.QP = 0
		}
	}
	if err := l.qp.Close(); err != nil {
		d.fail(err)
	}
	l.returnReceives()
}
