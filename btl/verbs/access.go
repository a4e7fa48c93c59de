//go:build verbs && linux && cgo

package verbs

import (
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
)

// accesses are a link's transfers to and from the peer's memory. They start and complete in order.
//
// An adapter acknowledges a write before the data is in memory, but answers a read only after. So a
// run of writes ends with a read, and completes with it.
type accesses struct {
	transfers core.Queue[transfer]
	started   int // how many transfers, from the front, have made all their requests
	fenced    int // how many of those have a request whose completion ends them
	written   wire.Key
	paused    bool // atomics wait, since the link may be about to be replaced

	bouncedReads core.Queue[bouncedRead]
	holds        core.Queue[hold]
	next         registration
}

type transfer struct {
	btl.Transfer
	key       wire.Key
	done      btl.Completion
	requested int     // bytes
	decided   int     // bytes for which it is known whether they are copied
	region    *region // of those that have yet to be requested; nil if they are copied
	end       uint64  // it is complete once the requests before this are
}

// A bouncedRead is a read into a send buffer, whose data is copied to dst on completion.
type bouncedRead struct {
	request uint64
	dst     []byte
}

// A hold is a region that is in use until a request completes.
type hold struct {
	request uint64
	region  *region
}

func (l *link) queueTransfer(t btl.Transfer, key wire.Key, done btl.Completion) {
	l.access.transfers.Push(transfer{Transfer: t, key: key, done: done})
}

// finishRead takes what the read that is being retired has left in a send buffer, if anything.
func (l *link) finishRead(buffer int32) {
	if q := &l.access.bouncedReads; q.Len() > 0 && q.At(0).request == l.retired {
		l.device.copied += copy(q.Pop().dst, l.device.buffers[buffer].bytes)
	}
}

func (l *link) finishTransfers() {
	a := &l.access
	for a.holds.Len() > 0 && a.holds.At(0).request < l.retired {
		a.holds.Pop().region.Release()
	}
	for a.fenced > 0 && a.transfers.At(0).end <= l.retired {
		a.started, a.fenced = a.started-1, a.fenced-1
		a.transfers.Pop().done.Complete(nil)
	}
}

// startTransfers reports whether there are none left.
func (l *link) startTransfers() bool {
	a := &l.access
	for l.state <= leaving && a.started < a.transfers.Len() {
		t := a.transfers.At(a.started)
		if !l.decide(t) || !l.postNext(t) {
			break
		}
		if t.requested < len(t.Buf) {
			continue
		}
		a.started++
		if t.Verb != btl.Put {
			l.fence()
		}
	}
	if a.fenced < a.started && l.state <= leaving && l.canRead(true) {
		w := l.stage(ibverbs.Read, 1)
		l.borrow(w)
		w.Remote, w.RemoteKey = a.written.Address, a.written.RemoteKey
		l.fence()
	}
	return a.transfers.Len() == 0
}

// canRead keeps to the number of reads that the devices have agreed on. One more would hold up the messages behind it.
func (l *link) canRead(buffered bool) bool { return l.reads < l.mostReads && l.hasRoom(buffered) }

// fence has the transfers that have started complete with the request just staged.
func (l *link) fence() {
	for a := &l.access; a.fenced < a.started; a.fenced++ {
		a.transfers.At(a.fenced).end = l.posted
	}
}

// decide settles how t's next bytes travel, or returns false if that has to wait. A buffer that is not registered as a whole goes
// in parts, so that one can be registered while the one before it travels.
func (l *link) decide(t *transfer) (ready bool) {
	job, rest := &l.access.next, t.Buf[t.requested:]
	switch {
	case t.requested < t.decided:
		return true
	case t.Verb.Atomic() || t.Verb == btl.Put && len(rest) <= l.qp.Inline:
		t.decided = len(t.Buf)
		return true
	case len(rest) > btl.MaxStream && job.link == nil:
		if r, _ := l.device.find(rest, false); r != nil {
			t.region, t.decided = r.hold(), len(t.Buf)
			return true
		}
	}
	part := rest[:min(len(rest), btl.MaxStream)]
	t.region, ready = l.acquire(job, part, false)
	if ready {
		t.decided += len(part)
	}
	return ready
}

var opcodes = [...]ibverbs.Opcode{
	btl.Put: ibverbs.Write, btl.Get: ibverbs.Read, btl.FetchAdd: ibverbs.FetchAdd, btl.CompareSwap: ibverbs.CompareSwap,
}

// postNext makes t's next request, or returns false if it has to wait.
func (l *link) postNext(t *transfer) bool {
	d, a, rest := l.device, &l.access, t.Buf[t.requested:t.decided]
	rest = rest[:min(len(rest), l.port.maxMessage, longestRequest)]
	if t.region == nil {
		rest = rest[:min(len(rest), plan.Eager)]
	}
	if t.Verb == btl.Put && !l.hasRoom(t.region == nil && len(rest) > l.qp.Inline) ||
		t.Verb != btl.Put && !l.canRead(t.region == nil) || t.Verb.Atomic() && a.paused {
		return false
	}

	w := l.stage(opcodes[t.Verb], len(rest))
	w.Remote, w.RemoteKey, w.Operand, w.Value = t.key.Address+uint64(t.requested), t.key.RemoteKey, t.Operand, t.Value
	switch {
	case t.region != nil:
		w.Local, w.LocalKey = uint64(sys.Address(rest)), t.region.LocalKey
	case t.Verb == btl.Put:
		d.copied += copy(l.room(w), rest)
	default:
		l.borrow(w)
		a.bouncedReads.Push(bouncedRead{w.ID, rest})
	}
	if t.Verb == btl.Put {
		a.written = wire.Key{Address: w.Remote, RemoteKey: w.RemoteKey}
	}
	t.requested += len(rest)
	if t.region != nil && t.requested == t.decided {
		a.holds.Push(hold{w.ID, t.region})
		t.region = nil
	}
	d.urgent = true
	return true
}

// longestRequest bounds how long one holds up the messages behind it.
const longestRequest = btl.MaxStream

// hasAtomicOut reports whether the adapter has an atomic whose result is not known.
func (l *link) hasAtomicOut() bool {
	for i := range l.access.started {
		if t := l.access.transfers.At(i); t.Verb.Atomic() && t.end > l.retired {
			return true
		}
	}
	return false
}

// failTransfers needs the queue pair to have stopped.
func (l *link) failTransfers(err error) {
	l.access.next.discard()
	a := l.access
	l.access = accesses{}
	for a.holds.Len() > 0 {
		a.holds.Pop().region.Release()
	}
	for a.transfers.Len() > 0 {
		t := a.transfers.Pop()
		if t.region != nil {
			t.region.Release()
		}
		if t.Verb.Atomic() && t.requested > 0 {
			t.done.Complete(oob.Mark(err, btl.ErrInDoubt))
		} else {
			t.done.Complete(err)
		}
	}
}
