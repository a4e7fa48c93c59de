package rma

import (
	"encoding/binary"
	"errors"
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
	if p.epoch != c.link.Epoch() {
		p.ask()
		c.service.Engine.Expedite()
		return 0 // so that this goes first
	}
	if op.sent == 0 && p.key != nil && (p.leased || !op.Verb.Atomic()) && !op.inDoubt {
		op.giveToAdapter()
	}
	if op.withAdapter {
		return wire.Size
	}
	h := wire.Header{Kind: kindOf[op.Verb], Window: op.window.id, Op: op.id, Offset: uint64(op.Offset + op.sent), A: op.Operand, B: op.Value}
	switch op.Verb {
	case btl.Put:
		size, borrowed := c.sendPiece(&h, op.Buf[op.sent:], op)
		op.sent += size
		if borrowed {
			op.streams++
		}
		return size
	default:
		if op.Verb == btl.Get {
			h.A = uint64(len(op.Buf))
		} else if op.inDoubt {
			h.Kind, h.A = wire.FetchAdd, 0
		}
		if !c.send(&h, nil) {
			return 0
		}
	}
	op.sent = len(op.Buf)
	return wire.Size
}

// giveToAdapter drops the key if the link refuses it. The link is then ending, or has another epoch.
func (op *op) giveToAdapter() {
	p := op.attachment
	op.Key = p.key
	if !p.channel.accessor.Transfer(op.Transfer, op) {
		p.key = nil
		return
	}
	op.withAdapter, op.left, op.sent = true, true, len(op.Buf)
	op.streams++
	p.transferStarted(op.Verb)
}

// takeBack queues an op again whose adapter has failed it. If the link is mended it goes on, and else it fails with the link. An
// atomic that may have been done is never done again. It only waits for an answer, which shows that it can no longer take effect.
func (op *op) takeBack(err error) {
	op.withAdapter, op.sent, op.inDoubt = false, 0, errors.Is(err, btl.ErrInDoubt)
	op.streams--
	op.attachment.review()
	op.attachment.channel.enqueue(op)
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
	case op.inDoubt && asked:
		clear(op.Buf)
		op.settled, op.refusal = len(op.Buf), core.ErrInDoubt
	case h.Kind == wire.Stored && op.Verb == btl.Put:
		op.settled += int(h.A)
	case refusal != nil && (op.Verb == btl.Put || h.A == uint64(len(op.Buf))):
		op.settled, op.refusal = op.settled+int(h.A), refusal
	case h.Kind == wire.Fetched && asked:
		binary.NativeEndian.PutUint64(op.Buf, h.A)
		op.settled = len(op.Buf)
	case h.Kind == wire.Leased && asked && c.accessor != nil:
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
