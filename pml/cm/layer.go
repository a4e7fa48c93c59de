// Package cm is the message layer over a matching transport (MTL). It has the name of its model in Open MPI.
// The package is volley's own, and may change.
//
// A receive that names its source is posted to the transport, which matches it. Behind those stands one
// overflow receive, which takes whatever else arrives. What it takes is matched here: with receives from any
// source, with probes, and with receives that come later. A short message carries its payload. A long one is
// announced, and once it has matched the transport moves it between the callers' buffers.
//
// Transports say little of peers that die, so cm is also a client of the BML. Its links tell when a peer
// is gone, and carry addresses and wake-ups. Package base has all that cm shares with ob1.
//
// One lock, the engine's, guards everything here. Package base says which methods take it.
package cm

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/cm/wire"
)

// An Endpoint is an open transport, and the memory that it was given.
type Endpoint struct {
	name      string
	transport mtl.Transport // nil once it has closed
	registrar mtl.Registrar // the same, if it is one
	limits    mtl.Limits
	arena     []byte
	environ   []string // for spawned jobs
}

// OpenEndpoint opens a component's transport, for Open.
func OpenEndpoint(component mtl.Component, config mtl.Config) (e Endpoint, err error) {
	e.arena, err = sys.MapAnonymous(arenaSize)
	if err != nil {
		return e, err
	}
	config.Ops, config.Arena = mostOperations, e.arena
	e.transport, err = component.Open(config)
	if err != nil {
		sys.Unmap(e.arena)
		return e, err
	}
	e.name, e.limits = component.Name, e.transport.Limits()
	e.registrar, _ = e.transport.(mtl.Registrar)
	if inheritor, ok := e.transport.(mtl.Inheritor); ok {
		e.environ = inheritor.ChildEnviron()
	}
	if e.limits.Bits < mtl.LeastBits {
		_ = e.close() // the bits are the cause
		return e, fmt.Errorf("%w: it matches %d bits, and %d are needed", errors.ErrUnsupported, e.limits.Bits, mtl.LeastBits)
	}
	e.limits.Message = min(e.limits.Message, longestPiece)
	return e, nil
}

func (e *Endpoint) close() error {
	err := e.transport.Close()
	e.transport = nil
	sys.Unmap(e.arena)
	return err
}

// A Layer is one process's cm.
type Layer struct {
	base.Layer
	Endpoint
	layout   wire.Layout
	hellos   *bml.Datagrams
	listener core.Listener // gets the notices that are in order

	numbered map[int]*peer // by the number under which they send
	numbers  int           // that have been given out; none is given twice
	tickets  uint64
	wired    map[core.Name]mtl.Peer // see Limits.WholeJob
	busy     []*peer                // those with queued work
	looped   core.Queue[looped]     // what this process has sent itself
	stale    bool                   // review is due
	closing  bool                   // Close is waiting for its peers
	halting  sync.Mutex             // taken before the engine's lock

	operations
	overflow
	bulkEndpoints
	stagingBuffers
	sleep
	scratch []byte // for a headed message
}

// Open opens the BML and starts the layer, which takes over the endpoint. The caller must Close or Abort it, even
// after an error.
func Open(ctx context.Context, b *bml.BML, params param.Values, endpoint Endpoint) (*Layer, error) {
	l := &Layer{
		Endpoint: endpoint, layout: wire.NewLayout(endpoint.limits.Bits), scratch: make([]byte, slotSize),
		numbered: map[int]*peer{}, wired: map[core.Name]mtl.Peer{},
	}
	l.carve(l.arena)
	b.Bypassed = true
	b.Register(bml.CM, l)
	l.hellos = bml.NewDatagrams(b, bml.Hellos, wire.HelloSize+mtl.MaxAddress, l.takeHello)
	err := l.Init(ctx, b, params, l, "pml=cm mtl="+l.name)
	descriptors := b.Descriptors()
	if fd := l.transport.Descriptor(); fd >= 0 {
		descriptors = append(descriptors, fd)
	} else {
		l.needsDoorbell = true
	}
	b.Engine.Start(l, descriptors)
	if err == nil && l.limits.WholeJob {
		err = l.publishAddress(ctx)
	}
	return l, err
}

// ChildEnviron implements pml.Layer.
func (l *Layer) ChildEnviron() []string { return l.environ }

// Contact names the transport that carries messages, once the peer has said where.
func (l *Layer) Contact(name core.Name) core.Contact {
	if name == l.Directory.Self() {
		return l.BML.Contact(name)
	}
	l.Engine.Lock()
	defer l.Engine.Unlock()
	if p := l.known(name); p != nil && p.connected {
		return core.Contact{Transports: []string{l.name}}
	}
	return core.Contact{}
}

// Inspect implements pml.Layer. It first fetches what the transport has kept.
func (l *Layer) Inspect(visit func(core.Item)) core.Usage {
	l.Engine.Lock()
	l.drain()
	l.Engine.Unlock()
	return l.Layer.Inspect(visit)
}
