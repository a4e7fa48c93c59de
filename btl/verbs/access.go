//go:build verbs && linux && cgo

package verbs

import (
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// maxPinned is how many temporary registrations a link holds for transfers to and from windows.
const maxPinned = 2

// accesses are a link's transfers to and from the peer's windows. They start and complete in order.
//
// An adapter acknowledges a write before the data is in memory, but answers a read only after. So a
// run of writes ends with a read, and completes with it.
type accesses struct {
	transfers core.Queue[transfer]
	started   int // how many transfers, from the front, have made all their requests
	fenced    int // how many of those have a request whose completion ends them
	written   wire.WindowKey

	bouncedReads core.Queue[bouncedRead]
	pins         core.Queue[pin]
	next         registration
}

type transfer struct {
	btl.Transfer
	key       wire.WindowKey
	done      btl.Completion
	requested int    // bytes
	copyUntil int    // bytes before this are not worth trying to register
	end       uint64 // it is complete once the requests before this are
}

// A bouncedRead is a read into a send buffer, whose data is copied to dst on completion.
type bouncedRead struct {
	request uint64
	dst     []byte
}

// A pin is memory that is registered for one request.
type pin struct {
	request uint64
	region  *region
}

// Grant implements btl.Granter.
func (l *link) Grant(f *btl.File) []byte {
	r, _, found := l.device.persistent[btl.ForWindow].Find(f.Bytes[:1])
	if !found {
		return nil
	}
	return wire.WindowKey{Address: uint64(sys.Address(r.persistent)), Key: r.RemoteKey}.Encode()
}

// Adapter implements btl.Accessor.
func (l *link) Adapter() string {
	if !l.device.attr.Atomics {
		return ""
	}
	return l.device.name
}

// Transfer implements btl.Accessor.
func (l *link) Transfer(t btl.Transfer, done btl.Completion) bool {
	key, err := wire.ParseWindowKey(t.Key)
	if err != nil {
		l.abort(err)
	}
	if l.state != open {
		return false
	}
	key.Address += uint64(t.Offset)
	next := transfer{Transfer: t, key: key, done: done}
	if size := len(t.Buf); size <= l.device.inline || t.Verb.Atomic() ||
		size < l.device.transport.config.zeroCopyFrom && l.device.persistentRegion(t.Buf, 0) == nil {
		next.copyUntil = size
	}
	l.access.transfers.Push(next)
	l.poller.schedule(l)
	return true
}

// advanceAccesses reports whether there are none left.
func (l *link) advanceAccesses() bool {
	a := &l.access
	for a.pins.Len() > 0 && a.pins.At(0).request < l.retired {
		l.device.release(a.pins.Pop().region)
	}
	for a.fenced > 0 && a.transfers.At(0).end <= l.retired {
		a.started, a.fenced = a.started-1, a.fenced-1
		a.transfers.Pop().done.Complete(nil)
	}
	for l.state == open && a.started < a.transfers.Len() {
		t := a.transfers.At(a.started)
		if !l.postNext(t) {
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
	if a.fenced < a.started && l.state == open && l.hasRoom(true) {
		w := l.stage(ibverbs.Read)
		l.borrow(w)
		w.Length, w.Remote, w.RemoteKey = 1, a.written.Address, a.written.Key
		l.fence()
	}
	return a.transfers.Len() == 0 || l.state != open
}

// fence has the transfers that have started complete with the request just staged.
func (l *link) fence() {
	for a := &l.access; a.fenced < a.started; a.fenced++ {
		a.transfers.At(a.fenced).end = l.posted
	}
}

var opcodes = [...]ibverbs.Opcode{
	btl.Put: ibverbs.Write, btl.Get: ibverbs.Read, btl.FetchAdd: ibverbs.FetchAdd, btl.CompareSwap: ibverbs.CompareSwap,
}

// postNext makes t's next request, or returns false if it has to wait.
func (l *link) postNext(t *transfer) bool {
	d, a, rest := l.device, &l.access, t.Buf[t.requested:]
	copying := t.requested < t.copyUntil
	inline := copying && t.Verb == btl.Put && len(rest) <= d.inline
	if !l.hasRoom(copying && !inline) || !copying && a.pins.Len() == maxPinned {
		return false
	}
	var r *region
	size := min(t.copyUntil-t.requested, plan.BufferSize)
	if !copying {
		access := ibverbs.LocalWrite
		if t.Verb == btl.Put {
			access = 0
		}
		var ready bool
		r, size, ready = l.registerPiece(&a.next, rest, access)
		if !ready {
			return false
		}
		if r == nil {
			t.copyUntil = t.requested + size
			return true
		}
	}

	w := l.stage(opcodes[t.Verb])
	w.Length, w.Remote, w.RemoteKey, w.Operand, w.Value = uint32(size), t.key.Address+uint64(t.requested), t.key.Key, t.Operand, t.Value
	switch {
	case !copying:
		w.Local, w.LocalKey = uint64(sys.Address(rest)), r.LocalKey
		if r.persistent == nil {
			a.pins.Push(pin{w.ID, r})
		}
	case inline:
		room := d.inlineRoom(d.staged - 1)
		w.Local, w.Flags = uint64(sys.Address(room)), ibverbs.Inline
		copy(room, rest[:size])
	case t.Verb == btl.Put:
		d.copied += copy(l.borrow(w), rest[:size])
	default:
		l.borrow(w)
		a.bouncedReads.Push(bouncedRead{w.ID, rest[:size]})
	}
	if t.Verb == btl.Put {
		a.written = wire.WindowKey{Address: w.Remote, Key: w.RemoteKey}
	}
	t.requested += size
	d.urgent = true
	return true
}

// failAccesses needs the queue pair to have stopped. It first completes those that had finished.
func (l *link) failAccesses(err error) {
	l.advanceAccesses()
	l.access.next.discard()
	a := l.access
	l.access = accesses{}
	for a.pins.Len() > 0 {
		l.device.release(a.pins.Pop().region)
	}
	for a.transfers.Len() > 0 {
		a.transfers.Pop().done.Complete(err)
	}
}
