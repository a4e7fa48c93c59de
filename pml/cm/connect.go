package cm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/cm/wire"
)

// At first contact each end says Hello over the link, and then sends Greet over the transport. No message
// goes before the other's Greet has come, so a transport that cannot reach a peer loses none.
type contact struct {
	number    int         // under which it sends; 0 until it has been told one
	hello     *wire.Hello // its own
	connected bool        // the transport has its address
	greeted   bool
	ready     bool
	broken    bool   // nothing more goes to the transport for it
	base      uint64 // the bits of channel 0 towards it
}

// reach starts to make contact, unless that is done, under way or hopeless. It never waits.
func (p *peer) reach() {
	l := p.layer
	if p.number != 0 || p.sendErr() != nil {
		return
	}
	if l.numbers+1 == l.layout.Senders {
		p.giveUp(fmt.Errorf("%w: the match bits of %s tell only %d peers apart", errors.ErrUnsupported, l.name, l.numbers))
		return
	}
	l.numbers++
	p.number, l.numbered[l.numbers] = l.numbers, p
	hello := &wire.Hello{Number: p.number, Bits: l.limits.Bits, Budget: l.host.Budget(), Message: l.limits.Message}
	if p.self {
		p.hello, p.connected, p.base = hello, true, l.layout.Short(p.number, 0)
		p.open()
		return
	}
	if len(p.Links) == 0 {
		_, _ = l.Reach(p.Name) // which fails a peer that is unknown, where a notice would just be dropped
	}
	hello.Address = l.transport.Address()
	l.host.Notify(p.Name, wire.Seal(hello.Encode(), wire.IsHello))
}

// connect acts on the peer's Hello.
func (p *peer) connect() {
	l := p.layer
	// A peer that has had this process's Hello will want a flush answered. So Close, while it waits for others, does not refuse it.
	owed := l.flushed != nil && l.transport != nil && p.number != 0 && cmp.Or(p.Err(), p.err) == nil
	if p.reach(); p.sendErr() != nil && !owed {
		return
	}
	var err error
	handle, wired := l.wired[p.Name]
	switch {
	case p.hello.Bits != l.limits.Bits || p.hello.Number >= l.layout.Senders || p.hello.Message <= wire.HeaderSize:
		err = fmt.Errorf("it matches %d bits, and this process %d", p.hello.Bits, l.limits.Bits)
	case wired:
	case l.limits.WholeJob:
		err = fmt.Errorf("%w: it takes no process of another job", errors.ErrUnsupported)
	default:
		handle, err = l.transport.Connect(p.hello.Address)
	}
	if err != nil {
		p.broken = true
		p.after(verdictTime, func() { p.giveUp(fmt.Errorf("%w: %s: %w", core.ErrUnreachable, l.name, err)) })
		p.hello = nil
		return
	}
	p.handle, p.connected, p.base = handle, true, l.layout.Short(p.hello.Number, 0)
	if l.deaf {
		l.untold = append(l.untold, p)
	}
	p.tell(wire.Header{Kind: wire.Greet})
	p.unflushed = true // a library may not survive a peer that leaves half-way through connecting
	p.after(l.timeout, func() {
		p.giveUp(fmt.Errorf("%w: %s made no connection in %v (failure_timeout)", core.ErrUnreachable, l.name, l.timeout))
	})
	if owed {
		p.startFlush()
	}
}

func (p *peer) open() {
	l := p.layer
	longest := min(cmp.Or(l.limits.Unaided, slotSize), slotSize, l.limits.Message, p.hello.Message)
	if l.limits.Inject >= slotSize/2 { // past which a transport has another protocol, that does better in place
		longest = min(longest, l.limits.Inject)
	}
	p.ready, p.credit = true, p.hello.Budget
	if l.closed == nil {
		p.eager = min(longest, p.credit/4)
	}
	p.after(0, nil)
	p.finishWarming()
}

// A warmOp waits for a peer to be ready.
type warmOp struct {
	request.Op
	*route
}

// Warm starts to connect to a rank.
func (c *Comm) Warm(rank int) request.Handle {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	op := &warmOp{route: c.route(rank)}
	op.Init(c.layer.engine, op)
	if op.sendErr() == nil {
		op.peer.reach()
	}
	if op.sendErr() != nil || op.peer.ready {
		op.end(op.sendErr())
	} else {
		op.peer.warming = append(op.peer.warming, op)
	}
	return op.Handle()
}

func (p *peer) finishWarming() {
	for len(p.warming) > 0 {
		pop(&p.warming).end(p.sendErr())
	}
}

func (op *warmOp) end(err error) {
	if err != nil {
		err = op.Describe(err)
	}
	op.Finish(err)
}

// Withdraw implements request.Owner. The connection goes on being made.
func (op *warmOp) Withdraw() {
	at := slices.Index(op.peer.warming, op)
	op.peer.warming = slices.Delete(op.peer.warming, at, at+1)
	op.end(core.ErrCanceled)
}

// Describe implements request.Owner.
func (op *warmOp) Describe(err error) error {
	return op.comm.members.Describe("connect", op.rank, core.AnyTag, err)
}

// Recycle implements request.Owner.
func (*warmOp) Recycle() {}
