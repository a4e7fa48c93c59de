package tcp

import (
	"errors"
	"sync/atomic"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/fdset"
)

// bandwidth is nominal, in Mbit/s: TCP links are only compared with each other.
const bandwidth = 10_000

var (
	errAborted   = errors.New("this process aborted the connection")
	errNoGoodbye = errors.New("the connection closed without a goodbye")
	errPeerLeft  = errors.New("the peer closed the connection")
)

// A state is a stage in a link's life. A link never returns to an earlier one.
type state uint8

const (
	open     state = iota
	broken         // a write failed, or Abort was called; what has arrived is still to be delivered
	leaving        // after Shutdown, with output still to write
	draining       // the goodbye is written; input is discarded until the peer closes
	closed         // the socket is gone, and Poll has yet to tell the sink
	ended
)

// A link is one connection. The library's lock guards all of it.
type link struct {
	poller *poller
	fd     int
	sink   btl.Sink
	state  state
	err    error // why it broke or closed

	foreign bool // its peer is a service's client or server
	onPath  bool // and its socket is a Unix one, whose output is with the peer once it is written

	tls    *secure.Conn // nil if it is in clear
	sealed buffer       // records that the socket has had no room for

	// These are for a link to another host.
	hostWatch  *oob.HostWatch
	hasStalled atomic.Bool // at the last check; Redial reads it without the lock
	redialer   *inet.Redialer

	in      buffer // the start of an item whose rest has not arrived
	placed  []byte // what is missing of a stream's payload
	readAll bool   // frames are large or many, so read as much as fits
	inBurst bool   // the last frame was part of one

	nagleAfter int // 0 unless the peer can hurry its acknowledgements
	burst      burst

	out       buffer
	streams   streamQueue
	held      bool // between Hold and Flush
	blocked   bool // the socket has refused output, and only Poll tries again
	caughtUp  bool // at Shutdown, the peer's kernel had all output
	delivered bool // it was broken after the peer had all of a Shutdown
	used      bool // Send or Stream has taken something

	activeAt  uint64 // the poll at which it last moved data
	streak    int    // how often Poll has found data since it joined the set or the process slept
	unwatched bool   // out of the set while it is hot
	isPending bool   // in the poller's pending list
}

func (l *link) Limits() btl.Limits {
	return btl.Limits{MaxFrame: maxFrame, Eager: eagerLimit, Bandwidth: bandwidth}
}

func (l *link) Encrypted() bool { return l.tls != nil }

func (l *link) Shutdown() {
	switch l.state {
	case open:
		l.endBurst()
		l.state, l.placed, l.caughtUp = leaving, nil, l.streams.next() == nil && l.allAcknowledged()
		l.in.consume(l.in.len(), &l.poller.buffers)
		l.Flush()
	case broken:
		l.close(nil)
	}
}

// queueGoodbye is called when a leaving link has written all its other output.
func (l *link) queueGoodbye() {
	l.state = draining
	l.out.borrow(&l.poller.buffers)
	l.out.write(goodbye)
}

// hangUp is called once the goodbye is written. Closing a socket with unread input resets it, which destroys its unsent
// output. So a link that has sent anything waits for the peer to close first.
func (l *link) hangUp() {
	if !l.used || l.onPath || sys.CloseWrite(l.fd) != nil {
		l.discardInput()
		l.close(nil)
	} else if l.foreign {
		l.poller.goodbyes.Start()
	}
}

func (l *link) Abort() {
	if l.state == closed && l.err == nil && !l.delivered {
		l.err = errAborted
	}
	l.breakWith(errAborted)
}

func (l *link) breakWith(err error) {
	switch {
	case l.state == open: // the peer may have died with whole frames waiting here
		_ = sys.CloseWrite(l.fd) // fails only if it is gone
		l.state, l.err = broken, err
		l.setBlocked(false)
		l.poller.schedule(l)
	case l.state == draining && (l.allAcknowledged() || l.caughtUp && l.unsent() == 0): // nothing depends on this process
		l.delivered = true
		l.close(nil)
	case l.state == leaving || l.state == draining:
		l.abort(err)
	}
}

// allAcknowledged reports whether nothing waits to be sent, here or in the kernel.
func (l *link) allAcknowledged() bool {
	if l.unsent() > 0 {
		return false
	}
	queued, _ := sys.SendQueueLength(l.fd)
	return queued == 0
}

// abort resets the connection, so that the peer sees the failure without first reading all that is queued.
func (l *link) abort(err error) {
	if l.state < closed {
		sys.ResetOnClose(l.fd)
		l.close(err)
	}
}

// close gives up the socket, and leaves the rest to the next Poll.
func (l *link) close(err error) {
	if l.state < closed {
		l.release()
		l.state, l.err = closed, err
		l.poller.schedule(l)
	}
}

func (l *link) release() {
	l.poller.remove(l)
	sys.Close(l.fd)
	l.in.consume(l.in.len(), &l.poller.buffers)
	l.out.consume(l.out.len(), &l.poller.buffers)
	l.sealed.consume(l.sealed.len(), &l.poller.buffers)
	l.placed, l.blocked = nil, false
}

// watch puts the link into the set, for what it is waiting for now.
func (l *link) watch() {
	interest := fdset.Read
	if l.blocked {
		interest |= fdset.Write
	}
	l.unwatched = false
	if err := l.poller.set.Watch(l.fd, interest); err != nil {
		l.abort(err)
	}
}

// runCallbacks calls the link's completions and its sink's Ended, which only Poll may do.
func (l *link) runCallbacks() {
	l.streams.completeWritten()
	if l.state == broken && l.receive() == 0 {
		l.close(l.err)
	}
	switch l.state {
	case broken:
		l.poller.schedule(l)
	case closed:
		l.state = ended
		l.streams.failRest(l.err)
		l.sink.Ended(l.err)
	}
}
