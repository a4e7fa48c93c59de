//go:build verbs && linux && cgo

package verbs

import (
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// incoming is the receiving half of a link's streams. It reads offered pieces one at a time,
// straight into their place, or through a send buffer if that cannot be locked.
type incoming struct {
	offers   core.Queue[wire.Piece] // what is left of each
	finished int                    // offers that have been read, of which the peer has yet to be told
	missing  []byte                 // of the stream that is placed
	bouncing int                    // how many of those bytes go through a send buffer, because registering failed
	next     registration

	// The read that is under way, if size is not 0.
	size    int
	request uint64
	region  *region
}

func (l *link) receivePiece(kind wire.Kind, message []byte) error {
	in := &l.in
	var piece wire.Piece
	data, err := piece.Parse(kind, message)
	switch {
	case err != nil:
		return err
	case in.offers.Len() == maxOffers || kind == wire.Copied && in.offers.Len() > 0:
		return wire.ErrCorrupt
	case kind == wire.Copied && l.discarding:
		return nil
	}
	in.offers.Push(piece)
	if kind == wire.Offered {
		l.poller.schedule(l)
		return nil
	}
	err = l.place()
	in.offers.Pop()
	if err == nil {
		l.device.copied += len(data)
		l.filled(copy(in.missing, data))
	}
	return err
}

// place asks the sink for the stream's buffer, if the oldest piece starts one.
func (l *link) place() (err error) {
	in, piece := &l.in, l.in.offers.At(0)
	if len(in.missing) == 0 {
		in.missing, err = l.sink.Place(piece.Header.Bytes(), piece.Total)
		if err != nil {
			return err
		}
	}
	if piece.Length > len(in.missing) {
		return wire.ErrCorrupt
	}
	return nil
}

func (l *link) filled(size int) {
	in := &l.in
	in.missing, in.bouncing = in.missing[size:], max(in.bouncing-size, 0)
	if len(in.missing) == 0 {
		in.missing = nil
		if !l.discarding {
			l.sink.Placed()
		}
	}
}

// readOffers reports whether every offer has been dealt with.
func (l *link) readOffers() bool {
	in := &l.in
	l.finishRead()
	if in.size > 0 {
		return false
	}
	for ; l.discarding && in.offers.Len() > 0; in.finished++ {
		in.offers.Pop()
	}
	if in.offers.Len() == 0 {
		return true
	}
	if err := l.place(); err != nil {
		l.discarding = true
		l.abort(err)
	} else if l.hasRoom(in.bouncing > 0) {
		l.startRead(in.offers.At(0))
	}
	return false
}

func (l *link) startRead(piece *wire.Piece) {
	in := &l.in
	if in.bouncing == 0 {
		r, size, ready := l.registerPiece(&in.next, in.missing[:piece.Length], ibverbs.LocalWrite)
		if !ready {
			return
		}
		if r == nil {
			in.bouncing = size
			l.poller.schedule(l)
			return
		}
		in.region, in.size = r, size
	}
	w := l.stage(ibverbs.Read)
	if in.region != nil {
		w.Local, w.LocalKey, l.device.urgent = uint64(sys.Address(in.missing)), in.region.LocalKey, true
	} else {
		in.size = min(in.bouncing, plan.BufferSize)
		l.borrow(w)
	}
	w.Length, w.Remote, w.RemoteKey, in.request = uint32(in.size), piece.Address, piece.Key, w.ID
}

// readInto takes what the request that is being retired has read into a send buffer, if anything.
func (l *link) readInto(buffer int32) {
	if in := &l.in; in.size > 0 && in.request == l.retired {
		l.device.copied += copy(in.missing[:in.size], l.device.buffer(buffer))
	} else if a := &l.access; a.bouncedReads.Len() > 0 && a.bouncedReads.At(0).request == l.retired {
		l.device.copied += copy(a.bouncedReads.Pop().dst, l.device.buffer(buffer))
	}
}

// finishRead acts on the read, if that has completed.
func (l *link) finishRead() {
	in := &l.in
	if in.size == 0 || l.retired <= in.request {
		return
	}
	size, piece := in.size, in.offers.At(0)
	l.forgetRead()
	piece.Address += uint64(size)
	piece.Length -= size
	if piece.Length == 0 {
		in.offers.Pop()
		in.finished++
	}
	l.filled(size)
}

func (l *link) forgetRead() {
	if l.in.region != nil {
		l.device.release(l.in.region)
	}
	l.in.region, l.in.size = nil, 0
}
