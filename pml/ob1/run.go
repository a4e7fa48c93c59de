package ob1

import (
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/ob1/wire"
)

// DeliverBatch implements btl.RingSink. It takes eager messages of one line, for as long as each has a receive posted on
// the link's current communicator.
func (l *link) DeliverBatch(from *btl.Rings, limit int) (count int) {
	c, p := l.comm, l.peer
	if c == nil || c.posted.Empty() || l.partial != nil || !p.covers(limit*cost(ring.LineRoom)) {
		return 0
	}
	for ; count < limit; count++ {
		frame := from.In.PeekLine(ring.Frame)
		tag, context, eager := wire.ParseEager(frame)
		if !eager || context != c.context {
			break
		}
		n := c.posted.Take(match.Key{Source: l.source, Tag: int32(tag)})
		if n == nil {
			break
		}
		if race.Enabled {
			race.Receive(p.layer.directory.Self())
		}
		op, payload := n.Value, frame[wire.EnvelopeSize:]
		p.account.held += cost(len(payload))
		if buf := op.buf; op.purpose == receiving && len(payload) <= len(buf) && op.FinishUnwatched() {
			op.Status = core.Status{Source: int(l.source), Tag: tag, Len: len(payload)}
			op.buf, op.posted = nil, false
			p.refund(len(payload))
			copy(buf, payload)
		} else {
			l.deliverTo(n, tag, payload)
		}
		if from.In.Release() {
			from.Link.ReturnedRoom()
		}
	}
	return count
}
