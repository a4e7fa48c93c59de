// Package mend makes one link out of a series of connections, which it calls carriers.
//
// Each end counts what it receives, and keeps what it sends until that count comes back. On a new carrier each end first says
// how far it has got, and the other goes on from there. It says so only once its older carriers have ended, so the count is
// final, and nothing late can land in a buffer.
//
// A Link is a pure state machine. It has no lock, goroutine or clock, and acts only through its carriers and its sink.
// Its owner makes the carriers, and decides how long to wait for one.
package mend

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/volley/volley/btl"
)

// An Owner drives a Link.
type Owner interface {
	// Schedule sees that a poll calls Advance. With wake it also sees that there is a poll.
	Schedule(wake bool)
}

// A phase is a stage in a link's life. A link never returns to an earlier one.
type phase uint8

const (
	open      phase = iota
	leaving         // after Shutdown, until the peer has all
	answering       // the peer's fin has come, and the peer may not have the answer yet
	decided         // the result is known, and the carriers have yet to end
	ended
)

// A Link implements btl.Link, btl.Batcher, btl.Staller and btl.Locator.
type Link struct {
	// FramesOnly makes a stream a breach of the protocol, even one that would be discarded.
	FramesOnly bool

	owner  Owner
	sink   btl.Sink
	limits btl.Limits
	batch  int // the most bytes of the log in one of the carrier's frames
	packed int // the most of them that are several frames
	phase  phase
	result error

	carriers []*carrier // those that have not ended, oldest first
	current  *carrier   // the latest, unless that has ended
	epoch    int        // how many there have been
	flowing  bool       // both ends have resumed on it

	frames  log
	streams streamLog
	held    bool
	blocked bool                // the last Advance wanted more, so the next poll calls it anyway
	header  [btl.MaxHeader]byte // scratch, so that it does not escape to the heap

	received, reported count
	ackDue             bool
	placed             []byte // where the stream that is arriving goes, on whichever carrier
	discarding         bool
	heard              bool   // anything, on any carrier
	scratch            []byte // for streams that are discarded

	outages  int   // that have begun
	troubled bool  // the last one is not over
	cause    error // of it
	ticks    int   // of waiting for the peer's goodbye
}

var (
	errAborted     = errors.New("this process aborted the link")
	errPeerAborted = errors.New("the peer broke the link")
	errPeerLeft    = errors.New("the peer closed the link")
	// ErrStalled is the cause of an outage in which the carrier has not ended.
	ErrStalled = errors.New("its host has been silent about what it was sent")
)

// New returns a link, and the sink for its first carrier. The caller must set the link's own sink before the next poll.
func New(owner Owner, pool *Pool, first btl.Link) (*Link, btl.Sink) {
	l := &Link{owner: owner, limits: first.Limits(), frames: log{pool: pool}}
	l.batch = min(l.limits.MaxFrame-headerSize, chunkSize)
	l.limits.MaxFrame = l.batch - lengthSize
	c := l.adopt(first)
	c.heard = true // the peer cannot have received anything yet
	return l, c
}

// SetSink says where frames go.
func (l *Link) SetSink(sink btl.Sink) { l.sink = sink }

// Resume moves the link to a carrier whose frames are as long as the first one's, and returns the sink for that. It returns nil once
// the link has a Result.
func (l *Link) Resume(successor btl.Link) btl.Sink {
	if l.phase >= decided {
		return nil
	}
	return l.adopt(successor)
}

func (l *Link) adopt(raw btl.Link) *carrier {
	c := &carrier{Link: raw, link: l}
	c.streamer, _ = raw.(btl.Streamer)
	c.direct, _ = raw.(DirectCarrier)
	l.packed = l.batch
	if packed := raw.Limits().Packed; packed > 0 {
		c.batcher, _ = raw.(btl.Batcher)
		l.packed = min(packed, l.batch)
	}
	l.epoch++
	l.carriers, l.current, l.flowing, l.ticks = append(l.carriers, c), c, false, 0
	l.schedule()
	return c
}

