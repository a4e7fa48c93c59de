package cm

import (
	"context"
	"errors"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/cm/wire"
)

// Recv implements pml.Comm.
func (c *Comm) Recv(ctx context.Context, source, tag int, buf []byte) (core.Status, error) {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	return c.PostNew(base.Receiving, source, tag, buf).Result(ctx)
}

// TryRecv implements pml.Comm. A message that the transport holds can only be had by posting a receive.
func (*Comm) TryRecv(int, int, []byte) (core.Status, bool) { return core.Status{}, false }

// Peek implements base.CommProtocol.
func (c *Comm) Peek(source, tag int) (*base.Message, error) {
	c.layer.untilOverflow = 0
	c.Engine.Poll()
	return c.find(source, tag, c.layer.overtaken)
}

// find calls Find. If it is thorough, or about to say that no message will come, it first fetches what the transport has kept.
func (c *Comm) find(source, tag int, thorough bool) (*base.Message, error) {
	l := c.layer
	m, err := c.Find(source, tag)
	if m != nil || !thorough && (err == nil || !l.overtaken && !l.stale) {
		return m, err
	}
	l.drain()
	if l.stale {
		l.review()
	}
	return c.Find(source, tag)
}

// Post implements base.CommProtocol.
func (c *Comm) Post(op *base.Recv) {
	l := c.layer
	m, err := c.find(op.Source, op.Tag, false)
	if m == nil && err == nil {
		if op.Purpose == base.Receiving && op.Source != core.AnySource && c.route(op.Source).offload(op) {
			return
		}
		if l.overtaken {
			m, err = c.find(op.Source, op.Tag, true)
		}
	}
	op.Start(m, err)
	if op.Waiting {
		l.disarm()
		if !c.listed {
			c.listed, l.matching = true, append(l.matching, c)
		}
	}
}

// offload posts a receive to the transport, unless the overflow is needed. It is needed by any earlier
// receive that was not posted, which this one must not overtake.
func (r *route) offload(op *base.Recv) bool {
	l, p := r.peer.layer, r.peer
	if l.limits.Maskless || r.in == 0 || p.self || p.broken || l.needsOverflow() {
		return false
	}
	if l.pending[posting] >= min(mostPosted, l.limits.Receives/4) || !l.closeOverflow() {
		return false
	}
	n := l.acquire(posting, p)
	if n == nil {
		return false
	}
	bits, ignore := l.layout.Short(p.number, r.in), uint64(wire.Headed)
	if op.Tag == core.AnyTag {
		ignore |= wire.TagMask
	} else {
		bits |= uint64(op.Tag)
	}
	l.disarm()
	if taken, _ := l.transport.Recv(n.id, bits, ignore, l.room(n)); !taken { // the overflow meets any error too
		l.retire(n)
		return false
	}
	n.receive, l.untilOverflow = op, overflowDelay
	op.Offload(n)
	return true
}

// returned is the Offload of a receive that the transport no longer holds.
type returned struct{}

func (returned) Recall(error) bool { return true }

// matched takes what the transport has matched. After an error the receive waits until its peer is given up.
func (n *operation) matched(c *mtl.Completion) {
	l, op := n.peer.layer, n.receive
	op.Offload(returned{})
	l.overtaken = true
	if c.Err == nil {
		l.arrive(c.Bits, n.slot[:c.Len], op)
	} else if !errors.Is(c.Err, core.ErrCanceled) {
		n.peer.suspect(c.Err)
	}
	if op.Waiting && n.cancelErr != nil {
		op.Cancel(n.cancelErr)
	}
}

// Recall implements base.Offload. It does not wait for a transport that may never answer.
func (n *operation) Recall(err error) bool {
	l := n.peer.layer
	hopeless := n.peer.dropped || l.Closed != nil
	recalled := l.recall(n)
	switch {
	case recalled:
	case hopeless:
		l.abandon(n)
	default:
		n.cancelErr = err
	}
	return recalled || hopeless
}
