//go:build verbs && linux && cgo

package verbs

import (
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/sys"
)

// A batch is the requests that one link has made, and not yet posted.
type batch struct {
	requests [ibverbs.PostBatch]ibverbs.Work
	staged   int
	owner    *link
	urgent   bool // something waits for their completion
}

const noBuffer = -1

// A sendQueue mirrors a queue pair's. Requests are numbered from 0. They complete in order, so one
// completion stands for all before it.
type sendQueue struct {
	posted, retired uint64
	signaled        uint64                // requests before this will be known to have completed
	buffers         [plan.MaxWindow]int32 // the send buffer of each, by its number
	borrowed        int                   // how many those are
	held            bool                  // between Hold and Flush

	credits, granted int    // how many more messages the peer has room for, and the most
	owed             int    // credits to return
	sent             uint64 // messages, without updates
	mustComplete     uint64 // requests before this must complete for the peer to have all of them
}

func (l *link) Send(header, payload []byte) bool {
	size := len(header) + len(payload)
	if l.state != open || !l.canSend(size) {
		return false
	}
	room := l.stageSend(wire.Frame, size)
	copy(room[copy(room, header):], payload)
	if !l.held {
		l.device.post()
	}
	return true
}

func (l *link) Hold() { l.held = true }

func (l *link) Flush() {
	l.held = false
	l.device.post()
}

func (l *link) canSend(size int) bool { return l.credits > 0 && l.hasRoom(size > l.device.inline) }

// hasRoom reports whether the link may make another request. A link leaves as many send buffers free as it holds,
// because a stopped peer keeps its share indefinitely.
func (l *link) hasRoom(buffered bool) bool {
	d := l.device
	return int(l.posted-l.retired) < d.sizes.Depth && d.outstanding < d.sizes.Outstanding &&
		(!buffered || l.borrowed < len(d.freeSends))
}

// stage adds a request to the batch. There must be room.
func (l *link) stage(opcode ibverbs.Opcode) *ibverbs.Work {
	d := l.device
	if d.owner != l || d.staged == len(d.requests) {
		d.post()
		d.owner = l
	}
	w := &d.requests[d.staged]
	*w = ibverbs.Work{ID: l.posted, Opcode: opcode}
	l.buffers[l.posted%plan.MaxWindow] = noBuffer
	l.posted++
	d.staged++
	d.outstanding++
	return w
}

// borrow gives the request just staged a send buffer, which is its own until it completes.
func (l *link) borrow(w *ibverbs.Work) []byte {
	d := l.device
	last := len(d.freeSends) - 1
	number := d.freeSends[last]
	d.freeSends, d.urgent = d.freeSends[:last], true
	l.buffers[w.ID%plan.MaxWindow] = number
	l.borrowed++
	buffer := d.buffer(number)
	w.Local, w.LocalKey = uint64(sys.Address(buffer)), d.poolRegion.LocalKey
	return buffer
}

// stageSend returns where the caller puts the message.
func (l *link) stageSend(kind wire.Kind, size int) (room []byte) {
	d, w := l.device, l.stage(ibverbs.Send)
	w.Length, w.Immediate = uint32(size), uint32(wire.NewImmediate(kind, l.owed, l.in.finished))
	if kind != wire.Update {
		l.credits--
		l.sent++
	}
	if kind != wire.Update || l.in.finished > 0 { // the peer's streams complete only when it gets this
		l.mustComplete = l.posted
	}
	l.owed, l.in.finished = 0, 0
	if size > d.inline {
		return l.borrow(w)[:size]
	}
	room = d.inlineRoom(d.staged - 1)
	w.Local, w.Flags = uint64(sys.Address(room)), ibverbs.Inline
	return room[:size]
}

// post hands the batch to the device. The last request is signaled if something waits for its completion, or if room
// may run short. Unsignaled requests keep their room until a later one completes.
func (d *device) post() {
	if d.staged == 0 {
		return
	}
	l, requests := d.owner, d.requests[:d.staged]
	if d.urgent || int(l.posted-l.signaled) >= d.sizes.Depth/2 || d.outstanding > d.sizes.Outstanding/2 {
		requests[len(requests)-1].Flags |= ibverbs.Signaled
		l.signaled = l.posted
	}
	d.staged, d.urgent = 0, false
	if err := l.qp.Post(requests); err != nil {
		l.lose(err)
	}
}

// retire frees what the requests before end have held.
func (l *link) retire(end uint64) {
	d := l.device
	for ; l.retired < end; l.retired++ {
		d.outstanding--
		if number := l.buffers[l.retired%plan.MaxWindow]; number != noBuffer {
			l.readInto(number)
			d.freeSends = append(d.freeSends, number)
			l.borrowed--
		}
	}
	if l.state == joining {
		l.reportProbe(nil)
	}
}

// owesUpdate reports whether credits or finished offers should be sent now, without waiting for a frame to carry them.
func (l *link) owesUpdate() bool { return 2*l.owed >= l.device.sizes.Window || l.in.finished > 0 }

// sendUpdate sends an update if one is due, and returns false if there is no room for it. A link that is leaving sends
// one to learn that its last requests have completed.
func (l *link) sendUpdate() bool {
	fence := l.state == leaving && l.signaled < l.mustComplete
	if !fence && !l.owesUpdate() {
		return true
	}
	if !l.hasRoom(false) {
		return false
	}
	l.stageSend(wire.Update, 0)
	l.device.urgent = l.device.urgent || l.state == leaving
	return true
}
