package service

import (
	"github.com/volley/volley/bml"
	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

// A relay reads the log for a subscriber that does not map it, and sends runs of its records over the link.
//
// A Reliable one sends them from the log, which it paces by what the client has read. Any other may be overtaken at any moment,
// so it first stages a copy. A connection stages one run at a time.
type relay struct {
	next   topiclog.Mark // what has been sent, or skipped
	credit int
	ask    uint8 // the number of a Latest client's request for a message, until that is answered
	idle   bool  // it is in the topic's list

	run run
}

type run struct {
	start, end   topiclog.Mark
	length       int // 0 if there is no run
	staged, sent int
	ask          uint8
}

// stagedAtOnce bounds the time for which a copy holds the lock.
const stagedAtOnce = 4 * chunkSize

func (s *subscriber) takeProgress(h wire.Header, read topiclog.Mark) error {
	t := s.topic
	s.stall = stall{}
	if s.mapped == nil {
		if int64(h.Number) > int64(wire.Window(s.size)-s.credit) {
			return wire.ErrCorrupt
		}
		s.credit += int(h.Number)
		s.cursor.Position.Swap(min(read.Position, s.next.Position))
		s.cursor.Released.Swap(min(read.Position, s.next.Position))
		s.cursor.Count.Swap(read.Count)
		if h.Detail != 0 {
			s.ask = h.Detail
			s.unidle()
		}
		s.conn.queue(s)
	}
	t.lookForRoom(bml.Sweeping)
	return nil
}

func (s *subscriber) isRelaying() bool {
	switch {
	case s.topic == nil || s.mapped != nil || s.passed || s.idle:
		return false
	case s.run.length > 0:
		return true
	case s.policy == Latest:
		return s.ask != 0 || s.topic.ended // the link may close before the next request
	}
	return s.credit > 0
}

func (s *subscriber) unidle() {
	if s.idle {
		s.idle = false
		s.topic.idle = without(s.topic.idle, s)
	}
}

func (s *subscriber) stopRelay() {
	s.unidle()
	s.endRun()
}

func (s *subscriber) endRun() {
	s.run = run{}
	if c := s.conn; c.stager == s {
		c.staged.discard(c.staged.size)
		c.stager = nil
	}
}

// relayNext sends one frame, or else gets nearer to that. It returns false if it is idle, or there is no room.
func (s *subscriber) relayNext() bool {
	c := s.conn
	if s.policy != Reliable && c.stager != nil && c.stager != s {
		return c.stager.relayNext()
	}
	r := &s.run
	if r.length == 0 {
		s.beginRun()
	}
	if s.policy != Reliable && r.staged < r.length {
		s.stage()
	}
	var bytes []byte
	switch {
	case r.length == 0:
		return !s.idle
	case s.policy == Reliable:
		bytes = s.topic.log.Records(r.start.Position, r.length)[r.sent:]
	case r.staged < r.length:
		return true
	default:
		bytes = c.staged.front()
	}
	h := wire.Header{Kind: wire.Rest, ID: s.id}
	if r.sent == 0 {
		h = wire.Header{Kind: wire.Run, Detail: r.ask, ID: s.id, Number: uint32(r.length)}
	}
	rest, sent := c.sendFrame(c.encodeMarked(h, r.start), bytes)
	if sent {
		s.passOn(len(bytes) - len(rest))
	}
	return sent
}

// beginRun begins none if the relay has been overtaken, or has nothing to send.
func (s *subscriber) beginRun() {
	t, start := s.topic, s.next
	most := min(chunkSize, s.size/4)
	if s.policy == Latest {
		had := s.next.Count
		if s.ask != 0 {
			had = s.cursor.Count.Load()
		}
		last, head := t.newest()
		start, most = last, 0
		if head.Count <= had {
			start = head
		}
	}
	reader := t.log.Reader(start)
	reader.SkipRun(most)
	switch {
	case reader.Mark != start:
		s.run = run{start: start, end: reader.Mark, length: int(reader.Position - start.Position), ask: s.ask}
	case s.policy != Latest && t.hasMore(start) && !reader.HasNext():
		s.next, _ = t.newest()
	default:
		t.idleUnlessBehind(s, start)
	}
}

// stage copies some of the run. It gives up one that has been overwritten.
func (s *subscriber) stage() {
	c, r, log := s.conn, &s.run, s.topic.log
	piece := log.Records(r.start.Position, r.length)[r.staged:min(r.staged+stagedAtOnce, r.length)]
	c.stager = s
	c.staged.write(piece)
	r.staged += len(piece)
	if log.Intact(r.start.Position) {
		return
	}
	s.endRun()
	if s.policy == Lossy {
		s.next, _ = s.topic.newest()
	}
}

// passOn counts bytes that the link has taken.
func (s *subscriber) passOn(n int) {
	r := &s.run
	if s.policy != Reliable {
		s.conn.staged.discard(n)
	}
	if r.sent == 0 && s.policy != Latest {
		s.credit -= wire.RunCost(r.length)
	}
	if r.sent == 0 && s.ask == r.ask {
		s.ask = 0
	}
	r.sent += n
	s.stall = stall{} // a slow network is no stall
	if r.sent < r.length {
		return
	}
	s.next = r.end
	s.endRun()
	if s.policy != Latest {
		s.topic.idleUnlessBehind(s, s.next)
	}
}
