package mend

import (
	"slices"

	"github.com/volley/volley/btl"
)

// ackEvery is how many bytes may arrive before an acknowledgement leaves by itself. It is a small part of what the sender may keep, and
// more than come between two frames of credit, which can therefore carry it.
const ackEvery = mostChunks * chunkSize / 6

// A carrier is one connection, and the btl.Sink of that.
type carrier struct {
	btl.Link
	streamer btl.Streamer
	direct   DirectCarrier // or nil
	batcher  btl.Batcher   // nil unless it wants batches
	holding  bool          // that has been told to Hold
	link     *Link

	greeted, heard bool // this end's resume has left; the peer's has arrived
	sentFin        bool
	sentFinAck     bool
	dismissed      bool // it has been told the link's result
	aborted        bool
	stalls         int // ticks in a row
}

func (c *carrier) abort() {
	if !c.aborted {
		c.aborted = true
		c.Abort()
	}
}

// Deliver takes frames from an older carrier too, since the peer goes on from the count at its end.
func (c *carrier) Deliver(frame []byte) error {
	l := c.link
	k, theirs, frames, err := parseHeader(frame)
	l.heard = true
	if err == nil && !l.acknowledge(theirs) && c == l.current { // on an older carrier the count may be out of date
		err = errCount
	}
	switch {
	case err != nil:
	case k == data:
		err = l.deliver(frames)
	case k == fin:
		l.phase, l.discarding = max(l.phase, answering), true
		l.schedule()
	case k == finAck:
		l.decide(nil)
	case k == abort:
		l.PeerGone(errPeerAborted)
	case c == l.current && !c.heard:
		c.heard, l.frames.sent, l.streams.sent = true, theirs.bytes, theirs.streams
		l.schedule()
	}
	return l.check(err)
}

// acknowledge takes the peer's count, if that is one which it can have now.
func (l *Link) acknowledge(theirs count) bool {
	frames, streams := &l.frames, &l.streams
	if !frames.holds(theirs.bytes) || !streams.holds(theirs.streams) {
		return false
	}
	if l.troubled {
		// Frames are sent again before streams, so they can get through while a stream never does.
		waiting := streams.acked != streams.end
		l.troubled = theirs.streams == streams.acked && (waiting || theirs.bytes == frames.acked && frames.acked != frames.end)
	}
	frames.release(theirs.bytes)
	if theirs.streams != streams.acked {
		streams.acked = theirs.streams
		l.schedule()
	}
	return true
}

func (l *Link) deliver(frames []byte) error {
	l.received.bytes += uint32(len(frames))
	if l.received.bytes-l.reported.bytes >= ackEvery {
		l.ackDue = true
		l.schedule()
	}
	for len(frames) > 0 && !l.discarding {
		var frame []byte
		frame, frames = cutFrame(frames)
		if frame == nil {
			return errCorrupt
		}
		if err := l.sink.Deliver(frame); err != nil {
			return err
		}
	}
	return nil
}

// Place gives a stream that is sent again the place that it had.
func (c *carrier) Place(header []byte, size int) (dst []byte, err error) {
	switch l := c.link; {
	case l.FramesOnly, l.placed != nil && len(l.placed) != size:
		return nil, l.check(errCorrupt)
	case l.placed != nil:
	case l.discarding:
		l.scratch = slices.Grow(l.scratch, size)
		l.placed = l.scratch[:size]
	default:
		l.placed, err = l.sink.Place(header, size)
	}
	return c.link.placed, c.link.check(err)
}

// Placed is acknowledged at once, since the sender waits for its buffer.
func (c *carrier) Placed() {
	l := c.link
	l.received.streams++
	l.placed, l.ackDue = nil, true
	l.schedule()
	if !l.discarding {
		l.sink.Placed()
	}
}

func (c *carrier) Ended(err error) { c.link.carrierEnded(c, err) }

// check ends the link if the peer has broken the protocol, since another carrier would bring the same again.
func (l *Link) check(err error) error {
	if err != nil {
		l.discarding = true
		l.decide(err)
	}
	return err
}
