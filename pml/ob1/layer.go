// Package ob1 is the message layer that matches in software, over the BML's links. It has the name of its
// model in Open MPI. The package is volley's own, and may change.
//
// A short message goes at once ("eager") while the sender has credit with the receiver. Any other
// is announced, and moves once it has matched ("rendezvous"): the receiver reads it from the sender's
// memory, or accepts it in pieces. Package wire lists the frames, and package base has all that does
// not depend on them.
//
// The engine's lock guards everything here, except that a short send to a peer whose ring is lent takes
// only that ring's: see ring.go. Package base says which methods take the lock. What a
// transport calls back never calls a link. It may write a control frame to a ring. Any other work it queues
// on a peer, which the BML then has the peer advance.
package ob1

import (
	"context"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	_ "github.com/volley/volley/internal/progress" // without a direct import, its methods are not inlined
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/ob1/wire"
)

// A Layer is one process's ob1.
type Layer struct {
	base.Layer
	burstSize int
	shortage  shortage
	header    [wire.MaxSize + btl.MaxKey]byte // scratch, so that headers do not escape to the heap
}

// Open opens the BML, and starts the engine on it. The caller must Close or Abort the layer, even after an error.
func Open(ctx context.Context, b *bml.BML, params param.Values) (*Layer, error) {
	l := &Layer{burstSize: burstParam.Get(params)}
	b.Register(bml.OB1, l)
	err := l.Init(ctx, b, params, l, "pml=ob1")
	b.Engine.Start(b, b.Descriptors())
	return l, err
}

// Formed reads no record: ob1 compares choices of layer at first contact.
func (*Layer) Formed(context.Context) error { return nil }

// Stop implements bml.Client.
func (l *Layer) Stop(err error) {
	for _, p := range l.Peers {
		p.Protocol.(*peer).reclaim()
	}
	l.Layer.Stop(err)
}

// SendAllQueued implements base.Protocol.
func (l *Layer) SendAllQueued() { l.AdvanceAll() }

// Recheck implements base.Protocol. A link delivers all that it has before it ends.
func (*Layer) Recheck(c *base.Comm) { c.FailHopeless() }

// A Comm is one communicator.
type Comm struct {
	base.Comm
	layer *Layer
	peers base.ByRank[peer]
	lent  base.ByRank[btl.Rings] // those that have been lent at some time; the lock is then one load nearer than through peers
}

// NewComm is as in pml.Layer.
func (l *Layer) NewComm(context uint64, group core.Group, rank int) *Comm {
	l.Engine.Lock()
	defer l.Engine.Unlock()
	c := &Comm{layer: l, peers: base.NewByRank[peer](group.Size()), lent: base.NewByRank[btl.Rings](group.Size())}
	l.AddComm(&c.Comm, c, context, group, rank)
	return c
}

func (c *Comm) peer(rank int) *peer {
	p := c.peers.Get(rank)
	if p == nil {
		p = c.Peer(rank).Protocol.(*peer)
		c.peers.Set(rank, p)
	}
	return p
}
