package cm

import (
	"errors"
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/base/match"
	"github.com/volley/volley/pml/cm/wire"
)

// arrive takes a short message, and the receive with which the transport has matched it, if any. Nothing
// in it is trusted.
func (l *Layer) arrive(bits uint64, data []byte, op *recvOp) {
	sender, channel := l.layout.Split(bits)
	p := l.numbered[sender]
	if p == nil { // it has been buried
		return
	}
	p.seen++
	var err error
	h := wire.Header{Length: len(data)}
	if bits&wire.Headed != 0 {
		h, data, err = wire.Parse(data)
	}
	switch {
	case err != nil:
	case h.Kind.StartsMessage() == (channel == 0) || channel >= len(p.incoming):
		err = errChannel
	case channel == 0:
		err = p.hear(h)
	default:
		err = p.begin(channel, int(bits&wire.TagMask), h, data, op)
	}
	if err != nil {
		p.condemn(0, fmt.Errorf("it broke the protocol with %w", err))
	}
}

func (p *peer) begin(channel, tag int, h wire.Header, payload []byte, op *recvOp) error {
	l := p.layer
	if h.Kind != wire.Plain && (h.Send == 0 || p.unmatched[h.Send] != nil) {
		return errors.New("the id of a send that is not free")
	}
	if h.Kind != wire.Announce {
		if p.held += cost(h.Length); p.held > l.host.Budget() {
			return errors.New("more unasked data than the budget allows")
		}
	}
	var r *route
	key := match.Key{Tag: int32(tag)}
	if op != nil {
		op.leave()
		key.Source = int32(op.source)
	} else if r = p.resolve(channel); r != nil {
		key.Source = int32(r.rank)
		if n := r.comm.unposted.Take(key); n != nil {
			op = n.Value
			op.left()
		}
	}
	if op != nil && h.Kind == wire.Plain && op.purpose == receiving {
		copy(op.buf, payload)
		op.Status = core.Status{Source: int(key.Source), Tag: tag, Len: h.Length}
		op.filled()
		p.refund(h.Length)
		return nil
	}

	m := p.newMessage(h, payload)
	m.node.Key, m.channel, m.route = key, channel, r
	switch early := l.early[p.incoming[channel].context]; {
	case op != nil:
		m.refund()
		op.match(m)
	case l.closed == nil && r != nil && r.comm.err == nil:
		m.keep(&r.comm.unexpected)
		for n := r.comm.probes.Take(key); n != nil; n = r.comm.probes.Take(key) {
			n.Value.left()
			n.Value.match(m)
		}
	case l.closed == nil && r == nil && early != nil:
		m.keep(&early.messages)
	default:
		m.refund()
		m.refuse()
	}
	return nil
}

// refund gives credit back in batches.
func (p *peer) refund(length int) {
	if p.owed += cost(length); p.owed >= p.layer.host.Budget()/4 {
		p.tell(wire.Header{Kind: wire.Credit, Length: p.owed})
		p.held, p.owed = p.held-p.owed, 0
	}
}

// hear acts on a word from channel 0.
func (p *peer) hear(h wire.Header) error {
	switch h.Kind {
	case wire.Greet:
		p.greeted = true
		p.schedule()
	case wire.Bind:
		return p.learn(h.Length, h.Value)
	case wire.Release:
		return p.unbind(h.Length)
	case wire.Sent:
		p.vouched(h.Value)
	case wire.Withdraw:
		if m := p.unmatched[h.Send]; m != nil { // else it has matched, and its answer will come
			m.dequeue()
			m.dismiss(wire.Withdrawn)
		}
	case wire.Credit:
		if p.credit += h.Length; !p.ready || p.credit > p.hello.Budget {
			return errors.New("more credit than was spent")
		}
	case wire.Marker:
		p.markersIn++
		return p.releaseNotices(p.markersIn)
	case wire.Flush:
		p.flushAsked = true
		p.answerFlush()
	case wire.Flushed:
		p.endFlush()
	default:
		return p.answered(h)
	}
	return nil
}
