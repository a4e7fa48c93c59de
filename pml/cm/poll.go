package cm

import (
	"errors"
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/mtl"
)

// The overflow receive must be the last that the transport holds, so it is withdrawn before another is
// posted, and comes back when that has waited a little. There is only one, so that it completes in order.
type overflow struct {
	catchAll  *loan // nil while it is not posted
	respite   int   // polls until it is
	unposted  int   // receives and probes that are matched here
	transfers int   // sends and messages that need a word from their peer
	overtaken bool  // a message may have been seen before others that were sent earlier
}

const (
	respitePolls = 64
	sweepBatch   = 32
	drainBatch   = 1 << 12 // more than a transport keeps, unless peers flood it
)

// events is the Layer as the engine and the host see it. They hold the lock.
type events Layer

func (e *events) Poll(sweep bool) (work int) {
	l := (*Layer)(e)
	l.armed = false
	work = l.host.Poll(sweep)
	switch {
	case l.transport == nil:
		return work
	case l.stale:
		l.review()
		work++
	}
	switch {
	case sweep:
		work += l.pump(sweepBatch)
	case l.respite > 0 && !l.needsOverflow():
		l.respite--
		work += l.collect()
	case l.catchAll != nil: // as pump(1), since each call that a message returns through adds to its latency
		l.respite = 0
		done := l.collect()
		work += done
		l.overtaken = l.overtaken && done > 0
	default:
		work += l.pump(1)
	}
	if work > 0 {
		l.nap = 0
	}
	return work
}

func (l *Layer) needsOverflow() bool { return l.unposted+l.transfers+len(l.busy) > 0 }

// pump keeps the overflow posted, and collects for as long as there is something.
func (l *Layer) pump(rounds int) (work int) {
	l.respite = 0
	for ; rounds > 0 && l.openOverflow(); rounds-- {
		done := l.collect()
		if work += done; done == 0 {
			l.overtaken = false
			break
		}
	}
	return work
}

// drain brings here all that has arrived. It is for callers outside a poll.
func (l *Layer) drain() {
	l.pump(drainBatch)
	l.disturb()
}

// openOverflow reports whether the transport is still there.
func (l *Layer) openOverflow() bool {
	if l.catchAll != nil || l.transport == nil {
		return l.transport != nil
	}
	n := l.lend(overflowing, nil)
	taken, err := l.transport.Recv(n.id, 0, l.layout.Piece-1, l.room(n))
	if taken {
		l.catchAll = n
		return true
	}
	l.takeBack(n)
	if err != nil && l.closed == nil {
		err = fmt.Errorf("%w: %s takes no receive: %w", core.ErrProcFailed, l.name, err)
		l.failPending(err)
		go l.Fail(l.directory.Self(), err)
	}
	return true
}

func (l *Layer) room(n *loan) []byte { return n.slot[:min(slotSize, l.limits.Message)] }

// closeOverflow returns false if it has a message, which has to be seen first.
func (l *Layer) closeOverflow() bool {
	if l.catchAll != nil && l.recall(l.catchAll) {
		l.catchAll = nil
	}
	return l.catchAll == nil
}

// collect acts on one poll of the transport, and then does the work that was queued.
func (l *Layer) collect() (work int) {
	completions := l.transport.Poll()
	for i := range completions {
		l.complete(&completions[i])
	}
	for work = len(completions); l.looped.Len() > 0; work++ {
		m := l.looped.Pop()
		l.arrive(m.bits, m.data, nil)
		l.recycle(m.data)
	}
	if len(l.busy) > 0 {
		work += l.advanceAll()
	}
	return work
}

func (l *Layer) complete(c *mtl.Completion) {
	race.Receive(l.directory.Self())
	n := l.table[c.Op]
	p, send, m := n.peer, n.send, n.message
	switch n.purpose {
	case overflowing:
		if l.catchAll = nil; c.Err == nil {
			l.arrive(c.Bits, n.slot[:c.Len], nil)
		} else if !errors.Is(c.Err, core.ErrCanceled) { // its sender's connection has broken, as the sender will find
			l.logger.Debug("volley: a message was cut short", "mtl", l.name, "reason", c.Err)
		}
	case posting:
		n.receive.completed(c, n.slot)
	case sendingShort:
		if p.slots--; c.Err != nil {
			p.suspect(c.Err)
		}
		p.flushIfDue()
	case writtenOff:
		if n.slot != nil && c.Err == nil { // its receive has gone, but its sender may wait for an answer
			l.arrive(c.Bits, n.slot[:c.Len], nil)
		}
	}
	l.takeBack(n)
	if send != nil {
		send.pieceLeft(c.Err)
	} else if m != nil {
		m.pieceArrived(c)
	}
}

func (l *Layer) advanceAll() (work int) {
	kept := 0
	for i := 0; i < len(l.busy); i++ { // the list may grow
		p := l.busy[i]
		work += p.advance()
		if p.listed = p.hasWork(); p.listed {
			l.busy[kept] = p
			kept++
		}
	}
	clear(l.busy[kept:])
	l.busy = l.busy[:kept]
	return work
}
