package rma

import (
	"encoding/binary"
	"fmt"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/rma/wire"
)

var kindOf = [...]wire.Kind{btl.Put: wire.Put, btl.Get: wire.Get, btl.FetchAdd: wire.FetchAdd, btl.CompareSwap: wire.CompareSwap}

func (c *channel) enqueue(op *op) {
	c.queue.Push(op.id)
	c.schedule()
}

// sendOp sends the next part of the oldest op, and returns about how many bytes that took.
func (c *channel) sendOp() (bytes int) {
	for c.queue.Len() > 0 {
		op, pending := c.ops.Get(*c.queue.At(0))
		if !pending {
			c.queue.Pop()
			continue
		}
		bytes = op.send()
		if op.sent == len(op.Buf) {
			c.queue.Pop()
		}
		break
	}
	return bytes
}

func (op *op) send() (bytes int) {
	p, c := op.attachment, op.attachment.channel
	h := wire.Header{Kind: kindOf[op.Verb], Window: op.window.id, Op: op.id, Offset: uint64(op.Offset + op.sent), A: op.Operand, B: op.Value}
	switch {
	case op.sent == 0 && p.key != nil && (p.leased || !op.Verb.Atomic()):
		op.Key = p.key
		if !c.accessor.Transfer(op.Transfer, op) {
			return 0
		}
		op.withAdapter = true
		op.streams++
		p.transferStarted(op.Verb)
	case op.Verb == btl.Put:
		size, borrowed := c.sendPiece(&h, op.Buf[op.sent:], op)
		op.sent += size
		if borrowed {
			op.streams++
		}
		return size
	default:
		if op.Verb == btl.Get {
			h.A = uint64(len(op.Buf))
		}
		if !c.send(&h, nil) {
			return 0
		}
	}
	op.sent = len(op.Buf)
	return wire.Size
}

var refusals = map[wire.Kind]error{
	wire.Missing: fmt.Errorf("%w: it has freed the window", core.ErrAbandoned),
	wire.Outside: core.Invalidf("the target finds the access misaligned, or outside its window"),
}

// answered handles what a target sends, but for data.
func (c *channel) answered(h *wire.Header, key []byte) error {
	switch h.Kind {
	case wire.Granted:
		c.granted(h.Window, key)
		return nil
	case wire.Recall, wire.Evict:
		c.recalled(h)
		return nil
	}
	op, pending := c.ops.Get(h.Op)
	if !pending || op.withAdapter || op.placed > 0 || h.Kind != wire.Fetched && h.A > uint64(op.sent-op.settled) {
		return errStray
	}
	asked := op.Verb.Atomic() && op.sent > 0
	switch refusal := refusals[h.Kind]; {
	case h.Kind == wire.Stored && op.Verb == btl.Put:
		op.settled += int(h.A)
	case refusal != nil && (op.Verb == btl.Put || h.A == uint64(len(op.Buf))):
		op.settled, op.refusal = op.settled+int(h.A), refusal
	case h.Kind == wire.Fetched && asked:
		binary.NativeEndian.PutUint64(op.Buf, h.A)
		op.settled = len(op.Buf)
	case h.Kind == wire.Leased && asked && op.attachment.key != nil:
		op.sent, op.attachment.leased = 0, true
		c.enqueue(op)
	default:
		return errStray
	}
	op.finishIfSettled()
	return nil
}

func (c *channel) placeData(h *wire.Header, size int) ([]byte, piece, error) {
	op, pending := c.ops.Get(h.Op)
	if !pending || op.Verb != btl.Get || op.withAdapter || !holds(op.sent, int(h.Offset), size) || size > op.sent-op.placed {
		return nil, piece{}, errStray
	}
	op.placed += size
	return op.Buf[h.Offset:][:size], piece{size: size, op: op}, nil
}
