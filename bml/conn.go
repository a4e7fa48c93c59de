package bml

import (
	"context"
	"errors"
	"time"

	"github.com/volley/volley/bml/internal/mend"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys/race"
)

// A Conn is a link to a foreign process. It carries the frames of one protocol, and so needs no marks.
type Conn struct {
	// MaxFrame never changes.
	MaxFrame int

	bml       *BML
	protocol  Protocol
	link      btl.Link
	batcher   btl.Batcher // link, if it is one
	mender    *mender     // nil unless it can be resumed
	transport string
	longest   int // frame of its first link

	scheduled  bool
	busy, full bool // it is in those lists
	misses     int  // calls of Advance in a row that sent nothing

	shut, ended bool
	giveUp      *time.Timer // set by Close
	giveUpAt    time.Time
}

// A Protocol is what a [Service] holds for one Conn. As with a [Session], only Advance may use the link.
type Protocol interface {
	// Deliver is as in btl.Sink. The peer may change the frame meanwhile.
	Deliver(frame []byte) error
	// Advance follows [Conn.Schedule]. It sends some of what there is room for, and is called again while it has more.
	Advance() (work int, more bool)
	// Ended is the last call. err is nil after a Close at either end.
	Ended(err error)
}

// A Carrier is a link from an oob.Joiner.
type Carrier struct {
	Link      btl.Link
	Transport string
	// Redial is nil if the Conn ends with its link. Otherwise it is as in btl.Resumable, and calls Resume.
	Redial func(ctx context.Context) error
	// Grace is added to the timeout of an outage.
	Grace time.Duration
}

// NewConn takes over a link, and returns the sink for that. It is for a Service that has not been stopped.
func (b *BML) NewConn(first Carrier, protocol Protocol) (*Conn, btl.Sink) {
	c := &Conn{bml: b, protocol: protocol, link: first.Link, transport: first.Transport, longest: first.Link.Limits().MaxFrame}
	var sink btl.Sink = connSink{conn: c}
	if first.Redial != nil {
		c.mender, sink = b.newMender(first.Link, &foreignRedialer{c, first.Redial})
		c.link, c.mender.FramesOnly = c.mender.Link, true
		c.mender.attempts.grace = first.Grace
		c.mender.SetSink(connSink{conn: c})
	}
	c.MaxFrame = c.link.Limits().MaxFrame
	c.batcher, _ = c.link.(btl.Batcher)
	b.services.conns[c] = struct{}{}
	b.links++
	b.pollAlways(b.transport(first.Transport))
	b.Engine.Connected()
	return c, sink
}

var errNotResumable = errors.New("the link cannot be resumed")

// Resume moves the Conn to a successor, whose frames are no shorter than the first link's. It returns the sink for that.
func (c *Conn) Resume(successor Carrier) (btl.Sink, error) {
	if c.mender == nil || c.bml.stopped != nil || successor.Link.Limits().MaxFrame < c.longest {
		return nil, errNotResumable
	}
	sink := c.mender.Resume(successor.Link)
	if sink == nil {
		return nil, errNotResumable
	}
	c.mender.latest, c.transport = &foreignRedialer{c, successor.Redial}, successor.Transport
	c.bml.pollAlways(c.bml.transport(successor.Transport))
	return sink, nil
}

type foreignRedialer struct {
	conn   *Conn
	redial func(ctx context.Context) error
}

// Redial takes no refusal for the peer's death while the old connection may yet recover. A server that drains refuses too.
func (r *foreignRedialer) Redial(ctx context.Context) error {
	err := r.redial(ctx)
	r.conn.bml.Engine.Do(func() {
		if outage, _ := r.conn.mender.Outage(); err != nil && errors.Is(outage.Cause, mend.ErrStalled) {
			err = oob.Mark(err, btl.ErrPassing)
		}
	})
	return err
}

// Transport names the one in use. It is empty during an outage.
func (c *Conn) Transport() string {
	if c.interrupted() {
		return ""
	}
	return c.transport
}

// Stalled reports whether the link is waiting for the network, or for a successor.
func (c *Conn) Stalled() bool { return c.mender != nil && (c.interrupted() || c.mender.Stalled()) }

func (c *Conn) interrupted() bool {
	if c.mender == nil {
		return false
	}
	_, needed := c.mender.Outage()
	return needed
}

// Ended reports whether the Protocol has been told so.
func (c *Conn) Ended() bool { return c.ended }

// Acknowledged reports whether the peer is known to have had all that was sent.
func (c *Conn) Acknowledged() bool { return c.mender != nil && !c.mender.Outstanding() }

// Batches reports whether frames cost less if Advance sends several together.
func (c *Conn) Batches() bool { return c.batcher != nil }

// Send is that of btl.Link. It takes nothing during an outage, so that the frame can still go to another process.
func (c *Conn) Send(header, payload []byte) bool {
	race.Send(core.Name{})
	return !c.interrupted() && c.link.Send(header, payload)
}

// Delivered is as in oob.Counter.
func (c *Conn) Delivered() (frames uint64, known bool) {
	if counter, ok := c.link.(oob.Counter); ok {
		return counter.Delivered()
	}
	return 0, false
}

// Passer returns nil unless the link can pass files.
func (c *Conn) Passer() oob.Passer {
	passer, _ := c.link.(oob.Passer)
	return passer
}

// Schedule sees that the next poll calls Advance.
func (c *Conn) Schedule() {
	c.scheduled = true
	if s := &c.bml.services; !c.busy {
		c.busy, s.busy = true, append(s.busy, c)
	}
	c.bml.Engine.Rouse()
}

// Flush calls Advance now, if that is due. It is for callers outside a poll.
func (c *Conn) Flush() { c.advance() }

func (c *Conn) advance() (work int) {
	if !c.scheduled {
		return 0
	}
	c.scheduled = false
	if c.shut {
		return 0
	}
	if c.batcher != nil {
		c.batcher.Hold()
	}
	work, more := c.protocol.Advance()
	if c.batcher != nil {
		c.batcher.Flush()
	}
	c.scheduled, c.misses = more, c.misses+1
	if c.giveUp != nil && !more {
		c.shut = true
		c.link.Shutdown()
		work++
	}
	if work > 0 {
		c.misses = 0
	}
	return work
}

// Close ends the Conn in order once Advance has no more to send, or else aborts it after grace. A later call can shorten that.
// It may be called from a sink.
func (c *Conn) Close(grace time.Duration) {
	at := time.Now().Add(grace)
	switch {
	case c.ended:
		return
	case c.giveUp == nil:
		c.giveUp, c.giveUpAt = time.AfterFunc(grace, func() { c.bml.Engine.Do(c.Abort) }), at
	case at.Before(c.giveUpAt):
		c.giveUpAt = at
		c.giveUp.Reset(grace)
	}
	c.Schedule()
}

// Abort breaks the Conn.
func (c *Conn) Abort() {
	if !c.ended {
		c.shut = true
		c.link.Abort()
	}
}

type connSink struct {
	FramesOnly
	conn *Conn
}

func (s connSink) Deliver(frame []byte) error {
	race.Receive(core.Name{})
	return s.conn.protocol.Deliver(frame)
}

func (s connSink) Ended(err error) {
	c, b := s.conn, s.conn.bml
	c.shut, c.ended = true, true
	if c.giveUp != nil {
		c.giveUp.Stop()
	}
	delete(b.menders.live, c.mender)
	delete(b.services.conns, c)
	b.links--
	c.protocol.Ended(err)
	if b.links == 0 {
		b.InterruptAwait()
	}
}
