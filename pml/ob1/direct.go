package ob1

import (
	"context"

	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/ob1/wire"
)

// A blocking receive that would be its communicator's only posted one starts without an operation, and
// keeps the lock. First it watches its source's ring, if there is one. Then it polls for a few
// microseconds as the layer's directRecv. Whenever anything out of the ordinary happens it is just
// dropped, and posted in the usual way.
type directRecv struct {
	comm   *Comm // nil while there is none
	key    match.Key
	buf    []byte
	status core.Status
	done   bool
	op     *recvOp // what it has become, if a long message began to arrive
}

// Recv receives into buf.
func (c *Comm) Recv(ctx context.Context, source, tag int, buf []byte) (core.Status, error) {
	engine := c.layer.engine
	if !engine.TryLock() {
		engine.Lock()
	}
	if gotTag, length := c.recvFromRing(source, tag, buf); length >= 0 {
		engine.Unlock()
		return core.Status{Source: source, Tag: gotTag, Len: length}, nil
	}
	return c.recvAndUnlock(ctx, source, tag, buf)
}

// SendThenRecv is Send and then Recv, if the send needs no wait. Otherwise it does nothing.
func (c *Comm) SendThenRecv(ctx context.Context, dst, sendTag int, out []byte, source, tag int, in []byte) (sent bool, status core.Status, err error) {
	engine := c.layer.engine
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

func (c *Comm) isBare() bool { return c.err == nil && c.posted.Empty() && c.unexpected.Empty() }

// ringLooks is about a microsecond.
const ringLooks = 1024

// recvFromRing takes an eager message straight from its ring, or returns a negative length.
func (c *Comm) recvFromRing(source, tag int, buf []byte) (gotTag, length int) {
	l := c.layer
	if source < 0 || !c.isBare() || len(l.busy) > 0 {
		return 0, -1
	}
	p := c.known(source)
	if p == nil || p.inlet == nil || p.inlet.Ending || p.partials > 0 || !l.engine.Alone() || !l.engine.SkipPoll() {
		return 0, -1
	}
	in := &p.inlet.In
	for looks := ringLooks; !in.Ready(); looks-- {
		if looks == 0 || l.engine.Wanted() {
			return 0, -1
		}
	}
	frame := in.PeekLine(ring.Frame)
	if frame == nil {
		if kind, record, _ := in.Peek(); kind == ring.Frame { // the link will find an error again
			frame = record
		}
	}
	gotTag, context, eager := wire.ParseEager(frame)
	length = len(frame) - wire.EnvelopeSize
	if !eager || context != c.context || gotTag != tag && tag != core.AnyTag || length > len(buf) || !p.covers(length) {
		return 0, -1
	}
	if race.Enabled {
		race.Receive(l.directory.Self())
	}
	copy(buf, frame[wire.EnvelopeSize:])
	if in.Release() {
		p.inlet.Link.ReturnedRoom()
	}
	p.account.held += cost(length)
	p.refund(length)
	return gotTag, length
}

func (c *Comm) recvAndUnlock(ctx context.Context, source, tag int, buf []byte) (status core.Status, err error) {
	l := c.layer
	var op *recvOp
	if d := &l.direct; source >= 0 && c.isBare() && l.engine.Alone() {
		d.comm, d.key, d.buf, d.done = c, keyOf(source, tag), buf, false
		l.engine.Glance()
		if op, d.comm, d.buf, d.op = d.op, nil, nil, nil; d.done {
			status = d.status
			l.engine.Unlock()
			return status, nil
		}
	}
	if op == nil {
		op = c.post(receiving, source, tag, buf)
	}
	op.Block(ctx)
	status, err = op.Collect()
	l.engine.Unlock()
	return status, err
}

// takes reports whether a message that has come on l is for d.
func (d *directRecv) takes(l *link, tag int) bool {
	return d.comm == l.comm && d.key.Source == l.source && (d.key.Tag == int32(tag) || d.key.Tag == match.Any)
}

// post gives d an operation after all.
func (d *directRecv) post() {
	d.op, d.comm = d.comm.post(receiving, int(d.key.Source), int(d.key.Tag), d.buf), nil
}
