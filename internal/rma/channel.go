package rma

import (
	"errors"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/rma/wire"
	"github.com/volley/volley/internal/sys/race"
)

// bytesPerPoll keeps a long access from holding up other peers.
const bytesPerPoll = 256 << 10

// A channel is all that is held for one link, and ends with it. Nothing in a frame is trusted.
type channel struct {
	service  *Service
	link     *bml.Link
	streamer btl.Streamer
	accessor btl.Accessor
	controls core.Queue[control] // short frames, which go first and in order

	// As an origin.
	attachments map[uint64]*attachment // by window
	ops         accesses
	queue       core.Queue[uint64] // ops with something to send, and some that were withdrawn

	// As a target.
	reads core.Queue[read]
	keys  map[*Window]bool // those whose holders it is among, and whether its last request got a key

	arriving piece // the stream that is placed
}

type control struct {
	wire.Header
	key []byte
}

// A piece is a payload that has been given a place.
type piece struct {
	size   int
	op     *op         // the Get that it is for, or else
	window *Window     // where it is being put, unless it was refused
	answer wire.Header // to that Put
}

func (s *Service) newChannel(link *bml.Link) *channel {
	c := &channel{service: s, link: link, attachments: map[uint64]*attachment{}, keys: map[*Window]bool{}}
	c.streamer, _ = link.Link.(btl.Streamer)
	c.accessor, _ = link.Link.(btl.Accessor)
	s.channels[link] = c
	return c
}

func (c *channel) schedule() {
	if c.service.channels[c.link] == c {
		c.link.Peer.Schedule(bml.Windows)
	}
}

func (c *channel) tell(h wire.Header) {
	c.controls.Push(control{Header: h})
	c.schedule()
}

// hasWork is false once the process has stopped. Its peers learn of that from the end of the link.
func (c *channel) hasWork() bool {
	return c.controls.Len()+c.queue.Len()+c.reads.Len() > 0 && c.service.stopped == nil
}

// advance sends what there is room for.
func (c *channel) advance() (work int) {
	if !c.hasWork() {
		return 0
	}
	for ; c.controls.Len() > 0; work++ {
		if n := c.controls.At(0); !c.send(&n.Header, n.key) {
			return work
		}
		c.controls.Pop()
	}
	for bytes := 0; bytes < bytesPerPoll; work++ {
		moved := c.sendRead() + c.sendOp()
		if moved == 0 {
			break
		}
		bytes += moved
	}
	return work
}

func (c *channel) send(h *wire.Header, payload []byte) bool {
	race.Send(c.link.Peer.Name)
	return c.link.Send(h.Append(c.service.header[:0]), payload)
}

// sendPiece returns how much of data the link has taken, and whether it will tell done.
func (c *channel) sendPiece(h *wire.Header, data []byte, done btl.Completion) (size int, borrowed bool) {
	room := c.link.Limits.MaxFrame - wire.Size
	if c.streamer == nil || len(data) <= min(room, c.link.Limits.Eager) {
		size = min(len(data), room)
		if !c.send(h, data[:size]) {
			return 0, false
		}
		return size, false
	}
	race.Send(c.link.Peer.Name)
	size = min(len(data), btl.MaxStream)
	if !c.streamer.Stream(h.Append(c.service.header[:0]), data[:size], done) {
		return 0, false
	}
	return size, true
}

var errStray = errors.New("a one-sided frame that fits no access")

// Deliver implements btl.Sink.
func (c *channel) Deliver(frame []byte) error {
	h, payload, err := wire.Parse(frame)
	switch {
	case err != nil:
		return err
	case h.Kind == wire.Put || h.Kind == wire.Data:
		dst, p, err := c.place(&h, len(payload))
		if err == nil {
			copy(dst, payload)
			c.filled(p)
		}
		return err
	case h.Kind < wire.Granted:
		c.serve(&h)
		return nil
	}
	return c.answered(&h, payload)
}

// place returns no buffer for a Put that is refused.
func (c *channel) place(h *wire.Header, size int) (dst []byte, p piece, err error) {
	switch {
	case size == 0:
	case h.Kind == wire.Put:
		dst, p = c.placePut(h, size)
		return dst, p, nil
	case h.Kind == wire.Data:
		return c.placeData(h, size)
	}
	return nil, piece{}, errStray
}

func (c *channel) filled(p piece) {
	if p.op != nil {
		p.op.settled += p.size
		p.op.finishIfSettled()
		return
	}
	c.tell(p.answer)
	if p.window != nil {
		p.window.endUse()
	}
}

// Place implements btl.Sink.
func (c *channel) Place(header []byte, size int) (dst []byte, err error) {
	h, rest, err := wire.Parse(header)
	if err != nil || len(rest) > 0 || size > btl.MaxStream {
		return nil, errors.Join(errStray, err)
	}
	dst, c.arriving, err = c.place(&h, size)
	if dst == nil && err == nil {
		dst = make([]byte, size) // to be dropped
	}
	return dst, err
}

// Placed implements btl.Sink.
func (c *channel) Placed() {
	p := c.arriving
	c.arriving = piece{}
	c.filled(p)
}

// Ended implements btl.Sink. It fails the link's accesses with err.
func (c *channel) Ended(err error) {
	s := c.service
	delete(s.channels, c.link)
	c.unmapAll()
	for op := range c.ops.All() {
		op.finish(err)
	}
	if w := c.arriving.window; w != nil {
		w.endUse()
	}
	for c.reads.Len() > 0 {
		c.reads.Pop().window.endUse()
	}
	for _, a := range c.attachments {
		delete(a.window.attachments, a)
	}
	for w := range c.keys {
		w.evicted(c)
	}
}
