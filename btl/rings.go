package btl

import (
	"sync/atomic"

	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/sys/cacheline"
)

// RingLink is implemented by a Link that is a pair of rings in memory which both ends map. The library
// then writes and reads short frames in the rings itself, which saves about a quarter of their latency.
// It still uses the Link for everything else, so Send must write each frame to Out as one record of kind
// [ring.Frame], and Poll must deliver such records from In. Both ends implement it, or neither.
//
// Senders write to Out without the process's lock, so the link calls [Rings.Reclaim] before it uses Out or sets Ending.
// The library also writes to Out from within the Sink's methods and a [Completion].
type RingLink interface {
	// Rings returns the same value for the life of the link.
	Rings() *Rings
	// RingDoorbell makes a peer whose Idle flag is set poll the link again. Until Ending is set it may be called without
	// the lock, and so at the same time as any method.
	RingDoorbell()
	// ReturnedRoom follows each Release of In that reported true, so that the link can wake a peer that
	// waits for room.
	ReturnedRoom()
	// Shares reports whether buf lies in memory that the peer can map, which makes [Getter] the quicker
	// way to send it.
	Shares(buf []byte) bool
}

// SlowGetter is implemented by a RingLink whose Get can be slower than two copies through its rings. The library then keeps timing
// both ways.
type SlowGetter interface {
	// RingCompetes reports whether that can be so for a Get with these arguments.
	RingCompetes(dst, key []byte) bool
}

// RingSink is implemented by the Sink of a RingLink. Poll may call it before it reads In itself, and
// saves a call of Deliver for each frame by that.
type RingSink interface {
	// DeliverBatch consumes up to limit frames from In. It stops at the first that needs Deliver, and may stop sooner
	// once it has consumed one.
	DeliverBatch(from *Rings, limit int) (count int)
}

// RingFlags are the words in shared memory that a process's peer reads for every frame. Set them with
// Swap, for the reason that package [ring] gives.
type RingFlags struct {
	Stopped atomic.Uint32 // not 0 once the process takes no more frames
	Idle    atomic.Uint32 // not 0 while the process does not poll the link
}

// Rings is the part of a RingLink that the library uses too. The process's lock guards it, except that Out has a lock of its
// own while it is lent.
type Rings struct {
	In     ring.Reader
	Ending bool // the link refuses all work, and its memory may be unmapped
	// Completed is set when a frame has completed an operation. Poll does well to clear it and return: the next frames would
	// be copied twice, unless the caller first gets to post their receives.
	Completed bool

	Peer   *RingFlags
	Link   RingLink
	Bounce ring.BounceBuffers // optional

	// Longest is the longest message that may be sent before its receiver asks for it, in several frames.
	Longest int

	sending cacheline.Mutex
	lent    bool // changed with both locks held
	Out     ring.Writer
}

// Lend puts Out under its own lock, until Reclaim. The caller holds the process's lock.
func (r *Rings) Lend() { r.setLent(true) }

// Reclaim puts Out under the process's lock, which the caller holds. It waits for a sender that is writing.
func (r *Rings) Reclaim() {
	if r.lent {
		r.setLent(false)
	}
}

func (r *Rings) setLent(lent bool) {
	r.sending.Lock()
	r.lent = lent
	r.sending.Unlock()
}

// LockOut takes Out's own lock. The caller may use Out if it is Lent, and must not take the process's lock meanwhile.
func (r *Rings) LockOut() { r.sending.Lock() }

// UnlockOut undoes LockOut.
func (r *Rings) UnlockOut() { r.sending.Unlock() }

// Lent is for a caller that holds either lock.
func (r *Rings) Lent() bool { return r.lent }

// Writable reports whether the link takes frames, room permitting.
func (r *Rings) Writable() bool { return !r.Ending && r.Peer.Stopped.Load() == 0 }

// Notify follows every write that the peer may be waiting for. No wake-up is lost if the peer sets Idle
// and then looks at its ring once more, since a write ends with a fence.
func (r *Rings) Notify() {
	if r.Peer.Idle.Load() != 0 {
		r.Link.RingDoorbell()
	}
}
