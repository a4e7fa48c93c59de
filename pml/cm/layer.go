// Package cm is the message layer over a matching transport (MTL). It has the name of its model in Open MPI.
// The package is volley's own, and may change.
//
// A receive that names its source is posted to the transport, which matches it. Behind those stands one
// overflow receive, which takes whatever else arrives. What it takes is matched here: with receives from any
// source, with probes, and with receives that come later. A short message carries its payload. A long one is
// announced, and once it has matched the transport moves it between the callers' buffers.
//
// Transports say little of peers that die, so cm is the guest of an ob1 that matches nothing. Its links
// tell when a peer is gone, and carry addresses, notices and windows.
//
// One lock, the engine's, guards everything here. Exported methods take it.
package cm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml/cm/wire"
	"github.com/volley/volley/pml/ob1"
)

// An Endpoint is an open transport, and the memory that it was given.
type Endpoint struct {
	name      string
	transport mtl.Transport // nil once it has closed
	limits    mtl.Limits
	arena     []byte
}

// OpenEndpoint opens a component's transport, for Open.
func OpenEndpoint(component mtl.Component, config mtl.Config) (e Endpoint, err error) {
	if e.arena, err = unix.Mmap(-1, 0, arenaSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON); err != nil {
		return e, err
	}
	config.Ops, config.Arena = mostLoans, e.arena
	if e.transport, err = component.Open(config); err != nil {
		_ = unix.Munmap(e.arena)
		return e, err
	}
	e.name, e.limits = component.Name, e.transport.Limits()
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
	return errors.Join(err, unix.Munmap(e.arena))
}

// A Layer is one process's cm. What it does not define is its host's.
type Layer struct {
	*ob1.Layer
	Endpoint
	host      ob1.Host
	engine    *progress.Engine
	directory *directory.Directory
	logger    *slog.Logger
	timeout   time.Duration
	layout    wire.Layout
	listener  core.Listener

	peers    map[core.Name]*peer
	numbered map[int]*peer // by the number under which they send
	numbers  int           // that have been given out; none is given twice
	tickets  uint64
	wired    map[core.Name]mtl.Peer // see Limits.WholeJob
	comms    map[uint64]*Comm
	early    map[uint64]*expectation // by context: communicators that are being made
	busy     []*peer                 // those with queued work
	looped   core.Queue[looped]      // what this process has sent itself
	stale    bool                    // the host has news of a peer
	closed   error                   // of every operation, once the layer has stopped
	halting  sync.Mutex              // taken before the engine's lock
	flushed  *progress.Waiter        // Close, waiting for its peers

	loans
	overflow
	sleep
	pools
	scratch []byte // for a headed message
}

// Open starts the layer, which takes over the endpoint. The caller must Close or Abort it, even after an error.
func Open(ctx context.Context, config bml.Config, params param.Values, endpoint Endpoint) (*Layer, error) {
	l := &Layer{
		Endpoint: endpoint, engine: config.Engine, directory: config.Directory, logger: config.Logger, timeout: config.Timeout,
		layout: wire.NewLayout(endpoint.limits.Bits), peers: map[core.Name]*peer{}, numbered: map[int]*peer{},
		wired: map[core.Name]mtl.Peer{}, comms: map[uint64]*Comm{}, early: map[uint64]*expectation{},
	}
	l.scratch = make([]byte, slotSize)
	l.carve(l.arena)
	var err error
	l.host, err = ob1.OpenHost(ctx, config, params, "pml=cm mtl="+l.name, (*events)(l))
	l.Layer, l.poolLimit = l.host.Layer, 2*l.host.Budget()
	descriptors := l.host.Descriptors()
	if fd := l.transport.Descriptor(); fd >= 0 {
		descriptors = append(descriptors, fd)
	} else {
		l.deaf = true
	}
	l.engine.Start((*events)(l), descriptors)
	if err == nil && l.limits.WholeJob {
		err = l.publishAddress(ctx)
	}
	return l, err
}

// Transports names the one that carries messages, once the peer has said where.
func (l *Layer) Transports(name core.Name) []string {
	if name == l.directory.Self() {
		return l.Layer.Transports(name)
	}
	l.engine.Lock()
	defer l.engine.Unlock()
	if p := l.peers[name]; p != nil && p.connected {
		return []string{l.name}
	}
	return nil
}
