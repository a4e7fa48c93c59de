// Package rma is one-sided access to windows.
//
// Any access can go as frames, which the target's progress serves. With its first, an origin also asks
// for a key. Once it has one it maps the window and uses plain loads and stores, or else hands its
// accesses to an RDMA adapter. atomics.go says how processors and adapters are kept apart.
//
// The engine's lock guards everything, but for the mappings in mapped.go. Exported methods take it,
// except those of bml.Client.
package rma

import (
	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/rma/heap"
	"github.com/volley/volley/internal/rma/wire"
	"github.com/volley/volley/internal/sys"
)

// Config is what a Service needs.
type Config struct {
	BML  *bml.BML
	Heap *heap.Heap
	// MessagesUse reports, with the lock held, whether a pending send or receive has a buffer in memory.
	MessagesUse func(memory []byte) bool
}

// A Service holds one process's windows.
type Service struct {
	Config
	Engine   *progress.Engine
	windows  map[uint64]*Window // until their memory is released
	channels map[*bml.Link]*channel
	unrouted map[*bml.Peer]*accesses // those that wait for a route
	buffers  sys.Buffers             // of the accesses
	stopped  error

	spare  []*op
	header [wire.Size]byte // scratch, so that headers do not escape to the heap
}

// New registers a service with the BML, which has yet to be opened.
func New(config Config) *Service {
	s := &Service{
		Config: config, Engine: config.BML.Engine,
		windows: map[uint64]*Window{}, channels: map[*bml.Link]*channel{}, unrouted: map[*bml.Peer]*accesses{},
	}
	config.BML.Register(bml.Windows, s)
	return s
}

// NewSession implements bml.Client.
func (s *Service) NewSession(p *bml.Peer) bml.Session { return session{s, p} }

type session struct {
	service *Service
	peer    *bml.Peer
}

func (s session) Linked(link *bml.Link) btl.Sink { return s.service.newChannel(link) }

func (s session) Changed() {
	if s.peer.Err() != nil { // its links may take a while to end
		for _, link := range s.peer.Links {
			s.service.channels[link].unmapAll()
		}
	}
	waiting := s.service.unrouted[s.peer]
	if waiting == nil {
		return
	}
	delete(s.service.unrouted, s.peer)
	for op := range waiting.All() {
		op.route()
	}
}

func (s session) Advance() (work int, more bool) {
	for _, link := range s.peer.Links {
		c := s.service.channels[link]
		work += c.advance()
		more = more || c.hasWork()
	}
	return work, more
}

// Owes is false because an access completes only when its target has answered.
func (session) Owes() bool { return false }

func (session) Forget() {}

// Stop implements bml.Client.
func (s *Service) Stop(err error) {
	s.stopped = err
	for _, w := range s.windows {
		w.mode().Swap(noAccess)
		w.fail(err)
	}
}

// Uses reports whether any operation that has not completed has a buffer in memory.
func (s *Service) Uses(memory []byte) bool {
	s.Engine.Lock()
	defer s.Engine.Unlock()
	return s.MessagesUse(memory) || s.buffers.AnyIn(memory, s.survey)
}

// survey visits the buffer of each access that has not completed.
func (s *Service) survey(visit func(*[]byte)) (places int) {
	each := func(ops *accesses) {
		for op := range ops.All() {
			visit(&op.Buf)
		}
	}
	for _, waiting := range s.unrouted {
		each(waiting)
	}
	for _, c := range s.channels {
		each(&c.ops)
	}
	return len(s.unrouted) + len(s.channels)
}
