package cm

import (
	"fmt"
	"time"

	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml/cm/wire"
)

// bulkContact is what a peer and this process have told each other of their bulk endpoints.
//
// Closing an endpoint may lose a send that has completed. So both ends number pieces in the order of their Sent, and
// the receiver says now and then how far it holds them all.
type bulkContact struct {
	toldBulk *bulk        // to which the peer sends pieces
	target   *pieceTarget // to which this process sends them; nil for the peer's main endpoint

	piecesSent, piecesConfirmed uint64
	receiptDue                  bool
	receiptTimer                *time.Timer
}

// A pieceTarget is an endpoint of a peer's, and the number that one of this process's has for it.
type pieceTarget struct {
	address []byte
	from    mtl.Transport // nil until it has connected
	handle  mtl.Peer
}

// receiptDelay lets one receipt stand for many pieces.
const receiptDelay = 20 * time.Millisecond

// redirect has the peer send later pieces to b. It returns false if it cannot say so yet.
func (p *peer) redirect(b *bulk) bool {
	if p.toldBulk == b {
		return true
	}
	address := p.layer.transportOf(b).Address()
	// An Accept that is still queued is for the old endpoint.
	if p.controls.Len() > 0 || !p.transmitHeaded(p.prefix, wire.Header{Kind: wire.Redirect, Length: len(address)}, address) {
		return false
	}
	p.toldBulk = b
	return true
}

// pieceHandle returns the number by which b sends to one of the peer's endpoints.
func (p *peer) pieceHandle(b *bulk, t *pieceTarget) (handle mtl.Peer, err error) {
	from := p.layer.transportOf(b)
	switch {
	case t == nil && b == nil:
		return p.handle, nil
	case t == nil:
		t = &pieceTarget{address: p.hello.Address}
	case t.from == from:
		return t.handle, nil
	}
	handle, err = from.Connect(t.address)
	if err != nil {
		return 0, fmt.Errorf("its endpoint for long messages: %w", err)
	}
	t.from, t.handle = from, handle
	return handle, nil
}

// oweReceipt follows the arrival or the confirmation of a piece.
func (p *peer) oweReceipt() {
	if _, needed := p.layer.transport.(mtl.BulkOpener); !needed || p.receiptDue || p.dropped {
		return
	}
	p.receiptDue = true
	if p.receiptTimer == nil {
		p.receiptTimer = time.AfterFunc(receiptDelay, func() { p.layer.Engine.Do(p.sendReceipt) })
	} else {
		p.receiptTimer.Reset(receiptDelay)
	}
}

func (p *peer) sendReceipt() {
	p.receiptDue = false
	held := p.piecesConfirmed
	for _, m := range p.moving {
		if m.confirmed && !m.arrived {
			held = min(held, m.number-1)
		}
	}
	p.tell(wire.Header{Kind: wire.Receipt, Value: held})
	p.SendQueued()
}

// takeReceipt notes that the peer needs no more of the pieces up to a number.
func (p *peer) takeReceipt(held uint64) {
	for _, b := range p.layer.bulks {
		if b.sent[p] <= held {
			delete(b.sent, p)
		}
	}
}
