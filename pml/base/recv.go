package base

import (
	"context"
	"errors"
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/internal/sys/cacheline"
	"github.com/volley/volley/pml/base/match"
)

// A Purpose says what a Recv does with its message.
type Purpose uint8

// The purposes.
const (
	Receiving  Purpose = iota
	discarding         // Receiving, with no buffer and no result
	probing            // it leaves the message where it is
	claiming           // it takes the message, to receive it later
)

// An Offload is a matching transport's hold on a receive.
type Offload interface {
	// Recall reports whether the transport has let go. If not, the layer ends the receive later: with its message,
	// or else by calling [Recv.Cancel] with err.
	Recall(err error) bool
}

// A Recv is a receive or a probe.
type Recv struct {
	request.Op
	node match.Node[*Recv]

	Comm        *Comm
	Source, Tag int // as asked for, until it matches
	Buf         []byte
	Purpose     Purpose
	Waiting     bool    // it is in one of its communicator's queues
	offload     Offload // set while it is in Comm.Offloaded

	claimed *Message
	message *Message // whose payload is on its way
}

// KeyOf turns AnySource and AnyTag, the only negative values left, into match.Any.
func KeyOf(source, tag int) match.Key {
	return match.Key{Source: int32(max(source, match.Any)), Tag: int32(max(tag, match.Any))}
}

// Irecv implements pml.Comm.
func (c *Comm) Irecv(source, tag int, buf []byte) request.Handle {
	if !c.Engine.TryLock() {
		c.Engine.Lock()
	}
	op := c.layer.receives.get()
	if op == nil {
		op = c.layer.newRecv()
	}
	op.init(c, Receiving, source, tag, buf)
	c.layer.buffers.Note(&op.Buf)
	if c.Unexpected.Empty() && c.isExpected(source) { // all that Post would do
		op.Waiting = true
		c.Posted.Add(&op.node)
	} else {
		c.Protocol.Post(op)
	}
	h := op.Handle()
	c.Engine.Unlock()
	return h
}

// Probe implements pml.Comm.
func (c *Comm) Probe(ctx context.Context, source, tag int) (core.Status, error) {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	return c.PostNew(probing, source, tag, nil).Result(ctx)
}

// Result waits for the operation, and collects it.
func (op *Recv) Result(ctx context.Context) (core.Status, error) {
	op.Block(ctx)
	return op.Collect()
}

// Iprobe implements pml.Comm.
func (c *Comm) Iprobe(source, tag int) (status core.Status, found bool, err error) {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	m, err := c.Protocol.Peek(source, tag)
	if m != nil {
		return m.Status(), true, nil
	}
	if err == nil {
		err = c.noteProbe(source)
	}
	if err != nil {
		err = c.Describe("probe", source, tag, err)
	}
	return status, false, err
}

// Mprobe implements pml.Comm.
func (c *Comm) Mprobe(ctx context.Context, source, tag int) (status core.Status, claim request.Handle, err error) {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	op := c.PostNew(claiming, source, tag, nil)
	op.Block(ctx)
	if op.Err() != nil {
		status, err = op.Collect()
		return status, claim, err
	}
	op.Reopen()
	return op.Status, op.Handle(), nil
}

// PostNew starts a receive or a probe.
func (c *Comm) PostNew(purpose Purpose, source, tag int, buf []byte) *Recv {
	op := c.layer.receives.get()
	if op == nil {
		op = c.layer.newRecv()
	}
	op.init(c, purpose, source, tag, buf)
	c.layer.buffers.Note(&op.Buf)
	c.Protocol.Post(op)
	return op
}

func (l *Layer) newRecv() *Recv {
	op := &Recv{}
	op.node.Value = op
	op.Init(l.Engine, op)
	return op
}

func (op *Recv) init(c *Comm, purpose Purpose, source, tag int, buf []byte) {
	op.Comm, op.Purpose, op.Source, op.Tag, op.Buf = c, purpose, source, tag, buf
	op.node.Key = KeyOf(source, tag)
}

// Find returns the earliest message that is kept and fits. If there is none, it returns Expect's error.
func (c *Comm) Find(source, tag int) (*Message, error) {
	if n := c.Unexpected.Find(KeyOf(source, tag)); n != nil {
		return n.Value, nil
	}
	return nil, c.Expect(source)
}

// Start gives a new operation what Find returned. If that is nothing, the operation waits.
func (op *Recv) Start(m *Message, err error) {
	switch {
	case m != nil:
		from := m.From
		if op.Purpose != probing {
			m.dequeue()
		}
		op.match(m)
		from.Protocol.SendQueued()
	case err != nil:
		op.fail(err)
	default:
		op.Waiting = true
		op.queue().Add(&op.node)
	}
}

// Offload has a new receive wait in a matching transport. If it waits there already, hold replaces the old one.
func (op *Recv) Offload(hold Offload) {
	op.offload = hold
	if !op.Waiting {
		op.Start(nil, nil)
	}
}

