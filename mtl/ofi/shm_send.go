//go:build ofi && linux

package ofi

import (
	"time"

	"github.com/volley/volley/cgo/fabric"
	"github.com/volley/volley/mtl"
)

// A sendEndpoint sends long messages to one peer at a time. The provider shm completes an endpoint's long sends
// in order, so one to a peer that has stopped or died would block all later ones for good. The first
// sendEndpoint is the transport's own, and another is opened only when all have been busy for stuckAfter.
type sendEndpoint struct {
	*transport
	peer    mtl.Peer // the transport's number for the current peer
	to      mtl.Peer // this endpoint's number for it
	pending int
	since   time.Time // when it was last idle
}

const stuckAfter = 200 * time.Millisecond

func (s *shmTransport) Send(op mtl.Op, to mtl.Peer, bits uint64, buf []byte) (taken bool, err error) {
	o, err := s.sendEndpointFor(to)
	if o == nil {
		return false, err
	}
	if o.pending == 0 {
		o.to, err = o.Connect(s.addresses[to])
		if err != nil {
			return false, err
		}
		o.peer, o.since = to, time.Now()
	}
	taken, err = o.Send(op, o.to, bits, buf)
	if taken {
		s.sending[op] = o
		o.pending++
	}
	return taken, err
}

// sendEndpointFor returns nil if the peer has to wait its turn.
func (s *shmTransport) sendEndpointFor(peer mtl.Peer) (*sendEndpoint, error) {
	var idle *sendEndpoint
	stuck := true
	for _, o := range s.sendEndpoints {
		switch {
		case o.pending > 0 && o.peer == peer:
			return o, nil
		case o.pending > 0:
			stuck = stuck && time.Since(o.since) > stuckAfter
		case idle == nil:
			idle = o
		}
	}
	if idle != nil || !stuck {
		return idle, nil
	}
	name := newName()
	t, err := openTransport(s.endpoint.Offer(), fabric.Config{Name: name, Ops: len(s.sending)})
	if err != nil {
		return nil, err
	}
	s.files.hold(fileDirectory, name)
	s.sendEndpoints = append(s.sendEndpoints, &sendEndpoint{transport: t})
	return s.sendEndpoints[len(s.sendEndpoints)-1], nil
}

func (s *shmTransport) Poll() []mtl.Completion {
	s.transport.Poll()
	for _, o := range s.sendEndpoints[1:] {
		if o.pending > 0 {
			s.collect(o.endpoint)
		}
	}
	for _, c := range s.completions {
		if o := s.sending[c.Op]; o != nil {
			s.sending[c.Op] = nil
			o.pending--
		}
	}
	return s.completions
}
