package conformance

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"sync"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/btl"
)

// noise is what frames and streams are cut from.
var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 2*btl.MaxStream)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
})

// pattern returns size bytes that differ with seed. They must not be changed.
func pattern(seed, size int) []byte {
	if size > btl.MaxStream {
		return bytes.Repeat(pattern(seed, btl.MaxStream-1), size/(btl.MaxStream-1)+1)[:size]
	}
	return noise()[seed*4099%btl.MaxStream:][:size]
}

// An end is one process's end of a link. As the link's sink, it checks all that arrives against
// what the far end has sent.
type end struct {
	node    *node
	peer    btl.Name
	link    btl.Link
	limits  btl.Limits
	id      int
	far     *end   // known from its first frame
	scratch []byte // what Send is lent
	refused []byte // the frame that scratch still holds, so that a retry need not copy it

	// Under the rig's ledger.
	sent    [][]byte
	offered []*transfer // streams that the far end has not placed

	received   int
	streamed   int    // streams that were taken
	spare      []byte // a payload that Stream has refused
	placed     *transfer
	lent       int   // buffers whose Completion is due
	reject     error // what Deliver and Place return
	discarding bool  // nothing more may be delivered
	mayBreak   bool
	ended      bool
	err        error
}

func newEnd(n *node, peer btl.Name, link btl.Link) *end {
	r := n.rig
	e := &end{node: n, peer: peer, link: link, limits: link.Limits()}
	assert.GreaterOrEqual(r, e.limits.MaxFrame, btl.MinFrame, "MaxFrame")
	assert.GreaterOrEqual(r, e.limits.Eager, 0, "Eager")
	assert.GreaterOrEqual(r, e.limits.Bandwidth, 0, "Bandwidth")
	e.scratch = make([]byte, max(e.limits.MaxFrame, btl.MinFrame))
	r.ledger.Lock()
	defer r.ledger.Unlock()
	e.id = len(r.ends)
	r.ends = append(r.ends, e)
	return e
}

func (e *end) introduction() []byte { return binary.LittleEndian.AppendUint16(nil, uint16(e.id)) }

func (e *end) sentCount() int {
	e.node.rig.ledger.Lock()
	defer e.node.rig.ledger.Unlock()
	return len(e.sent)
}

// caughtUp reports whether all that the far end sent has been delivered.
func (e *end) caughtUp() bool { return e.received == e.far.sentCount() }

// send offers the next frame, with a header of a length that varies.
func (e *end) send(size int) bool {
	e.node.mu.Lock()
	defer e.node.mu.Unlock()
	return e.sendLocked(size)
}

func (e *end) sendLocked(size int) bool {
	n := e.sentCount()
	return e.offer(pattern(n+e.id<<10, size), min(size, n%(btl.MaxHeader+1)))
}

func (e *end) sendFrame(frame []byte, headerSize int) (taken bool) {
	e.node.locked(func() { taken = e.offer(frame, headerSize) })
	return taken
}

func (e *end) offer(frame []byte, headerSize int) bool {
	ledger := &e.node.rig.ledger
	ledger.Lock()
	e.sent = append(e.sent, frame)
	ledger.Unlock()

	lent := e.scratch[:len(frame)]
	if !bytes.Equal(frame, e.refused) {
		copy(lent, frame)
	}
	taken := e.link.Send(lent[:headerSize:headerSize], lent[headerSize:])
	if taken {
		clear(lent)
		e.refused = nil
		return true
	}
	e.refused = frame
	ledger.Lock()
	defer ledger.Unlock()
	e.sent = e.sent[:len(e.sent)-1]
	return false
}

func (e *end) shutdown() {
	if !e.node.closed {
		e.node.locked(func() {
			e.discarding = true
			e.link.Shutdown()
		})
	}
}

// expectBreak allows both ends to end with an error.
func (e *end) expectBreak() {
	e.mayBreak = true
	if e.far != nil {
		e.far.mayBreak = true
	}
}

func (e *end) abort() {
	e.expectBreak()
	e.node.locked(e.link.Abort)
}

func (e *end) unexpectedError() error {
	if e.mayBreak {
		return nil
	}
	return e.err
}

// called checks the rules for every callback, and reports whether they were kept.
func (e *end) called(method string, delivers bool) bool {
	var broken string
	switch {
	case !e.node.inPoll.Load():
		broken = "outside Poll"
	case e.ended:
		broken = "after Ended"
	case delivers && e.discarding:
		broken = "after Shutdown or a sink's error"
	default:
		return true
	}
	e.node.rig.Errorf("%s was called %s", method, broken)
	return false
}

func (e *end) Deliver(frame []byte) error {
	r := e.node.rig
	if !e.called("Deliver", true) {
		return nil
	}
	if e.reject != nil {
		e.discarding = true
		return e.reject
	}
	r.ledger.Lock()
	defer r.ledger.Unlock()
	for i := 0; e.far == nil && i < len(r.ends); i++ {
		if far := r.ends[i]; far.node.name == e.peer && far.peer == e.node.name && bytes.Equal(frame, far.introduction()) {
			e.far = far
		}
	}
	switch {
	case r.Failed():
	case e.far == nil || e.received >= len(e.far.sent):
		r.Errorf("a frame of %d bytes arrived that the peer has not sent", len(frame))
	case !bytes.Equal(frame, e.far.sent[e.received]):
		r.Errorf("frame %d is not what was sent: it has %d bytes, and had %d", e.received, len(frame), len(e.far.sent[e.received]))
	}
	e.received++
	return nil
}

func (e *end) Ended(err error) {
	if e.called("Ended", false) && e.lent > 0 {
		e.node.rig.Errorf("Ended was called with %d completions still due", e.lent)
	}
	e.ended, e.err = true, err
}

// checkRefusal is for a link that has been shut down, or has ended.
func (e *end) checkRefusal() {
	r := e.node.rig
	assert.False(r, e.send(1), "Send must refuse")
	if _, ok := e.link.(btl.Streamer); ok {
		assert.Nil(r, e.stream(1), "Stream must refuse")
	}
	if getter, ok := e.link.(btl.Getter); ok {
		assert.Nil(r, e.get(make([]byte, 1), make([]byte, btl.MaxKey)), "Get must refuse")
		e.node.locked(func() { assert.Empty(r, getter.Expose(nil, make([]byte, 1)), "Expose must refuse") })
	}
}

// checkDead uses a link after Ended.
func (e *end) checkDead() {
	e.checkRefusal()
	e.node.locked(func() {
		assert.Equal(e.node.rig, e.limits, e.link.Limits(), "Limits changed")
		if batcher, ok := e.link.(btl.Batcher); ok {
			batcher.Hold()
			batcher.Flush()
		}
		e.link.Shutdown()
		e.link.Abort()
	})
	e.node.phase = sweeping
}
