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
	catchAll      *operation // nil while it is not posted
	untilOverflow int        // polls until it is
	matching      []*Comm    // those that may have receives or probes which are matched here
	transfers     int        // sends and messages that need a word from their peer
	overtaken     bool       // a message may have been seen before others that were sent earlier
}

const (
	overflowDelay = 64
	sweepBatch    = 32
	drainBatch    = 1 << 12 // more than a transport keeps, unless peers flood it
)

// Poll implements progress.Source.
func (l *Layer) Poll(sweep bool) (work int) {
	l.armed = false
	work = l.BML.Poll(sweep)
	switch {
	case l.transport == nil:
		return work
	case l.stale:
		l.review()
		work++
	}
	switch {
	case sweep:
		work += l.collectBulk((*bulk).mayBuffer) + l.pump(sweepBatch)
	case l.untilOverflow > 0 && !l.needsOverflow():
		l.untilOverflow--
		work += l.collect()
	case l.catchAll != nil: // pump(1), inlined by hand because this is the path of most messages
		l.untilOverflow = 0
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

func (l *Layer) needsOverflow() bool {
	for len(l.matching) > 0 {
		if c := l.matching[len(l.matching)-1]; !c.Posted.Empty() || !c.Probes.Empty() {
			return true
		}
		pop(&l.matching).listed = false
	}
	return l.transfers+len(l.busy) > 0
}

// pump keeps the overflow posted, and collects for as long as there is something.
func (l *Layer) pump(rounds int) (work int) {
	l.untilOverflow = 0
	for ; rounds > 0 && l.openOverflow(); rounds-- {
		done := l.collect()
		work += done
		if done == 0 {
			l.overtaken = false
			break
		}
	}
	return work
}

// drain brings here all that has arrived. It is for callers outside a poll.
func (l *Layer) drain() {
	l.pump(drainBatch)
	l.disarm()
}

// openOverflow reports whether the transport is still there.
func (l *Layer) openOverflow() bool {
	if l.catchAll != nil || l.transport == nil {
		return l.transport != nil
	}
	n := l.acquire(overflowing, nil)
	taken, err := l.transport.Recv(n.id, 0, l.layout.Piece-1, l.room(n))
	if taken {
		l.catchAll = n
		return true
	}
	l.retire(n)
	if err != nil && l.Closed == nil {
		err = fmt.Errorf("%w: %s takes no receive: %w", core.ErrProcFailed, l.name, err)
		l.Stop(err)
		go l.Fail(l.Directory.Self(), err)
	}
	return true
}

func (l *Layer) room(n *operation) []byte { return n.slot[:min(slotSize, l.limits.Message)] }

// closeOverflow returns false if it has a message, which has to be seen first.
func (l *Layer) closeOverflow() bool {
	if l.catchAll != nil && l.recall(l.catchAll) {
		l.catchAll = nil
	}
	return l.catchAll == nil
}

// collect acts on one poll of the transport, and then does the work that was queued.
func (l *Layer) collect() (work int) {
	for work = l.completeAll(l.transport.Poll()); l.looped.Len() > 0; work++ {
		m := l.looped.Pop()
		l.arrive(m.bits, m.copy.Data, nil)
		l.Recycle(m.copy)
	}
	if len(l.bulks) > 0 {
		work += l.collectBulk((*bulk).isActive)
	}
	if len(l.busy) > 0 {
		work += l.workAll()
	}
	return work
}

func (l *Layer) completeAll(completions []mtl.Completion) (work int) {
	for i := range completions {
		l.complete(&completions[i])
	}
	return len(completions)
}

func (l *Layer) complete(c *mtl.Completion) {
	race.Receive(l.Directory.Self())
	n := l.table[c.Op]
	p, send, m := n.peer, n.send, n.message
	switch n.purpose {
	case overflowing:
		l.catchAll = nil
		if c.Err == nil {
			l.arrive(c.Bits, n.slot[:c.Len], nil)
		} else if !errors.Is(c.Err, core.ErrCanceled) { // its sender's connection has broken, as the sender will find
			l.Logger.Debug("volley: a message was cut short", "mtl", l.name, "reason", c.Err)
		}
	case posting:
		n.matched(c)
	case sendingShort:
		p.slots--
		if c.Err != nil {
			p.suspect(c.Err)
		}
		p.flushIfDue()
	case abandoned:
		if n.slot != nil && c.Err == nil { // its receive has gone, but its sender may wait for an answer
			l.arrive(c.Bits, n.slot[:c.Len], nil)
		}
	}
	l.retire(n)
	if send != nil {
		send.pieceLeft(c.Err)
	} else if m != nil {
		m.pieceArrived(c)
	}
}

// SendAllQueued implements base.Protocol.
func (l *Layer) SendAllQueued() { l.workAll() }

func (l *Layer) workAll() (work int) {
	core.WorkThrough(&l.busy, func(p *peer) bool {
		work += p.work()
		p.listed = p.hasWork()
		return p.listed
	})
	return work
}
