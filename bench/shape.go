package bench

import (
	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys/race"
)

// A shape is how many lanes a rank has, and what each of them needs.
type shape struct {
	lanes      int
	send, recv bufferPlan
}

// A bufferPlan serves the messages of an iteration with as many buffers, or with one for all.
type bufferPlan struct{ messages, buffers int }

// shape shares one buffer over a window as OSU does, except where the contents matter: to a check,
// or to the race detector.
func (s *sweep) shape(leads bool) shape {
	sh := shape{lanes: s.crew.receivers, send: bufferPlan{s.window, 1}, recv: bufferPlan{s.window, 1}}
	if s.check {
		sh.send.buffers = s.window
	}
	if s.check || race.Enabled {
		sh.recv.buffers = s.window
	}
	if leads {
		sh.lanes = s.crew.senders
	}
	switch {
	case s.traffic.duplex:
	case leads != (s.traffic.reach == reads):
		sh.recv = bufferPlan{}
	default:
		sh.send = bufferPlan{}
	}
	return sh
}

// minBuffer is two cache lines, so that no two buffers share one.
const minBuffer = 128

// buffers says where a rank's buffers come from. They last as long as the rank.
type buffers struct {
	source    func(size int) ([]byte, error) // nil for Go's heap
	sourceErr error                          // its first; the buffers are then not to be measured
}

// newBuffer returns a buffer with every page touched.
func (b *buffers) newBuffer(size int) (buf []byte) {
	if b.source != nil && b.sourceErr == nil {
		buf, b.sourceErr = b.source(max(size, minBuffer))
	}
	if buf == nil {
		buf = make([]byte, max(size, minBuffer))
	}
	pattern(0).fill(buf[:size])
	return buf[:size]
}

func (s *sweep) bufferSize() int { return max(s.sizes.largest(), minBuffer) }

func (s *sweep) memory(leads bool) int {
	sh := s.shape(leads)
	return sh.lanes * (sh.send.buffers + sh.recv.buffers) * s.bufferSize()
}

// allocate returns a buffer for each message.
func (p bufferPlan) allocate(from *buffers, size int) [][]byte {
	buffers := make([][]byte, p.messages)
	for i := range buffers {
		if i < p.buffers {
			buffers[i] = from.newBuffer(size)
		} else {
			buffers[i] = buffers[0]
		}
	}
	return buffers
}

func (s *sweep) newLanes(j *job) []*lane {
	rank, pairs := j.world.Rank(), j.world.Size()/2
	leads, step := rank < pairs, s.traffic.follow
	if leads {
		step = s.traffic.lead
	}
	sh := s.shape(leads)
	lanes := make([]*lane, sh.lanes)
	for i := range lanes {
		lanes[i] = &lane{
			comm: j.world, peer: (rank + pairs) % (2 * pairs),
			index: i, stride: sh.lanes, tags: s.crew.senders * s.crew.receivers,
			step: step, clock: j.clock,
			send: sh.send.allocate(&j.buffers, s.bufferSize()), recv: sh.recv.allocate(&j.buffers, s.bufferSize()),
			requests: make([]volley.Request, sh.send.messages+sh.recv.messages),
			check:    s.check, sample: s.tail && leads,
		}
		if leads {
			lanes[i].silence = s.silence
		}
	}
	return lanes
}
