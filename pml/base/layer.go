// Package base is the core that ob1 and cm share: communicators, matching, requests, credit, revocation, and what a
// peer's failure does to each. The package is volley's own, and may change.
//
// A message layer embeds [Layer], [Comm], [Peer], [Send] and [Message] in types of its own, and supplies what moves
// the bytes through the interface that goes with each.
//
// The engine's lock guards everything here. The methods of package pml's interfaces take it, but for Uses. The
// others need it.
package base

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/pml/base/match"
)

// A Protocol is the part of a message layer that the core does not have.
type Protocol interface {
	// NewSend and NewMessage allocate the layer's own types, and set the Protocol field in them.
	NewSend() *Send
	NewMessage() *Message
	// SendAllQueued is [PeerProtocol.SendQueued] for every peer.
	SendAllQueued()
	// Recheck sees that c.FailHopeless is called, once every message that has arrived has been seen.
	Recheck(c *Comm)
}

// A Layer is the core of one process's message layer.
type Layer struct {
	*bml.BML
	Engine *progress.Engine // a copy of BML.Engine, to save a load
	// Budget is the credit that each peer gets.
	Budget int
	// Closed is the error of every operation, once the layer has stopped.
	Closed error
	// Listener takes notices and fates.
	Listener core.Listener

	Peers map[core.Name]*Peer
	Comms map[uint64]*Comm

	protocol Protocol
	choice   string
	notices  *bml.Datagrams
	byJob    core.ByJob[*Comm]
	expected map[uint64]*expectation // by context: communicators that are being made
	moving   match.List[*Recv]       // receives that have matched, and wait for their payload

	sends    freeList[Send]
	receives freeList[Recv]
	messages messagePool
	inventory
}

// NoticeTrailer is how much a layer may add to the longest notice.
const NoticeTrailer = 8

// Init sets up the core and opens the BML, with which the layer has registered. choice is the parameters that select
// the layer. Only processes with the same choice connect to each other. Init is called without the lock.
func (l *Layer) Init(ctx context.Context, b *bml.BML, params param.Values, protocol Protocol, choice string) error {
	*l = Layer{
		BML: b, Engine: b.Engine, Budget: budgetParam.Get(params), protocol: protocol, choice: choice,
		Peers: map[core.Name]*Peer{}, Comms: map[uint64]*Comm{}, expected: map[uint64]*expectation{}, byJob: core.ByJob[*Comm]{},
	}
	l.messages.limit = 2 * l.Budget
	l.notices = bml.NewDatagrams(b, bml.Notices, core.MaxNotice+NoticeTrailer, func(from *bml.Peer, notice []byte) error {
		return l.Listener.Noticed(from.Name, notice)
	})
	b.Watch(func(name core.Name, fate core.Fate) { l.Listener.Changed(name, fate) }, l.PeerLost)
	return b.Open(ctx, append(binary.LittleEndian.AppendUint32(nil, uint32(l.Budget)), choice...), l.vet)
}

// A greeting holds a process's budget in this many bytes, and then its choice.
const budgetSize = 4

// GreetedBudget reads a peer's budget from a greeting that has been vetted.
func GreetedBudget(greeting []byte) int {
	return int(min(binary.LittleEndian.Uint32(greeting), mostBudget))
}

func (l *Layer) vet(greeting []byte) error {
	if theirs := string(greeting[min(len(greeting), budgetSize):]); theirs != l.choice {
		return fmt.Errorf("it chose %.40q and this process %q; all must choose alike", theirs, l.choice)
	}
	return nil
}

// Listen implements pml.Layer.
func (l *Layer) Listen(listener core.Listener) {
	l.Engine.Lock()
	defer l.Engine.Unlock()
	l.Listener = listener
}

// Notify implements pml.Layer.
func (l *Layer) Notify(name core.Name, notice []byte) {
	l.Engine.Lock()
	defer l.Engine.Unlock()
	l.SendNotice(name, notice)
}

// SendNotice is Notify for a caller that has the lock.
func (l *Layer) SendNotice(name core.Name, notice []byte) { l.notices.Send(name, notice) }

// Attend implements pml.Layer.
func (l *Layer) Attend() (done func()) {
	l.Engine.Lock()
	defer l.Engine.Unlock()
	l.Engine.Watch()
	return func() {
		l.Engine.Lock()
		defer l.Engine.Unlock()
		l.Engine.Unwatch()
	}
}

// Stop fails every operation whose buffer no transport or peer can touch. The layer fails the others when it gets
// their buffers back. Closed keeps the first err, unless ErrClosed replaces it.
func (l *Layer) Stop(err error) {
	if l.Closed == nil || errors.Is(err, core.ErrClosed) {
		l.Closed = err
	}
	for _, p := range l.Peers {
		p.Eager, p.Receivable = -1, false
		p.FailQueued()
		for op := range p.Sends.All() {
			if op.Copy == nil && !op.Protocol.Lent() {
				op.End(l.Closed)
			}
		}
	}
	for _, c := range l.Comms {
		c.failReceives(l.Closed)
	}
}
