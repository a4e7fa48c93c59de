package mend

import "github.com/volley/volley/btl"

// Send implements btl.Link. The log is also where frames gather for a batch, so that keeping them costs no further copy.
func (l *Link) Send(header, payload []byte) bool {
	length := len(header) + len(payload)
	if l.phase != open || length < 1 || length > l.limits.MaxFrame {
		return false
	}
	if n := lengthSize + length; !l.inBatch(n) && !l.makeRoom(n) {
		return false
	}
	sent := !l.held && l.sendDirectly(header, payload) // before it is copied into the log, which would delay it
	l.frames.add(header, payload)
	if sent {
		l.frames.sent = l.frames.end
	} else if !l.held {
		l.push()
	}
	return true
}

// inBatch reports whether n more bytes can leave in one frame with those that are unsent.
func (l *Link) inBatch(n int) bool { return l.frames.fits(n) && l.frames.unsent()+n <= l.packed }

// makeRoom reports whether the link can take n more bytes. It takes one batch more than the carrier does.
func (l *Link) makeRoom(n int) bool {
	if c := l.current; l.held && c != nil && c.batcher != nil && !c.holding {
		c.holding = true
		c.batcher.Hold()
	}
	l.push()
	return l.frames.hasRoom(n) && l.frames.unsent()+n <= l.batch
}

func (l *Link) sendDirectly(header, payload []byte) bool {
	if !l.flowing || l.frames.unsent() > 0 || headerSize+lengthSize+len(header) > len(l.header) {
		return false
	}
	prefix := appendLength(appendHeader(l.header[:0], data, l.received), len(header)+len(payload))
	return l.sendFrame(append(prefix, header...), payload)
}

// Hold implements btl.Batcher.
func (l *Link) Hold() { l.held = true }

// Flush implements btl.Batcher.
func (l *Link) Flush() {
	l.held = false
	l.push()
	if c := l.current; c != nil && c.holding {
		c.holding = false
		c.batcher.Flush()
	}
}

// push is transmit, for a caller other than Advance.
func (l *Link) push() {
	if _, blocked := l.transmit(); blocked && !l.blocked {
		l.schedule()
	}
}

// transmit gives the carrier all that is due. blocked says that it had no room.
func (l *Link) transmit() (work int, blocked bool) {
	if !l.flowing {
		return l.greet()
	}
	if c := l.current; l.phase == answering { // the peer wants nothing else
		c.sentFinAck = c.sentFinAck || l.say(finAck, nil)
		return 0, !c.sentFinAck
	}
	for g := &l.frames; g.sent != g.end; work++ {
		frames := g.next(l.packed, l.batch)
		if !l.say(data, frames) {
			return work, true
		}
		g.sent += uint32(len(frames))
	}
	if l.ackDue {
		if !l.say(data, nil) {
			return work, true
		}
		work++
	}
	for g := &l.streams; g.sent != g.end; work++ {
		if !l.lend(g.at(g.sent)) {
			return work, true
		}
	}
	// The fin waits for the streams, which it could overtake.
	if c := l.current; l.phase == leaving && !c.sentFin && l.streams.acked == l.streams.end {
		c.sentFin = l.say(fin, nil)
		return work, !c.sentFin
	}
	return work, false
}

// greet is transmit for a carrier on which the two ends have yet to resume.
func (l *Link) greet() (work int, blocked bool) {
	c := l.current
	if c == nil || len(l.carriers) > 1 || l.phase >= decided {
		return 0, false
	}
	if !c.greeted && !l.say(resume, nil) {
		return 0, true
	}
	c.greeted, l.flowing = true, c.heard
	if !l.flowing {
		return 0, false
	}
	work, blocked = l.transmit()
	return work + 1, blocked
}

func (l *Link) say(k kind, frames []byte) bool {
	return l.sendFrame(appendHeader(l.header[:0], k, l.received), frames)
}

// sendFrame needs a header that acknowledges all that has been received.
func (l *Link) sendFrame(header, payload []byte) bool {
	if !l.current.Send(header, payload) {
		return false
	}
	l.reported, l.ackDue = l.received, false
	return true
}

func (l *Link) lend(s *stream) bool {
	s.lent = l.current.streamer.Stream(s.header, s.payload, s)
	if s.lent {
		l.streams.sent++
	}
	return s.lent
}

// A Streamer is a Link whose carriers implement btl.Streamer.
type Streamer struct{ *Link }

// Stream implements btl.Streamer. The payload is not copied, so done is called only when the peer has it all.
func (l Streamer) Stream(header, payload []byte, done btl.Completion) bool {
	l.push()
	g := &l.streams
	if l.phase != open || !l.flowing || g.sent != g.end || len(header) > btl.MaxHeader {
		return false
	}
	s := g.prepare(l.Link, header, payload, done)
	if s == nil {
		return false
	}
	if !l.lend(s) {
		s.payload, s.done = nil, nil
		return false
	}
	g.end++
	return true
}