func (l *Link) schedule() { l.owner.Schedule(false) }

// Result is what Ended gets, once that is decided.
func (l *Link) Result() error { return l.result }

// Epoch changes with each carrier.
func (l *Link) Epoch() int { return l.epoch }

// Device implements btl.Locator.
func (l *Link) Device() string {
	if l.current != nil {
		if locator, ok := l.current.Link.(btl.Locator); ok {
			return locator.Device()
		}
	}
	return ""
}

// Limits implements btl.Link.
func (l *Link) Limits() btl.Limits { return l.limits }

// Shutdown implements btl.Link.
func (l *Link) Shutdown() {
	if l.phase == open {
		l.phase, l.discarding = leaving, true
		l.Flush()
	}
}

// Abort implements btl.Link.
func (l *Link) Abort() {
	if l.phase == ended {
		return
	}
	l.GiveUp(errAborted)
	l.dismiss()
	for _, c := range l.carriers {
		c.abort()
	}
	l.owner.Schedule(true)
}

// GiveUp ends the link with err, unless one end is shutting down and the other has all that it was sent.
func (l *Link) GiveUp(err error) {
	if l.phase == leaving && !l.Outstanding() || l.phase == answering {
		err = nil
	}
	l.decide(err)
}

// PeerGone ends the link with err, unless one end is shutting down: then nobody is left to wait for.
func (l *Link) PeerGone(err error) {
	if l.phase != open {
		err = nil
	}
	l.decide(err)
}

func (l *Link) decide(result error) {
	if l.phase < decided {
		l.phase, l.result, l.flowing, l.ticks = decided, result, false, 0
		l.schedule()
	}
}

// Outstanding reports whether the peer has yet to acknowledge anything.
func (l *Link) Outstanding() bool {
	return l.frames.acked != l.frames.end || l.streams.acked != l.streams.end
}

// Advance does what must not be done inside a carrier's Poll, and calls the sink and the completions. It is called in a poll. more
// says that it waits for room in the carrier, and wants to be called in each poll until then.
func (l *Link) Advance() (work int, more bool) {
	for _, c := range l.carriers {
		if c != l.current {
			c.abort()
		}
	}
	work = l.streams.complete(l.streams.acked, nil)
	moved, blocked := l.transmit()
	work, l.blocked = work+moved, blocked
	if l.phase < decided {
		return work, blocked
	}
	l.dismiss()
	if l.phase == decided && len(l.carriers) == 0 {
		l.phase, l.placed, l.scratch, l.frames = ended, nil, nil, log{}
		l.streams.complete(l.streams.end, cmp.Or(l.result, errPeerLeft))
		l.streams = streamLog{}
		l.sink.Ended(l.result)
		work++
	}
	return work, false
}

// dismiss tells the carrier, and through it the peer, what has been decided.
func (l *Link) dismiss() {
	c := l.current
	if c == nil || c.dismissed {
		return
	}
	c.dismissed = true
	if l.result == nil || c.sentFin {
		c.Shutdown()
	} else {
		l.say(abort, nil)
	}
	if l.result != nil {
		c.abort()
	}
}

// carrierEnded follows all that the carrier has delivered.
func (l *Link) carrierEnded(c *carrier, err error) {
	l.carriers = slices.DeleteFunc(l.carriers, func(other *carrier) bool { return other == c })
	l.schedule()
	switch {
	case err == nil && c.dismissed: // the carrier vouches that the peer will get the fin
		l.result = nil
	case err == nil:
		l.decide(nil)
	case c != l.current:
	case errors.Is(err, os.ErrDeadlineExceeded): // it has waited for a whole timeout itself
		l.GiveUp(err)
	default:
		l.beginOutage(err)
	}
	if c == l.current {
		l.current, l.flowing = nil, false
	}
}
