//go:build ofi && linux

package ofi

import (
	"time"

	"github.com/volley/volley/cgo/fabric"
	"github.com/volley/volley/mtl"
)

// The provider shm completes an endpoint's long sends in order, so one to a peer that has stopped or died would
// hold up all later ones for good. An outlet is an endpoint that sends them to one peer at a time. The
// first is the transport's own, and another is made only when all have been taken for a while.
type outlet struct {
	*transport
	peer    mtl.Peer // as the transport numbers it
	to      mtl.Peer // as this endpoint does
	pending int
	since   time.Time // when it was last idle
}

const stuckAfter = 200 * time.Millisecond

func (s *shared) Send(op mtl.Op, to mtl.Peer, bits uint64, buf []byte) (taken bool, err error) {
	o, err := s.outletFor(to)
	if o == nil {
		return false, err
	}
	if o.pending == 0 {
		if o.to, err = o.Connect(s.addresses[to]); err != nil {
			return false, err
		}
		o.peer, o.since = to, time.Now()
	}
	if taken, err = o.Send(op, o.to, bits, buf); taken {
		s.sending[op] = o
		o.pending++
	}
	return taken, err
}

// outletFor returns nil if the peer has to wait its turn.
func (s *shared) outletFor(peer mtl.Peer) (*outlet, error) {
	var idle *outlet
	stuck := true
	for _, o := range s.outlets {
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
	s.files.hold(name)
	s.outlets = append(s.outlets, &outlet{transport: t})
	return s.outlets[len(s.outlets)-1], nil
}

func (s *shared) Poll() []mtl.Completion {
	s.transport.Poll()
	for _, o := range s.outlets[1:] {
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
