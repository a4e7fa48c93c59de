package ob1

import (
	"context"

	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/ob1/wire"
)

// Post implements base.CommProtocol.
func (c *Comm) Post(op *base.Recv) { op.Start(c.Find(op.Source, op.Tag)) }

// Peek implements base.CommProtocol.
func (c *Comm) Peek(source, tag int) (*base.Message, error) {
	c.Engine.Poll()
	return c.Find(source, tag)
}

// Recv implements pml.Comm.
func (c *Comm) Recv(ctx context.Context, source, tag int, buf []byte) (core.Status, error) {
	engine := c.Engine
	if !engine.TryLock() {
		engine.Lock()
	}
	if gotTag, length := c.recvFromRing(source, tag, buf); length >= 0 {
		engine.Unlock()
		return core.Status{Source: source, Tag: gotTag, Len: length}, nil
	}
	status, err := c.PostNew(base.Receiving, source, tag, buf).Result(ctx)
	engine.Unlock()
	return status, err
}

// ringSpins is a microsecond or two. It outlasts the growth of a new goroutine's stack at the peer. The calls that follow it
// would grow this one's, and the peer's next wait would be too long in turn.
const ringSpins = 4096

// recvFromRing watches the source's ring for a moment, and takes an eager message from it with no operation. Otherwise it
// returns a negative length.
func (c *Comm) recvFromRing(source, tag int, buf []byte) (gotTag, length int) {
	engine := c.Engine
	if source < 0 || c.Err != nil || !c.Unexpected.Empty() || c.layer.Busy() {
		return 0, -1
	}
	p := c.peers.Get(source)
	if p == nil {
		p = c.peer(source)
	}
	if p.in == nil || p.in.Ending || p.partials > 0 || !engine.Patient() || !engine.SkipPoll() {
		return 0, -1
	}
	in := &p.in.In
	spins := 0
	for ; !in.Ready(); spins++ {
		if spins == ringSpins || engine.Wanted() {
			return 0, -1
		}
	}
	engine.Spun(spins)
	frame := in.PeekLine(ring.Frame)
	if frame == nil {
		if kind, record, _ := in.Peek(); kind == ring.Frame { // the link will find an error again
			frame = record
		}
	}
	gotTag, context, eager := wire.ParseEager(frame)
	length = len(frame) - wire.EnvelopeSize
	if !eager || context != c.Context || gotTag != tag && tag != core.AnyTag || length > len(buf) || !p.Covers(length) {
		return 0, -1
	}
	if !c.Posted.Empty() && c.Posted.Find(base.KeyOf(source, gotTag)) != nil {
		return 0, -1
	}
	if race.Enabled {
		race.Receive(c.layer.Directory.Self())
	}
	copy(buf, frame[wire.EnvelopeSize:])
	if in.Release() {
		p.in.Link.ReturnedRoom()
	}
	p.Held += base.Cost(length)
	p.Refund(length)
	return gotTag, length
}
