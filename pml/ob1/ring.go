package ob1

import (
	"github.com/volley/volley/btl/ring" // without a direct import, its methods are not inlined
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/pml/ob1/wire"
)

// A short message to a btl.RingLink is written straight to its ring. Once one has gone, the ring is lent, and the next take
// only its lock. So senders wait neither for a poller nor for those who send to other peers.
//
// While a peer's ring is lent, that lock also guards its Credit and Eager, and its backlog is empty.

// lineMessage is the longest message that takes one cache line.
const lineMessage = ring.LineRoom - wire.EnvelopeSize

// lend follows a message of the given length that has gone at once.
func (c *Comm) lend(rank int, p *peer, length int) {
	if p.out != nil && length <= pipelineChunk {
		c.lent.Set(rank, p.out)
		p.out.Lend()
	}
}

func (p *peer) reclaim() {
	if p.out != nil {
		p.out.Reclaim()
	}
}

// Prepare implements pml.Comm.
func (c *Comm) Prepare(dst int) {
	if rings := c.lent.Get(dst); rings != nil {
		rings.Out.Prepare()
	}
}

// sendLent sends a short message without the engine's lock, or does nothing. For a message of one line every call is inlined,
// since each adds several percent to the latency.
func (c *Comm) sendLent(dst, tag int, buf []byte) bool {
	rings := c.lent.Get(dst)
	if rings == nil || len(buf) > pipelineChunk {
		return false
	}
	if len(buf) <= lineMessage { // a longer one writes that line last, and would lose it again meanwhile
		rings.Out.Prepare()
	}
	rings.LockOut()
	p := c.peers.Get(dst)
	if !rings.Lent() || !c.Usable() || !p.AffordsEager(len(buf)) || !rings.Writable() {
		rings.UnlockOut()
		return false
	}
	race.Send(p.Name)
	out := &rings.Out
	if line := out.NextLine(); line != nil && len(buf) <= lineMessage {
		wire.PutEager((*[wire.EnvelopeSize]byte)(line[:]), tag, c.Context)
		out.PublishLine(ring.Frame, wire.EnvelopeSize+copy(line[wire.EnvelopeSize:], buf))
		out.FinishLine()
	} else {
		var header [wire.EnvelopeSize]byte
		wire.PutEager(&header, tag, c.Context)
		if !out.Write(ring.Frame, header[:], buf) {
			rings.UnlockOut()
			return false
		}
	}
	p.Spend(len(buf))
	rings.Notify()
	rings.UnlockOut()
	return true
}

// writeToRing sends a control frame if the peer has a ring with room. Unlike a link, that may be used from inside a poll, and it
// stays lent.
func (p *peer) writeToRing(h *wire.Header) bool {
	rings := p.out
	if rings == nil {
		return false
	}
	race.Send(p.Name)
	var header [wire.MaxSize]byte
	rings.LockOut()
	written := rings.Writable() && rings.Out.Write(ring.Frame, h.Append(header[:0]), nil)
	if written {
		rings.Notify()
	}
	rings.UnlockOut()
	return written
}
