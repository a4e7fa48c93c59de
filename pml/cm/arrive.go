package cm

import (
	"errors"
	"fmt"
	"slices"

	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/cm/wire"
)

// arrive takes a short message, and the receive with which the transport has matched it, if any. Nothing
// in it is trusted.
func (l *Layer) arrive(bits uint64, data []byte, op *base.Recv) {
	sender, channel := l.layout.Split(bits)
	p := l.numbered[sender]
	if p == nil { // it has been dropped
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
		err = p.control(h, data)
	default:
		err = p.begin(channel, int(bits&wire.TagMask), h, data, op)
	}
	if err != nil {
		p.failAfter(0, fmt.Errorf("it broke the protocol with %w", err))
	}
}

func (p *peer) begin(channel, tag int, h wire.Header, payload []byte, op *base.Recv) error {
	e := base.Envelope{From: &p.Peer, Context: p.incoming[channel].context, Tag: tag, Length: h.Length, Send: h.Send}
	switch {
	case h.Kind != wire.Plain && h.Send == 0:
		return errors.New("a message without the id that its answer needs")
	case h.Kind == wire.Announce:
		e.Payload = base.AtSender
	case h.Kind == wire.Copy: // its sender does not wait for a match
		e.Payload, e.Send = base.OnItsWay, 0
	}
	if err := p.Admit(&e); err != nil {
		return err
	}
	if op != nil {
		op.Dequeue()
		e.Comm, e.Source = op.Comm, op.Source
	} else if r := p.resolve(channel); r != nil {
		e.Comm, e.Source = &r.comm.Comm, r.rank
		op = e.Match()
	}
	if op != nil && h.Kind == wire.Plain && op.Purpose == base.Receiving {
		op.Fill(e.Source, tag, payload)
		p.Refund(h.Length)
		return nil
	}

	stored := len(payload)
	if h.Kind == wire.Copy {
		stored = h.Length
	}
	m := p.layer.GetMessage(stored).Protocol.(*message)
	copy(m.Data, payload)
	m.Envelope, m.from, m.channel, m.send = e, p, channel, h.Send
	if h.Kind == wire.Copy {
		m.startFetch(m.Data)
	}
	m.Arrive(op)
	return nil
}

// control acts on a header from channel 0.
func (p *peer) control(h wire.Header, payload []byte) error {
	switch h.Kind {
	case wire.Greet:
		p.greeted = true
		p.markBusy()
	case wire.Bind:
		return p.learn(h.Length, h.Value)
	case wire.Release:
		return p.unbind(h.Length)
	case wire.Accept, wire.AcceptPart:
		return p.accept(h)
	case wire.Redirect:
		p.target = &pieceTarget{address: slices.Clone(payload)}
	case wire.Receipt:
		p.takeReceipt(h.Value)
	case wire.Sent:
		p.confirmPiece(h.Value)
	case wire.Withdraw:
		p.WithdrawMessage(h.Send)
	case wire.Credit:
		return p.Deposit(h.Length)
	case wire.Marker:
		p.markersIn++
		return p.releaseNotices(p.markersIn)
	case wire.Flush:
		p.flushAsked = true
		p.answerFlush()
	case wire.Flushed:
		p.endFlush()
	default:
		return p.Answered(base.Control(slices.Index(kindOf[:], h.Kind)), h.Send)
	}
	return nil
}
