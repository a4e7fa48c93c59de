package service

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

// A conn is what the two ends of a session have in common.
type conn struct {
	end    *end
	link   *bml.Conn
	ctx    context.Context // ends with the session
	cancel context.CancelFunc

	peer      string // its address
	peerLimit int    // the longest message that the peer takes
	oneClock  bool   // deadlines are Unix time
	epoch     uint32 // of the latest link

	outbox     core.Queue[sender]
	sent       uint64                                // frames
	header     [wire.RequestSize + wire.MaxName]byte // scratch, so that it does not escape to the heap
	streams    map[uint16]*stream                    // until both ends have closed them
	nextStream uint16                                // where a server starts to look for a free ID

	unreserved int // bytes that readers of a server's streams may still Reserve
	released   signal
}

// A sender has frames for a conn.
type sender interface {
	// sendNext sends at most one, and returns false if it has none or there is no room for it.
	sendNext() bool
	// hasFrames reports whether it has any that only wait for room.
	hasFrames() bool
	// listed is set while it is in the outbox.
	listed() *bool
}

// inOutbox completes a sender.
type inOutbox struct{ queued bool }

func (o *inOutbox) listed() *bool { return &o.queued }

func (c *conn) open(e *end, first bml.Carrier, protocol bml.Protocol, theirs wire.Terms, agreed wire.Agreement, peer string) (sink btl.Sink) {
	c.end, c.peer, c.peerLimit, c.oneClock = e, peer, int(min(theirs.MaxMessage, wire.MaxMessage)), agreed.OneClock
	c.link, sink = e.links.NewConn(first, protocol)
	return sink
}

// resume refuses a link that has been overtaken, so that both ends take theirs in the same order.
func (c *conn) resume(successor bml.Carrier, epoch uint32) (btl.Sink, error) {
	if epoch <= c.epoch {
		return nil, errors.New("a later connection has taken its place")
	}
	sink, err := c.link.Resume(successor)
	if err == nil {
		c.epoch = epoch
	}
	return sink, err
}

// queue has a poll send what s has. It may be called from a sink.
func (c *conn) queue(s sender) {
	if listed := s.listed(); !*listed && s.hasFrames() {
		*listed = true
		c.outbox.Push(s)
		c.link.Schedule()
	}
}

// send starts at once, unless others are ahead of s. It reports whether anything is left for a poll.
func (c *conn) send(s sender) (left bool) {
	if c.outbox.Len() == 0 {
		s.sendNext()
	}
	c.queue(s)
	return c.outbox.Len() > 0
}

// sendAndLeave is send for a caller that is not about to poll.
func (c *conn) sendAndLeave(s sender) {
	if c.send(s) {
		c.link.Flush()
	}
	if c.outbox.Len() > 0 {
		c.end.engine.Expedite()
	}
}

const (
	// turnFrames is how many frames a sender may send before the next has its turn, and advanceFrames how many all may in one poll.
	turnFrames, advanceFrames = 4, 64
	// longestPiece lets the peer copy a long message out while the rest is copied in.
	longestPiece = 32 << 10
)

// Advance implements bml.Protocol. Senders take turns, so that a short message does not wait for all of a long one.
func (c *conn) Advance() (frames int, more bool) {
	for c.outbox.Len() > 0 && frames < advanceFrames {
		s, turn := *c.outbox.At(0), 0
		for turn < turnFrames && s.sendNext() {
			turn++
		}
		frames += turn
		if turn == 0 && s.hasFrames() {
			break
		}
		c.outbox.Pop()
		*s.listed() = false
		c.queue(s)
	}
	return frames, c.outbox.Len() > 0
}

// sendFrame sends a header, and as many of the bytes as fit with it. It returns the rest.
func (c *conn) sendFrame(header, bytes []byte) (rest []byte, sent bool) {
	n := min(len(bytes), longestPiece, c.link.MaxFrame-len(header))
	if !c.link.Send(header, bytes[:n]) {
		return bytes, false
	}
	c.sent++
	return bytes[n:], true
}

func (c *conn) encode(h wire.Header) []byte { return h.Append(c.header[:0]) }

func (c *conn) encodeMarked(h wire.Header, mark topiclog.Mark) []byte {
	return wire.AppendMark(c.encode(h), mark)
}

// freeID needs there to be one below the limit. It starts to look at next.
func freeID[T any](used map[uint16]*T, next *uint16, limit uint16) uint16 {
	for used[*next] != nil {
		*next = (*next + 1) % limit
	}
	return *next
}

// say sends a frame that has no bytes.
func (c *conn) say(h wire.Header) bool {
	_, sent := c.sendFrame(c.encode(h), nil)
	return sent
}

func (c *conn) stats(calls, subscriptions int) core.ConnStats {
	return core.ConnStats{Address: c.peer, Transport: c.link.Transport(), Calls: calls, Streams: len(c.streams), Subscriptions: subscriptions}
}

// interrupted is the error for what was using a session that ended with err.
func interrupted(err error) error {
	if err == nil {
		return fmt.Errorf("%w: the other end has closed", ErrInterrupted)
	}
	return fmt.Errorf("%w: %v", ErrInterrupted, err) //nolint:errorlint // a transport's errors are no part of the API
}

// A signal lets goroutines poll until something has changed.
type signal struct{ waiters []*progress.Waiter }

// wait releases the lock meanwhile. It may return early, so the caller looks at its condition again.
func (s *signal) wait(ctx context.Context, e *progress.Engine) {
	w := e.NewWaiter()
	w.Expect()
	s.waiters = append(s.waiters, w)
	e.Wait(ctx, w)
	if i := slices.Index(s.waiters, w); i >= 0 {
		s.waiters = slices.Delete(s.waiters, i, i+1)
	}
}

func (s *signal) broadcast(e *progress.Engine) {
	for _, w := range s.waiters {
		e.Interrupt(w)
	}
	s.waiters = s.waiters[:0]
}
