package ob1

import (
	"context"

	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/cacheline"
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
	if status, ok := c.recvNow(source, tag, buf); ok {
		engine.Unlock()
		return status, nil
	}
	status, err := c.PostNew(base.Receiving, source, tag, buf).Result(ctx)
	engine.Unlock()
	return status, err
}

// TryRecv implements pml.Comm.
func (c *Comm) TryRecv(source, tag int, buf []byte) (core.Status, bool) {
	if !c.Engine.TryLock() {
		return core.Status{}, false
	}
	status, ok := c.recvNow(source, tag, buf)
	c.Engine.Unlock()
	return status, ok
}

// ringSpins is about three microseconds. It outlasts the growth of a new goroutine's stack at the peer. The calls that follow it
// would grow this one's, and the peer's next wait would be too long in turn.
const ringSpins = 192

// looksPerSpin is how many looks at a ring take as long as the pause between two does.
const looksPerSpin = 16

// recvNow takes a message that has come whole, with no operation. If none is kept, it watches the source's ring for a moment.
func (c *Comm) recvNow(source, tag int, buf []byte) (status core.Status, ok bool) {
	if !c.Unexpected.Empty() {
		if n := c.Unexpected.Find(base.KeyOf(source, tag)); n != nil {
			return n.Value.CopyOut(buf)
		}
	}
	engine := c.Engine
	if source < 0 || c.Err != nil || c.layer.Closed != nil || c.layer.Busy() {
		return status, false
	}
	p := c.peers.Get(source)
	if p == nil {
		p = c.peer(source)
	}
	if p.in == nil || p.in.Ending || p.partials > 0 || !engine.Patient() || !engine.SkipPoll() {
		return status, false
	}
	in := &p.in.In
	spins := 0
	for ; !in.Ready(); spins++ {
		if spins == ringSpins || engine.Wanted() {
			return status, false
		}
		cacheline.Pause()
	}
	engine.Spun(spins * looksPerSpin)
	frame := in.PeekLine(ring.Frame)
	if frame == nil {
		frame = in.PeekKind(ring.Frame)
	}
	var send uint64
	start := wire.EnvelopeSize
	gotTag, context, whole := wire.ParseEager(frame)
	if !whole {
		gotTag, context, send = wire.ParseSync(frame)
		start, whole = wire.SyncSize, send != 0
	}
	length := len(frame) - start
	if !whole || context != c.Context || gotTag != tag && tag != core.AnyTag || length > len(buf) || !p.Covers(length) {
		return status, false
	}
	if !c.Posted.Empty() && c.Posted.Find(base.KeyOf(source, gotTag)) != nil {
		return status, false
	}
	if race.Enabled {
		race.Receive(c.layer.Directory.Self())
	}
	if send != 0 {
		p.answerSync(send)
	}
	cacheline.Copy(buf, frame[start:])
	if in.Release() {
		p.in.Link.ReturnedRoom()
	}
	p.Held += base.Cost(length)
	p.Refund(length)
	if c.layer.Busy() {
		p.Flush()
	}
	return core.Status{Source: source, Tag: gotTag, Len: length}, true
}
