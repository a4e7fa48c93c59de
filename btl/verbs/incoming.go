//go:build verbs && linux && cgo

package verbs

import (
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/internal/core"
)

// incoming is the receiving half of a link's streams. It reads offered ones in turn, each as a transfer.
type incoming struct {
	link     *link
	offers   core.Queue[wire.Head]
	reading  bool // the first of those
	finished int  // offers that have been read, of which the peer has yet to be told

	missing int    // bytes of the copied stream that is arriving
	place   []byte // where they go
}

func (l *link) receiveStream(kind wire.Kind, message []byte) (err error) {
	if l.device.isChild() { // a foreign link carries only frames
		return wire.ErrCorrupt
	}
	in := &l.in
	if kind == wire.More {
		return in.fill(message)
	}
	var head wire.Head
	data, err := head.Parse(kind, message)
	switch {
	case err != nil:
		return err
	case in.missing > 0:
	case kind == wire.Offered && in.offers.Len() < maxStreams:
		in.offers.Push(head)
		l.poller.schedule(l)
		return nil
	case kind == wire.Copied && in.offers.Len() == 0:
		in.missing = head.Length
		if !l.discarding {
			in.place, err = l.sink.Place(append(l.device.header[:0], head.Header.Bytes()...), head.Length)
		}
		if err != nil {
			return err
		}
		return in.fill(data)
	}
	return wire.ErrCorrupt
}

// fill takes the next bytes of a copied stream.
func (in *incoming) fill(data []byte) error {
	l := in.link
	if len(data) == 0 || len(data) > in.missing {
		return wire.ErrCorrupt
	}
	in.missing -= len(data)
	if l.discarding {
		return nil
	}
	l.device.copied += copy(in.place, data)
	in.place = in.place[len(data):]
	if in.missing == 0 {
		in.place = nil
		l.sink.Placed()
	}
	return nil
}

// readOffers starts to read the oldest offer, unless one is being read.
func (l *link) readOffers() {
	in := &l.in
	for ; !in.reading && l.discarding && in.offers.Len() > 0; in.finished++ {
		in.offers.Pop()
	}
	if in.reading || in.offers.Len() == 0 {
		return
	}
	head := in.offers.At(0)
	place, err := l.sink.Place(head.Header.Bytes(), head.Length)
	if err != nil {
		l.discarding = true
		l.abort(err)
		return
	}
	in.reading = true
	l.queueTransfer(btl.Transfer{Verb: btl.Get, Buf: place}, wire.Key{Address: head.Address, RemoteKey: head.Key}, in)
}

// Complete implements btl.Completion, for the read of an offer. After an error the link ends.
func (in *incoming) Complete(err error) {
	if err != nil {
		return
	}
	in.offers.Pop()
	in.reading = false
	in.finished++
	if l := in.link; !l.discarding {
		l.sink.Placed()
	}
}
