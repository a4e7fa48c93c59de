// Package ob1 is the message layer that matches in software, over the BML's links. It has the name of its
// model in Open MPI. The package is volley's own, and may change.
//
// A short message goes at once ("eager") while the sender has credit with the receiver. Any other
// is announced, and moves once it has matched: the receiver reads it from the sender's memory, or
// accepts it in pieces. Package wire lists the frames.
//
// One lock, the engine's, guards everything here. Exported methods take it. What a transport calls
// back only queues work on a peer, and advance does that work afterwards.
package ob1

import (
	"cmp"
	"context"
	"encoding/binary"
	"time"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/rider"
	"github.com/volley/volley/pml/ob1/wire"
)

// A Layer is one process's ob1.
type Layer struct {
	engine    *progress.Engine
	bml       *bml.BML
	directory *directory.Directory
	timeout   time.Duration
	budget    int // of credit, for each peer
	burstSize int

	peers    map[core.Name]*peer
	comms    map[uint64]*Comm
	early    map[uint64]*expectation // by context: communicators that are being made
	busy     []*peer                 // those with queued work
	listener core.Listener
	polls    uint64
	failures []core.Name
	closed   error            // of every operation, once the layer has stopped
	unlinked *progress.Waiter // Close, waiting for the last link to end

	header   [wire.MaxSize + btl.MaxKey]byte // scratch, so that headers do not escape to the heap
	direct   directRecv
	sends    freeList[sendOp]
	receives freeList[recvOp]
	messages messagePool
	rider    rider.Rider
	guest    Guest
	choice   string // the guest's
}

// Open opens the transports, and starts the engine on them. The caller must Close the layer, even
// after an error.
func Open(ctx context.Context, config bml.Config, params param.Values) (*Layer, error) {
	return open(ctx, config, params, "", nil)
}

func open(ctx context.Context, config bml.Config, params param.Values, choice string, guest Guest) (*Layer, error) {
	l := &Layer{
		choice: choice, guest: guest,
		engine: config.Engine, directory: config.Directory, timeout: config.Timeout,
		budget: budgetParam.Get(params), burstSize: burstParam.Get(params),
		peers: map[core.Name]*peer{}, comms: map[uint64]*Comm{}, early: map[uint64]*expectation{},
	}
	l.messages.limit = 2 * l.budget
	config.Vet = l.vet
	l.bml = bml.New(config, (*events)(l))
	err := l.bml.Open(ctx, append(binary.LittleEndian.AppendUint32(nil, uint32(l.budget)), choice...))
	l.engine.Start((*events)(l), l.bml.Descriptors())
	return l, err
}

// events is the Layer as the engine and the BML see it. They hold the lock.
type events Layer

func (e *events) Poll(sweep bool) int {
	e.polls++
	work := e.bml.Poll(sweep)
	if len(e.busy) > 0 {
		work += (*Layer)(e).advanceAll()
	}
	return work
}

func (e *events) Arm() bool { return (*Layer)(e).advanceAll() == 0 && e.bml.Arm() }

func (e *events) Linked(raw *bml.Link) btl.Sink {
	p := (*Layer)(e).peer(raw.Peer.Name)
	p.receivable, p.inlet = true, cmp.Or(p.inlet, laneOf(raw.Link))
	return newLink(p, raw)
}

func (e *events) Changed(raw *bml.Peer) {
	(*Layer)(e).peer(raw.Name).changed()
	if e.rider != nil {
		e.rider.Changed(raw)
	}
	if raw.Err() != nil {
		(*Layer)(e).stirGuest()
	}
	if e.unlinked != nil && e.bml.Links() == 0 {
		e.engine.Interrupt(e.unlinked)
	}
}

func (l *Layer) advanceAll() (work int) {
	still := l.busy[:0]
	for _, p := range l.busy {
		work += p.advance()
		if p.listed = p.hasWork(); p.listed {
			still = append(still, p)
		}
	}
	clear(l.busy[len(still):])
	l.busy = still
	return work
}

// Transports names those that have linked this process with a peer.
func (l *Layer) Transports(name core.Name) []string {
	l.engine.Lock()
	defer l.engine.Unlock()
	if p := l.peers[name]; p != nil {
		return p.Transports()
	}
	return nil
}
