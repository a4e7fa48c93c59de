//go:build verbs && linux && cgo

package verbs

import (
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/sys"
)

const (
	// postAfter is how many bytes may gather in a batch, since the device could be sending them meanwhile.
	postAfter = 16 << 10
	// signalAfter is how many bytes one completion may stand for, since their buffers could be in use again meanwhile.
	signalAfter = 32 << 10
)

// A batch is the requests that one link has made, and not yet posted.
type batch struct {
	requests [ibverbs.PostBatch]ibverbs.Work
	inlined  [ibverbs.PostBatch][maxInline]byte // the data of each, until it is posted
	staged   int
	gathered int // bytes that they have copied into send buffers
	owner    *link
	urgent   bool // something waits for their completion
}

const noBuffer = -1

// A sendQueue mirrors a queue pair's. Requests are numbered from 0. They complete in order, so one
// completion stands for all before it.
type sendQueue struct {
	posted, retired uint64
	signaled        uint64 // requests before this will be known to have completed
	unsignaled      int    // the bytes of the others
	requests        [plan.MaxWindow]request
	borrowed        int  // send buffers
	reads           int  // and atomics, that have not been retired
	held            bool // between Hold and Flush
	starved         bool // it is in its device's list

	credits, granted int    // how many more messages the peer has room for, and the most
	owed             int    // credits to return
	sent             uint64 // messages, without updates
	mustComplete     uint64 // requests before this must complete for the peer to have all of them
}

// A request is what is kept of one until it is retired.
type request struct {
	buffer int32 // or noBuffer
	reads  bool
}

func (l *link) Send(header, payload []byte) bool {
	size := len(header) + len(payload)
	if l.state != open || !l.canSend(size) {
		return false
	}
	room := l.stageSend(wire.Frame, size)
	copy(room[copy(room, header):], payload)
	if d := l.device; !l.held || d.gathered >= postAfter {
		d.post()
	}
	return true
}

func (l *link) Hold() { l.held = true }

func (l *link) Flush() {
	l.held = false
	l.device.post()
}

func (l *link) canSend(size int) bool { return l.credits > 0 && l.hasRoom(size > l.qp.Inline) }

// hasRoom reports whether the link may make another request. A silent peer keeps what its link holds. So each link has a share of the
// completion queue, leaves as many buffers free as it has, and makes the pool grow if that leaves it too few. A foreign link has
// nobody to leave buffers to.
func (l *link) hasRoom(buffered bool) bool {
	d, own := l.device, int(l.posted-l.retired)
	if own >= d.sizes.Depth {
		return false
	}
	spare := d.sizes.Outstanding - d.outstanding
	if own >= d.sizes.Share {
		spare -= min(d.live*d.sizes.Share, d.sizes.Outstanding/2)
	}
	if spare > 0 && (!buffered || l.borrowed < len(d.free) || d.isChild() && len(d.free) > 0) {
		return true
	}
	l.starve(spare > 0)
	return false
}

func (l *link) starve(ofBuffers bool) {
	d := l.device
	if !l.starved {
		l.starved, d.starved = true, append(d.starved, l)
	}
	if ofBuffers && l.borrowed < leastSends {
		d.grow(slabSize)
	}
}

// feedStarved follows anything that may have made room.
func (d *device) feedStarved() {
	for i, l := range d.starved {
		l.starved, d.starved[i] = false, nil
		l.retry()
	}
	d.starved = d.starved[:0]
}

// retry advances the link, if it has work that was waiting.
func (l *link) retry() {
	if l.waiting {
		l.poller.schedule(l)
	}
}

// stage adds a request to the batch. There must be room.
func (l *link) stage(opcode ibverbs.Opcode, length int) *ibverbs.Work {
	d := l.device
	if d.owner != l || d.staged == len(d.requests) {
		d.post()
		d.owner = l
	}
	w := &d.requests[d.staged]
	*w = ibverbs.Work{ID: l.posted, Opcode: opcode, Length: uint32(length)}
	reads := opcode != ibverbs.Send && opcode != ibverbs.Write
	l.requests[l.posted%plan.MaxWindow] = request{noBuffer, reads}
	if reads {
		l.reads++
	}
	l.posted++
	d.staged++
	d.outstanding++
	l.unsignaled += length
	if l.unsignaled >= signalAfter || int(l.posted-l.signaled) >= d.sizes.Share {
		l.signal(w)
	}
	return w
}

// signal asks for the completion of the latest request.
func (l *link) signal(w *ibverbs.Work) {
	w.Flags |= ibverbs.Signaled
	l.signaled, l.unsignaled = l.posted, 0
}

// borrow gives the request just staged a send buffer, which is its own until it completes.
func (l *link) borrow(w *ibverbs.Work) []byte {
	d := l.device
	number := d.take()
	l.requests[w.ID%plan.MaxWindow].buffer = number
	l.borrowed++
	b := &d.buffers[number]
	w.Local, w.LocalKey, d.urgent = uint64(sys.Address(b.bytes)), b.key, true
	return b.bytes[:w.Length]
}

// room returns where the caller puts the data of the request just staged.
func (l *link) room(w *ibverbs.Work) []byte {
	d := l.device
	if int(w.Length) > l.qp.Inline {
		d.gathered += int(w.Length)
		return l.borrow(w)
	}
	room := d.inlined[d.staged-1][:w.Length]
	w.Local, w.Flags = uint64(sys.Address(room)), w.Flags|ibverbs.Inline
	return room
}

// stageSend returns where the caller puts the message.
func (l *link) stageSend(kind wire.Kind, size int) (room []byte) {
	w := l.stage(ibverbs.Send, size)
	w.Immediate = uint32(wire.NewImmediate(kind, l.owed, l.in.finished))
	if kind != wire.Update {
		l.credits--
		l.sent++
	}
	if kind != wire.Update || l.in.finished > 0 { // the peer's streams complete only when it gets this
		l.mustComplete = l.posted
	}
	l.owed, l.in.finished = 0, 0
	return l.room(w)
}

// post hands the batch to the device. The last request is signaled if something waits for its completion, or if room
// may run short. Unsignaled requests keep their room until a later one completes.
func (d *device) post() {
	if d.staged == 0 {
		return
	}
	l, requests := d.owner, d.requests[:d.staged]
	if d.urgent || d.outstanding > d.sizes.Outstanding/2 {
		l.signal(&requests[len(requests)-1])
	}
	d.staged, d.gathered, d.urgent = 0, 0, false
	if err := l.qp.Post(requests); err != nil {
		l.lose(err)
	}
	l.poller.noteBusy(d)
}

// retire frees what the requests before end have held.
func (l *link) retire(end uint64) {
	d := l.device
	for ; l.retired < end; l.retired++ {
		d.outstanding--
		r := l.requests[l.retired%plan.MaxWindow]
		if r.reads {
			l.reads--
			l.finishRead(r.buffer)
		}
		if r.buffer != noBuffer {
			d.give(r.buffer)
			l.borrowed--
		}
	}
	d.feedStarved()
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
