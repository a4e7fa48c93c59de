package bench

import (
	"github.com/volley/volley"
	"github.com/volley/volley/bench/internal/pattern"
	"github.com/volley/volley/internal/sys/race"
)

// A workerPlan is how many workers a rank has, and which buffers each needs.
type workerPlan struct {
	workers    int
	send, recv bufferPlan
}

// A bufferPlan gives each message of an iteration its own buffer, or one buffer to all of them.
type bufferPlan struct{ messages, buffers int }

// plan uses one buffer for a whole window, as OSU does, unless the data is checked or the race detector is on.
func (s *sweep) plan(leads bool) workerPlan {
	p := workerPlan{workers: s.threadCounts.receivers, send: bufferPlan{s.window, 1}, recv: bufferPlan{s.window, 1}}
	if s.check {
		p.send.buffers = s.window
	}
	if s.check || race.Enabled {
		p.recv.buffers = s.window
	}
	if leads {
		p.workers = s.threadCounts.senders
	}
	switch {
	case s.traffic.duplex:
	case leads != (s.traffic.accessKind == reads):
		p.recv = bufferPlan{}
	default:
		p.send = bufferPlan{}
	}
	return p
}

// minBuffer is two cache lines, so that no two buffers share one.
const minBuffer = 128

// buffers says where a rank's buffers come from. They last as long as the rank.
type buffers struct {
	source    func(size int) ([]byte, error) // nil for Go's heap
	sourceErr error                          // the first error from source; the benchmark must then not run
}

// newBuffer returns a buffer with every page touched.
func (b *buffers) newBuffer(size int) (buf []byte) {
	if b.source != nil && b.sourceErr == nil {
		buf, b.sourceErr = b.source(max(size, minBuffer))
	}
	if buf == nil {
		buf = make([]byte, max(size, minBuffer))
	}
	pattern.Pattern(0).Fill(buf[:size])
	return buf[:size]
}

func (s *sweep) bufferSize() int { return max(s.sizes.largest(), minBuffer) }

func (s *sweep) memory(leads bool) int {
	p := s.plan(leads)
	return p.workers * (p.send.buffers + p.recv.buffers) * s.bufferSize()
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

func (s *sweep) newWorkers(j *job) []*worker {
	rank, pairs := j.world.Rank(), j.world.Size()/2
	leads, step := rank < pairs, s.traffic.follow
	if leads {
		step = s.traffic.lead
	}
	p := s.plan(leads)
	workers := make([]*worker, p.workers)
	for i := range workers {
		workers[i] = &worker{
			comm: j.world, peer: (rank + pairs) % (2 * pairs),
			index: i, stride: p.workers, tags: s.threadCounts.senders * s.threadCounts.receivers,
			step: step, clock: j.clock,
			send: p.send.allocate(&j.buffers, s.bufferSize()), recv: p.recv.allocate(&j.buffers, s.bufferSize()),
			requests: make([]volley.Request, p.send.messages+p.recv.messages),
			check:    s.check, sample: s.tail != nil && leads,
		}
		if leads {
			workers[i].silence = s.silence
		}
	}
	return workers
}
