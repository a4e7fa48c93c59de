package ob1

import (
	"context"

	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/ob1/wire"
)

// A blocking receive that would be its communicator's only posted one starts without an operation, and
// keeps the lock. First it watches its source's ring, if there is one. Then it polls for a few
// microseconds as the layer's inlineRecv. If anything else happens, it is posted in the usual way.
type inlineRecv struct {
	comm        *base.Comm // nil while there is none
	source, tag int
	buf         []byte
	status      core.Status
	done        bool
	op          *base.Recv // what it has become, if a long message began to arrive
}

// takes reports whether a message that has come on l is for r.
func (r *inlineRecv) takes(l *link, tag int) bool {
	return r.comm == l.comm && r.source == l.source && (r.tag == tag || r.tag == core.AnyTag)
}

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
	return c.recvAndUnlock(ctx, source, tag, buf)
}

// SendThenRecv implements pml.Comm.
func (c *Comm) SendThenRecv(ctx context.Context, dst, sendTag int, out []byte, source, tag int, in []byte) (sent bool, status core.Status, err error) {
	engine := c.Engine
	if !engine.TryLock() {
		engine.Lock()
	}
	if !c.sendToRing(dst, sendTag, out) && !c.sendNow(c.destination(dst), sendTag, out) {
		engine.Unlock()
		return false, status, nil
	}
	if gotTag, length := c.recvFromRing(source, tag, in); length >= 0 {
		engine.Unlock()
		return true, core.Status{Source: source, Tag: gotTag, Len: length}, nil
	}
	status, err = c.recvAndUnlock(ctx, source, tag, in)
	return true, status, err
}

func (c *Comm) queuesAreEmpty() bool { return c.Err == nil && c.Posted.Empty() && c.Unexpected.Empty() }

// ringSpins is about a microsecond.
const ringSpins = 1024

// recvFromRing takes an eager message straight from its ring, or returns a negative length.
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

func (c *Comm) recvAndUnlock(ctx context.Context, source, tag int, buf []byte) (status core.Status, err error) {
	engine := c.Engine
	var op *base.Recv
	if r := &c.layer.inline; source >= 0 && c.queuesAreEmpty() && engine.Patient() {
		r.comm, r.source, r.tag, r.buf, r.done = &c.Comm, source, tag, buf, false
		engine.PollBriefly()
		op, r.comm, r.buf, r.op = r.op, nil, nil, nil
		if r.done {
			status = r.status
			engine.Unlock()
			return status, nil
		}
	}
	if op == nil {
		op = c.PostNew(base.Receiving, source, tag, buf)
	}
	op.Block(ctx)
	status, err = op.Collect()
	engine.Unlock()
	return status, err
}
