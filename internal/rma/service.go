// Package rma is one-sided access to windows.
//
// Any access can go as frames, which the target's progress serves. With its first, an origin also asks
// for a key. Once it has one it maps the window and uses plain loads and stores, or else hands its
// accesses to an RDMA adapter. atomics.go says how processors and adapters are kept apart.
//
// The engine's lock guards everything, but for the mappings in mapped.go. Exported methods take it,
// except those of rider.Rider.
package rma

import (
	"cmp"
	"slices"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/rider"
	"github.com/volley/volley/internal/rma/heap"
	"github.com/volley/volley/internal/rma/wire"
	"github.com/volley/volley/internal/sys"
)

// Config is what a Service needs.
type Config struct {
	Engine  *progress.Engine
	Carrier rider.Carrier
	Heap    *heap.Heap
	HostOf  func(core.Name) string
}

// A Service holds one process's windows.
type Service struct {
	Config
	windows  map[uint64]*Window // until their memory is released
	channels map[*bml.Link]*channel
	unrouted map[*bml.Peer][]*op // accesses that wait for a route
	stopped  error

	spare  []*op
	header [wire.Size]byte // scratch, so that headers do not escape to the heap
}

// New returns a service that rides on the carrier.
func New(config Config) *Service {
	s := &Service{Config: config, windows: map[uint64]*Window{}, channels: map[*bml.Link]*channel{}, unrouted: map[*bml.Peer][]*op{}}
	config.Carrier.Carry(s)
	return s
}

// Sink implements rider.Rider.
func (s *Service) Sink(link *bml.Link) btl.Sink { return s.channel(link) }

// Unlinked implements rider.Rider.
func (s *Service) Unlinked(link *bml.Link) {
	if c := s.channels[link]; c != nil {
		c.Ended(cmp.Or(s.stopped, link.Peer.Err(), core.ErrPeerClosed))
	}
}

// Changed implements rider.Rider.
func (s *Service) Changed(p *bml.Peer) {
	if p.Err() != nil { // its links may take a while to end
		for _, link := range p.Links {
			if c := s.channels[link]; c != nil {
				c.unmapAll()
			}
		}
	}
	waiting := s.unrouted[p]
	delete(s.unrouted, p)
	for _, op := range waiting {
		op.route()
	}
}

// Advance implements rider.Rider.
func (s *Service) Advance(p *bml.Peer) (work int, more bool) {
	for _, link := range p.Links {
		if c := s.channels[link]; c != nil {
			work += c.advance()
			more = more || c.hasWork()
		}
	}
	return work, more
}

// Stop implements rider.Rider.
func (s *Service) Stop(err error) {
	s.stopped = err
	for _, w := range s.windows {
		w.gate().Store(gateShut)
		w.fail(err)
	}
}

// pending returns the accesses that have not completed.
func (s *Service) pending() (ops []*op) {
	for _, waiting := range s.unrouted {
		ops = append(ops, waiting...)
	}
	for _, c := range s.channels {
		ops = slices.AppendSeq(ops, c.ops.All())
	}
	return ops
}

// Uses reports whether any operation that has not completed has a buffer in memory.
func (s *Service) Uses(memory []byte) bool {
	s.Engine.Lock()
	defer s.Engine.Unlock()
	return s.Carrier.Uses(memory) || slices.ContainsFunc(s.pending(), func(op *op) bool { return sys.Overlap(op.Buf, memory) })
}