func (op *Recv) queue() *match.Posted[*Recv] {
	switch {
	case op.offload != nil:
		return &op.Comm.Offloaded
	case op.Purpose == probing:
		return &op.Comm.Probes
	}
	return &op.Comm.Posted
}

// Dequeue takes a waiting operation out of its queue.
func (op *Recv) Dequeue() {
	op.queue().Remove(&op.node)
	op.Waiting, op.offload = false, nil
}

// Cancel fails a waiting operation, unless a transport has just matched it.
func (op *Recv) Cancel(err error) {
	if op.offload == nil || op.offload.Recall(err) {
		op.Dequeue()
		op.fail(err)
	}
}

// match pairs op with m. Both have left their queues, unless op is a probe.
func (op *Recv) match(m *Message) {
	op.Waiting, op.Status = false, m.Status()
	switch op.Purpose {
	case probing:
		op.Finish(nil)
	case claiming:
		op.claimed = m
		op.Finish(nil)
	default:
		op.receive(m)
	}
}

// Take implements request.Claim.
func (op *Recv) Take(buf []byte, discard bool) {
	m, from := op.claimed, op.claimed.From
	op.claimed, op.Buf, op.Purpose = nil, buf, Receiving
	op.Comm.layer.buffers.Note(&op.Buf)
	if discard {
		op.Purpose = discarding
	}
	if closed := op.Comm.layer.Closed; closed != nil {
		op.fail(closed)
		return
	}
	op.receive(m)
	from.Protocol.SendQueued()
}

func (op *Recv) receive(m *Message) {
	if wanted := op.Wanted(); m.Payload == Here || m.Payload == AtSender && len(wanted) == 0 {
		cacheline.Copy(wanted, m.Data)
		m.answer(Finish)
		m.Protocol.Release(false)
		op.Filled()
		return
	}
	op.Await(m)
	m.Protocol.Fetch()
}

// Await has a receive that has left its queue wait for m's payload. The end of the receive releases m.
func (op *Recv) Await(m *Message) {
	op.Waiting, op.Status, op.message, m.Receive = false, m.Status(), m, op
	op.Source, op.Tag = m.Source, m.Tag
	op.Comm.layer.moving.Add(&op.node)
	op.Comm.moving++
	op.NoteMatch()
}

// Matched implements request.Matcher.
func (op *Recv) Matched() bool { return op.message != nil }

// Wanted is the part of the buffer that the message fills.
func (op *Recv) Wanted() []byte { return op.Buf[:min(len(op.Buf), op.Status.Len)] }

// Fill gives a whole message to a receive that is Receiving, and has left its queue.
func (op *Recv) Fill(source, tag int, payload []byte) {
	op.Status = core.Status{Source: source, Tag: tag, Len: len(payload)}
	if cacheline.Copy(op.Buf, payload) < len(payload) {
		op.Filled()
		return
	}
	op.Buf, op.Waiting = nil, false
	op.Finish(nil)
}

// Filled finishes a receive that holds all that fits.
func (op *Recv) Filled() {
	if op.Status.Len > len(op.Buf) && op.Purpose != discarding {
		op.FailMatched(fmt.Errorf("%w: %d bytes into %d", core.ErrTruncated, op.Status.Len, len(op.Buf)))
		return
	}
	op.end(nil)
}

var errClosedMidway = fmt.Errorf("%w: it closed in the middle of a message", core.ErrProcFailed)

// FailMatched fails a receive that has its message.
func (op *Recv) FailMatched(err error) {
	if op.node.Key.Source == match.Any && errors.Is(err, core.ErrPeerClosed) { // which would say that no sender is left
		err = errClosedMidway
	}
	op.Source, op.Tag = op.Status.Source, op.Status.Tag
	op.fail(err)
}

func (op *Recv) fail(err error) { op.end(op.Describe(err)) }

func (op *Recv) end(err error) {
	if m := op.message; m != nil {
		op.Comm.layer.moving.Remove(&op.node)
		op.Comm.moving--
		op.message, m.Receive = nil, nil
		m.Protocol.Release(false)
	}
	op.Buf, op.Waiting = nil, false
	op.Finish(err)
}

// Withdraw implements request.Owner. A receive that has matched runs to its end.
func (op *Recv) Withdraw() {
	if op.Waiting {
		op.Cancel(core.ErrCanceled)
	}
}

// Describe implements request.Owner.
func (op *Recv) Describe(err error) error {
	name := "recv"
	if op.Purpose >= probing {
		name = "probe"
	}
	return op.Comm.Describe(name, op.Source, op.Tag, err)
}

// Recycle implements request.Owner.
func (op *Recv) Recycle() {
	l := op.Comm.layer
	op.Comm = nil
	l.receives.put(op)
}
