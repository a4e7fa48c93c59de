package cm

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/cm/wire"
)

// At first contact each end says Hello over the link, and then sends Greet over the transport. No message
// goes before the other's Greet has come, so a transport that cannot reach a peer loses none.
type contact struct {
	number     int         // under which it sends; 0 until it has been told one
	introduced bool        // this process's Hello is on its way
	late       bool        // the transport has missed a timeout, and no call has waited since
	hello      *wire.Hello // its own
	connected  bool        // the transport has its address
	greeted    bool
	ready      bool
	broken     bool   // nothing more goes to the transport for it
	prefix     uint64 // the bits of channel 0 towards it
}

// Reach implements base.PeerProtocol.
func (p *peer) Reach() {
	l := p.layer
	switch {
	case p.introduced && !p.late || p.SendErr() != nil:
		return
	case p.late:
		p.awaitGreet()
		return
	case p.number != 0:
	case l.numbers+1 == l.layout.Senders:
		p.giveUp(fmt.Errorf("%w: the match bits of %s tell only %d peers apart", errors.ErrUnsupported, l.name, l.numbers))
		return
	default:
		l.numbers++
		p.number, l.numbered[l.numbers] = l.numbers, p
	}
	p.introduced = true
	hello := &wire.Hello{Number: p.number, Bits: l.limits.Bits, Budget: l.Budget, Message: l.limits.Message}
	if p.self {
		p.hello, p.connected, p.prefix = hello, true, l.layout.Short(p.number, 0)
		p.open()
		return
	}
	if len(p.Links) == 0 {
		p.Connect() // which fails a peer that is unknown, where a datagram would just be dropped
	}
	hello.Address = l.transport.Address()
	l.hellos.Send(p.Name, hello.Encode())
}

func (l *Layer) takeHello(from *bml.Peer, datagram []byte) error {
	p := l.known(from.Name)
	switch {
	case string(datagram) == ping:
		go l.Engine.Do(func() { l.hellos.Send(from.Name, []byte(pong)) }) // not from inside a transport
		return nil
	case string(datagram) == pong:
		if !p.ready && !p.broken {
			p.after(l.Timeout/2, p.miss)
		}
		return nil
	case p.connected:
		return errors.New("a second hello")
	}
	hello, err := wire.ParseHello(datagram)
	if err == nil {
		p.hello = &hello
		p.markBusy()
	}
	return err
}

// connect acts on the peer's Hello.
func (p *peer) connect() {
	l := p.layer
	// A peer that has had this process's Hello will want a flush answered. So Close, while it waits for others, does not refuse it.
	owed := l.closing && l.transport != nil && p.introduced && cmp.Or(p.Err(), p.Unusable) == nil
	p.Reach()
	if p.SendErr() != nil && !owed {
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
		p.after(explainTime, func() { p.giveUp(fmt.Errorf("%w: %s: %w", core.ErrUnreachable, l.name, err)) })
		p.hello = nil
		return
	}
	p.handle, p.connected, p.prefix = handle, true, l.layout.Short(p.hello.Number, 0)
	if l.needsDoorbell {
		l.untold = append(l.untold, p)
	}
	p.tell(wire.Header{Kind: wire.Greet})
	p.awaitGreet()
	if owed {
		p.startFlush()
	}
}

// Datagrams that are shorter than any Hello.
const ping, pong = "?", "!"

// awaitGreet gives the transport a timeout to connect. A peer that is stopped is waited for, so half-way it asks over the link.
func (p *peer) awaitGreet() {
	l := p.layer
	p.late, p.unflushed = false, true // a library may not survive a peer that leaves half-way through connecting
	p.after(l.Timeout/2, func() { l.hellos.Send(p.Name, []byte(ping)) })
}

// miss fails what waits, and leaves the transport trying.
func (p *peer) miss() {
	if l := p.layer; p.Unusable == nil {
		p.Unusable = fmt.Errorf("%w: %s made no connection in %v (failure_timeout)", core.ErrUnreachable, l.name, l.Timeout)
		p.failWaiting()
		p.Unusable, p.late, p.unflushed = nil, true, false
	}
}

func (p *peer) open() {
	l := p.layer
	longest := min(cmp.Or(l.limits.Unaided, slotSize), slotSize, l.limits.Message, p.hello.Message)
	if l.limits.Inject >= slotSize/2 { // past which a transport has another protocol, that does better in place
		longest = min(longest, l.limits.Inject)
	}
	p.ready, p.late, p.Granted, p.Credit = true, false, p.hello.Budget, p.hello.Budget
	if l.Closed == nil {
		p.Eager = min(longest, p.Credit/4)
	}
	p.after(0, nil)
	p.FinishWarming()
}
